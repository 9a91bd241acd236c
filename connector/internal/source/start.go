package source

import (
	"fmt"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Start says where a stream with no checkpoint begins. At most one field is
// set; the zero value means the binlog's end.
type Start struct {
	Snapshot bool // at the end, with a copy of the tables
	Earliest bool
	Position change.Position
	GTIDs    change.GTIDSet // after these
	Time     time.Time      // with the first transaction that is not older

	// Cursor may accompany Position, and says what of its transaction is delivered.
	Cursor *pipeline.Cursor

	// pinned is the binlog's end as Pin found it.
	pinned *change.Checkpoint
}

// ParseStart reads the value of source.start.
func ParseStart(text string) (Start, error) {
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "", "latest":
		return Start{}, nil
	case "snapshot":
		return Start{Snapshot: true}, nil
	case "earliest":
		return Start{Earliest: true}, nil
	}
	if start, ok := parseCursor(text); ok {
		return start, nil
	}
	moment := strings.ReplaceAll(strings.Replace(strings.ToUpper(text), " ", "T", 1), " ", "")
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05UTC"} {
		if at, err := time.Parse(layout, moment); err == nil {
			return Start{Time: at}, nil
		}
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.Parse(layout, moment); err == nil {
			return Start{}, fmt.Errorf("the time %q lacks a zone: write %s for UTC, or end it in an offset such as +02:00", text, at.Format(time.RFC3339))
		}
	}
	if set, err := change.ParseGTIDSet(text); err == nil && !set.IsZero() {
		return Start{GTIDs: set}, nil
	}
	if position, err := change.ParsePosition(text); err == nil {
		return Start{Position: position}, nil
	}
	return Start{}, fmt.Errorf("%.100q is none of latest, snapshot, earliest, FILE:POS, a GTID set or a time such as 2026-03-01T12:00:00Z", text)
}
