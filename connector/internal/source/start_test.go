package source

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestParseStart(t *testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for text, holds := range map[string]func(Start) bool{
		" Latest ":                   func(s Start) bool { return s.atEnd() && !s.Snapshot },
		"SNAPSHOT":                   func(s Start) bool { return s.atEnd() && s.Snapshot },
		"earliest":                   func(s Start) bool { return s.Earliest },
		"mysql-bin.000003: 157":      func(s Start) bool { return s.Position == change.Position{File: "mysql-bin.000003", Offset: 157} },
		"7d":                         func(s Start) bool { return time.Since(s.Time).Round(time.Hour) == 7*24*time.Hour },
		"0-1-42":                     func(s Start) bool { return s.GTIDs.String() == "0-1-42" },
		"2026-03-01T12:00:00Z":       func(s Start) bool { return s.Time.Equal(noon) },
		"2026-03-01 14:00:00 +02:00": func(s Start) bool { return s.Time.Equal(noon) },
		"2026-03-01 12:00:00 utc":    func(s Start) bool { return s.Time.Equal(noon) },
	} {
		if got, err := ParseStart(text); err != nil || !holds(got) {
			t.Errorf("%q: got %+v (%v)", text, got, err)
		}
	}
	// A bare date would also read as a MariaDB GTID.
	for text, want := range map[string]string{"2026-03-01": "lacks a zone", "2026-03-01 12:00": "lacks a zone", "binlog:4": "none of", "now": "none of"} {
		if _, err := ParseStart(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseStart(f *testing.F) {
	f.Add("binlog.000001:4")
	f.Fuzz(func(t *testing.T, text string) {
		if start, err := ParseStart(text); err == nil && start.Snapshot && !start.atEnd() {
			t.Errorf("%+v is two starts", start)
		}
	})
}
