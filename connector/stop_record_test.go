package connector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestStopRecordKeepsItsFormat(t *testing.T) {
	want := stopRecord{
		Version: 1, Server: "a", Position: change.Position{File: "binlog.000003", Offset: 157},
		GTID: change.GTID{Source: "3e11fa47-71ca-11e1-9e33-c80aa9429562", Number: 42},
	}
	s := &stream{dir: t.TempDir(), log: slog.New(slog.DiscardHandler)}
	s.recordStop(together(&pipeline.TransactionError{Server: want.Server, Position: want.Position, GTID: want.GTID}, os.ErrClosed))
	for _, dir := range []string{"testdata/stop-v1", s.dir} {
		if got, err := loadStopRecord(dir); err != nil || got == nil || *got != want {
			t.Errorf("%s has %+v (%v)", dir, got, err)
		}
	}
	for _, text := range []string{"", "{}", `{"version":2,"position":{"file":"binlog.000003"}}`} {
		if err := os.WriteFile(filepath.Join(s.dir, stopRecordName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := loadStopRecord(s.dir); err == nil {
			t.Errorf("%q passes for %+v", text, got)
		}
	}
}

func TestAnErrorSurvivesTheCancellationBesideIt(t *testing.T) {
	canceled := fmt.Errorf("sink a: %w", context.Canceled)
	if err := withoutCancellation(together(canceled, canceled)); err != nil {
		t.Errorf("got %v", err)
	}
	if err := withoutCancellation(together(canceled, ErrPurged)); !errors.Is(err, ErrPurged) || isCancellation(err) {
		t.Errorf("got %v", err)
	}
}
