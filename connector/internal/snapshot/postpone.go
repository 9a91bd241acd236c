package snapshot

import (
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// waitError says why a table cannot be copied now, and what would let it be.
type waitError string

func (e waitError) Error() string { return string(e) }

// restAfter returns how long a table waits after a try. A try that was long may have held up writers.
func restAfter(try time.Duration) time.Duration { return min(max(4*try, time.Second), time.Minute) }

// rest returns when a task that waits is due, or there may be other work.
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

// postpone puts a task's table behind all other work, as a job of its own.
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

// postpone reports whether the first job is still the same, and so must move past its table.
func (s *State) postpone(reason string, due time.Time) (stays bool) {
	job := s.Jobs[0]
	if stays = job.Only.Name == ""; stays {
		job = job.splitOff(job.Table)
	} else {
		s.Jobs = slices.Delete(s.Jobs, 0, 1)
	}
	job.begin(change.TableName{})
	job.Waits, job.due = reason, due
	s.Jobs = append(s.Jobs, job)
	return stays
}
