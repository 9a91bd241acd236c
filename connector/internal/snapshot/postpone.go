package snapshot

import (
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// waitError says why a table cannot be copied now, and how to fix that.
type waitError string

func (e waitError) Error() string { return string(e) }

// restAfter returns how long a table waits after an attempt. A long attempt may have blocked
// writers, so it is followed by a longer wait.
func restAfter(try time.Duration) time.Duration { return min(max(4*try, time.Second), time.Minute) }

// rest returns when a postponed task is due, or when there may be other work.
func (w *worker) rest(t *task) {
	if t.inTheWay {
		_ = w.postpone(t, t.Waits, t.due) // fails only when ctx has ended
		return
	}
	select {
	case <-w.changed:
	case <-time.After(time.Until(t.due)):
	case <-w.ctx.Done():
	}
}

// postpone puts a task's table behind all other work, as a separate job.
func (w *worker) postpone(t *task, reason string, due time.Time) error {
	if t.Waits != reason {
		w.Log.Warn("postponing a table's snapshot; other tables go first", "table", t.Table, "because", reason)
	}
	return w.update(w.ctx, w.merger, nil, func() {
		for i, state := range w.states {
			if t.epoch == w.epoch && t.cursors[i] != nil {
				w.settle(state, state.postpone(reason, due))
			}
		}
	})
}

// postpone moves the first job's table to the end of the queue. It reports whether that job stays
// first, and so must move past the table.
func (s *State) postpone(reason string, due time.Time) (stays bool) {
	job := s.Jobs[0]
	stays = job.Only.Name == ""
	if stays {
		job = job.splitOff(job.Table)
	} else {
		s.Jobs = slices.Delete(s.Jobs, 0, 1)
	}
	job.begin(change.TableName{})
	job.Waits, job.due = reason, due
	s.Jobs = append(s.Jobs, job)
	return stays
}
