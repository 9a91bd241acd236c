package envelope

import "github.com/millrace-cdc/millrace/sinks/internal/format"

type reader struct{ format.PlainKeys }

// NewReader returns a reader for one goroutine.
func NewReader() format.Reader { return &reader{} }

func (*reader) Read(value []byte) (format.Message, error) {
	envelope, err := format.Parse(value)
	if err != nil {
		return format.Message{}, err
	}
	return format.ReadEnvelope(envelope)
}
