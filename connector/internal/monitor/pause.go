package monitor

import (
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Paused records that the stream is paused. If they are known, it also records since when, and the
// sinks' positions.
func (s *Stream) Paused(since time.Time, progress []sinks.Progress) {
	s.update(func(now time.Time) {
		s.paused = true
		if !since.IsZero() {
			s.pausedSince = since
		}
		for i := range progress {
			s.Sinks[i].standAt(progress[i].Checkpoint, now)
		}
	})
}

// standAt resets the sink's frontiers if its checkpoint has been moved, possibly backwards.
func (k *Sink) standAt(held *change.Checkpoint, now time.Time) {
	if was := k.durable.checkpoint; held != nil && (was == nil || was.Seq != held.Seq) {
		k.durable, k.delivered, k.dated = frontier{}, frontier{}, true
		k.reach(held, now)
	}
}

// seesSource reports whether a commit on the source would be noticed.
func (s *Stream) seesSource(now time.Time) bool {
	const patience = 5 * sampleInterval
	return s.source.Connected || s.paused && s.latest != nil && now.Sub(s.latest.at) < patience
}

// Note shows an error that does not change the stream's state.
func (s *Stream) Note(err error) {
	s.update(func(now time.Time) { s.lastError = &Incident{now, err.Error()} })
}
