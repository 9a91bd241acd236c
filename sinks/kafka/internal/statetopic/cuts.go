package statetopic

import (
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// cutState is what one cut owes to those before it. It is stored with the checkpoint
// from a sink's first cut on, also by a process that writes none.
type cutState struct {
	// Millis is the time of the latest cut.
	Millis  int64    `json:"ts_ms"`
	Repeats *repeats `json:"repeats,omitempty"`
}

// repeats says that an operator has the stream send changes again. Until it is back where
// it was, a consumer holds some rows as of then and others as of the repeated changes.
type repeats struct {
	// Until is where it was, if that is known.
	Until *change.Checkpoint `json:"until,omitempty"`
	// A checkpoint whose CaughtUp follows Since ends the repeats too. That serves where
	// Until is unknown, or is out of reach because the binlog has been reset.
	Since time.Time `json:"since,omitzero"`
}

// Cut returns the time of a cut at the checkpoint that the commit under way moves to,
// and stores that with the commit. It reports false if there can be no cut.
func (s *State) Cut(next *change.Checkpoint, now time.Time) (millis int64, ok bool) {
	if s.cuts == nil {
		s.cuts = new(cutState)
	}
	millis = max(s.cuts.Millis, next.CaughtUp.UnixMilli())
	// Some servers log the time that a session has set. One in the future would stick.
	if next.Time.Before(now) {
		millis = max(millis, next.Time.UnixMilli())
	}
	if millis == 0 || next.Partial != nil || s.repeatsAt(next) != nil {
		return 0, false
	}
	s.cuts.Millis = millis
	return millis, true
}

// SuspendCuts is for a state that is rebuilt. It allows no cut until the stream has
// caught up with its source at a later time than since.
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
