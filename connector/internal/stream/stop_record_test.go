package stream

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestStopRecordKeepsItsFormat(t *testing.T) {
	want := StopRecord{
		Version: 1, Server: "a", Position: change.Position{File: "binlog.000003", Offset: 157},
		GTID: change.GTID{Source: "3e11fa47-71ca-11e1-9e33-c80aa9429562", Number: 42},
	}
	s := &Spec{Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}
	s.RecordStop(problem.Join(&pipeline.TransactionError{Server: want.Server, Position: want.Position, GTID: want.GTID}, os.ErrClosed))
	for _, dir := range []string{"testdata/stop-v1", s.Dir} {
		if got, err := LoadStopRecord(dir); err != nil || got == nil || *got != want {
			t.Errorf("%s has %+v (%v)", dir, got, err)
		}
	}
	for _, text := range []string{"", "{}", `{"version":2,"position":{"file":"binlog.000003"}}`} {
		if err := os.WriteFile(filepath.Join(s.Dir, stopRecordName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := LoadStopRecord(s.Dir); err == nil {
			t.Errorf("%q passes for %+v", text, got)
		}
	}
}
