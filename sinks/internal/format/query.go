package format

import (
	"unicode/utf16"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// QueryOf returns the part of a row's statement that its message should include, which may be empty.
func (o *Options) QueryOf(e *change.Event) []byte {
	switch {
	case !o.Query:
		return nil
	case o.MaxQueryLength == 0 || len(e.Query) <= o.MaxQueryLength:
		return e.Query
	}
	end := 0
	for room := o.MaxQueryLength; end < len(e.Query); {
		r, size := utf8.DecodeRune(e.Query[end:])
		room -= utf16.RuneLen(r)
		if room < 0 {
			break
		}
		end += size
	}
	return e.Query[:end]
}
