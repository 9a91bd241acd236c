package stream

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

func TestStdoutSender(t *testing.T) {
	batch := &change.Batch{Records: []change.Record{{Value: []byte("1")}, {Key: []byte("tombstone")}, {Value: []byte("2")}}}

	var out strings.Builder
	if err := newStdoutSender(NewStdoutConfig(), sinks.Env{}, &out).Send(t.Context(), batch); err != nil || out.String() != "1\n2\n" {
		t.Errorf("printed %q, %v", out.String(), err)
	}

	reader, writer := io.Pipe()
	reader.Close()
	if err := newStdoutSender(NewStdoutConfig(), sinks.Env{}, writer).Send(t.Context(), batch); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a closed output gave %v, want its error and no retry", err)
	}
}
