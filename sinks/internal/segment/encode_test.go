package segment

import (
	"bytes"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestALineInPiecesIsTheSameLine(t *testing.T) {
	for size := flushAt; size < flushAt+3; size++ {
		text := strings.Repeat("x", size)
		for _, value := range []string{`{"a":"` + text + `"}`, text + "\x00" + text} {
			record := &change.Record{Op: change.Insert, Key: []byte("1"), Value: []byte(value), Tx: &change.Transaction{XID: 7}}
			var e encoder
			var got []byte
			err := e.writeLine(func(piece []byte) error {
				got = append(got, piece...)
				return nil
			}, []byte("scratch"), 5, "sink", record)
			if want := e.appendLine(nil, 5, "sink", record); err != nil || !bytes.Equal(got, want) {
				t.Errorf("a value of %d bytes gives %d, want %d (%v)", len(value), len(got), len(want), err)
			}
		}
	}
}
