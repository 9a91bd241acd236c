package source

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/timetext"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Start says where a stream with no checkpoint begins. At most one field is
// set; the zero value means the binlog's end.
type Start struct {
	Snapshot bool // at the end, with a snapshot of the tables
	Earliest bool
	Position change.Position
	GTIDs    change.GTIDSet // after these
	Time     time.Time      // with the first transaction that is not older

	// Cursor may accompany Position, and says how much of that transaction is already delivered.
	Cursor *pipeline.Cursor

	// pinned is the binlog's end as Pin found it.
	pinned *change.Checkpoint
}

// IsPlace reports whether s is a position in the history of one server.
func (s Start) IsPlace() bool { return s.Position.File != "" || !s.GTIDs.IsZero() }

// IsLatest reports whether s skips everything committed so far.
func (s Start) IsLatest() bool { return !s.Snapshot && !s.Earliest && !s.IsPlace() && s.Time.IsZero() }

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
	if at, err := timetext.ParseTime(text, time.Now()); !errors.Is(err, timetext.ErrNoTime) {
		return Start{Time: at}, err
	}
	if set, err := change.ParseGTIDSet(text); err == nil && !set.IsZero() {
		return Start{GTIDs: set}, nil
	}
	if position, err := change.ParsePosition(text); err == nil {
		return Start{Position: position}, nil
	}
	return Start{}, fmt.Errorf("%.100q is none of latest, snapshot, earliest, FILE:POS, a GTID set, "+
		"a time such as 2026-03-01T12:00:00Z or an age such as 1h", text)
}
