package monitor

import (
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// sighting is the binlog's end as observed at a time on the local clock.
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

// frontier tracks a checkpoint in time: the checkpoint includes everything committed before
// complete. Lag is the age of complete.
//
// Two simpler measures fail. The age of the last delivered transaction grows on an idle source. The
// latency of the last delivery stops growing while a sink is stuck. So sightings of the binlog's
// end determine whether anything is undelivered, and bound its age on the local clock. Commit times
// only refine that bound, because a session can set them to anything.
type frontier struct {
	checkpoint *change.Checkpoint
	complete   time.Time
	// owed is an early sighting that the checkpoint has not reached.
	owed *sighting
}

// move records a new checkpoint and the time of its last transaction.
func (f *frontier) move(c *change.Checkpoint, committed time.Time, latest *sighting, now time.Time) {
	f.checkpoint = c
	f.settle(latest)
	f.advance(committed, now)
}

// settle compares the checkpoint with the sightings.
func (f *frontier) settle(latest *sighting) {
	for _, seen := range [...]*sighting{f.owed, latest} {
		if seen != nil && seen.reachedBy(f.checkpoint) {
			f.owed, f.complete = nil, later(f.complete, seen.at)
		} else if f.owed == nil {
			f.owed = seen
		}
	}
}

// advance records that nothing older than a commit time is undelivered.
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
