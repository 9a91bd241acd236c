package monitor

import (
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// sighting is the binlog's end, as it was at a time on our clock.
type sighting struct {
	end *change.Checkpoint
	at  time.Time
}

func (s *sighting) reachedBy(c *change.Checkpoint) bool {
	switch {
	case c == nil:
		return false
	case c.Server == s.end.Server && c.Position.Compare(s.end.Position) >= 0:
		return true
	}
	return !s.end.GTIDs.IsZero() && c.GTIDs.ContainsAll(s.end.GTIDs)
}

// frontier follows a checkpoint in time: all that was committed before complete
// lies behind it. Lag is the age of complete.
//
// The age of the last delivered transaction would not do, as it grows on an idle
// source; nor would the delay of the last delivery, which stands still while a
// sink does. So sightings of the binlog's end say whether anything is owed, and
// bound its age on our own clock. Commit times only refine that, because a session
// can set them to anything.
type frontier struct {
	checkpoint *change.Checkpoint
	complete   time.Time
	// owed is an early sighting that the checkpoint has not reached.
	owed *sighting
}

// move takes a checkpoint and the time of its last transaction.
func (f *frontier) move(c *change.Checkpoint, committed time.Time, latest *sighting, now time.Time) {
	f.checkpoint = c
	f.settle(latest)
	f.advance(committed, now)
}

// settle holds the checkpoint against the sightings.
func (f *frontier) settle(latest *sighting) {
	for _, seen := range [...]*sighting{f.owed, latest} {
		if seen != nil && seen.reachedBy(f.checkpoint) {
			f.owed, f.complete = nil, later(f.complete, seen.at)
		} else if f.owed == nil {
			f.owed = seen
		}
	}
}

// advance is told that nothing older than a commit time is owed.
func (f *frontier) advance(committed, now time.Time) {
	if f.owed != nil {
		now = f.owed.at
	}
	if committed.After(now) {
		committed = now
	}
	f.complete = later(f.complete, committed)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
