package format

import "github.com/millrace-cdc/millrace/pipeline/change"

// A Speller is an encoder whose format also decides how the columns of outbox events are written.
type Speller interface {
	Spell(*change.Table) Spelling
	// Headers returns the headers that come first in every record.
	Headers() []change.Header
}

// Spelling appends v, which is of the given column and not Absent. For a value that it
// treats as null, it appends nothing and returns false. It is not safe for concurrent
// use.
type Spelling func(dst []byte, column int, v *change.Value, as Form) (_ []byte, present bool)

// Form is a way to write a column on its own.
type Form uint8

// Values of Form.
const (
	AsPlain Form = iota // text, a number's digits, or bytes as they are
	AsText              // likewise, but bytes in base64
	AsJSON
)
