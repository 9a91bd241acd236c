// Package direct implements direct encoding: a stored row goes straight to a JSON
// message, with no change.Value in between. The pipeline supplies a Row, and a format
// supplies a Template.
//
// The output is byte for byte that of change.Encoder. Any step may decline a row, which
// then takes the general path. Direct encoding reports no errors: it declines a damaged
// row, and the general path says what is wrong.
//
// Deprecated: Exported only for Millrace's own packages.
package direct

import "github.com/millrace-cdc/millrace/pipeline/change"

// An Encoder is a change.Encoder that can do without an event's Before and After.
type Encoder interface {
	// EncodeDirect adds the records that Encode would add, and returns true. Otherwise it
	// leaves out unchanged, and returns false.
	EncodeDirect(e *change.Event, row Row, out *change.Buffer) bool
}

// A Row is a row as the server sent it, with all of its columns.
type Row interface {
	// AppendImages appends the before image, Between and the after image, each as
	// an object or as null, and marks the key in t. It declines an update of the key.
	AppendImages(dst []byte, t *Template) (_ []byte, ok bool)
}

// Between separates the images in the formats that have a Template.
const Between = `,"after":`

// Wrapping returns wrapper. It hides wrapper's EncodeDirect if wrapped has no such method.
func Wrapping(wrapped, wrapper change.Encoder) change.Encoder {
	if _, ok := wrapped.(Encoder); ok {
		return wrapper
	}
	return struct{ change.Encoder }{wrapper}
}
