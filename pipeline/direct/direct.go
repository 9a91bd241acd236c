// Package direct is the way from a stored row straight to a JSON message, with no
// change.Value in between. The pipeline supplies a Row and a format a Template.
//
// The direct way gives byte for byte what change.Encoder gives. Any part of it may
// decline a row, which then goes the general way. It reports no errors of its own:
// a damaged row is declined, and the general way says what is wrong.
package direct

import "github.com/millrace-cdc/millrace/pipeline/change"

// An Encoder is a change.Encoder that can do without an event's Before and After.
type Encoder interface {
	// EncodeDirect adds the records that Encode would, and reports true. Or it
	// leaves out as it was, and reports false.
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

// Wrapping returns wrapper, less its direct way if the encoder that it wraps has none.
func Wrapping(wrapped, wrapper change.Encoder) change.Encoder {
	if _, ok := wrapped.(Encoder); ok {
		return wrapper
	}
	return struct{ change.Encoder }{wrapper}
}
