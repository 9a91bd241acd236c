package statetopic

import (
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// cutState is what the next cut needs to know about earlier cuts. From a sink's first
// cut on, it is stored with every checkpoint, even by a process that writes no cuts.
type cutState struct {
	// Millis is the time of the latest cut.
	Millis  int64    `json:"ts_ms"`
	Repeats *repeats `json:"repeats,omitempty"`
}

// repeats records that an operator has rewound the stream. Until the stream is back at
// its former position, a consumer has some rows as of that position and others as of the
// repeated changes.
type repeats struct {
	// Until is the former position, if it is known.
	Until *change.Checkpoint `json:"until,omitempty"`
	// The repeats also end at a checkpoint whose CaughtUp is after Since. This covers the
	// cases where Until is unknown, or is unreachable because the binlog was reset.
	Since time.Time `json:"since,omitzero"`
}

// Cut returns the time of a cut at next, the current commit's checkpoint, and stores
// that time with the commit. It reports false if no cut is possible.
func (s *State) Cut(next *change.Checkpoint, now time.Time) (millis int64, ok bool) {
	if s.cuts == nil {
		s.cuts = new(cutState)
	}
	millis = max(s.cuts.Millis, next.CaughtUp.UnixMilli())
	// Some servers log a timestamp that the session has set. Ignore one in the future,
	// because cut times never decrease.
	if next.Time.Before(now) {
		millis = max(millis, next.Time.UnixMilli())
	}
	if millis == 0 || next.Partial != nil || s.repeatsAt(next) != nil {
		return 0, false
	}
	s.cuts.Millis = millis
	return millis, true
}

// SuspendCuts is for a rebuilt state. It allows no cut until the stream has caught up
// with its source at a time after since.
func (s *State) SuspendCuts(since time.Time) { s.cuts = &cutState{Repeats: &repeats{Since: since}} }

// repeatsAt returns cutState.Repeats as of the next checkpoint.
func (s *State) repeatsAt(next *change.Checkpoint) *repeats {
	r := s.cuts.Repeats
	if from := s.checkpoint; r == nil && from != nil {
		r = &repeats{Until: &change.Checkpoint{Server: from.Server, Position: from.Position, GTIDs: from.GTIDs, Partial: from.Partial}}
	}
	if r == nil || next.CaughtUp.After(r.Since) || r.Until != nil && next.Reached(r.Until) {
		return nil
	}
	return r
}
