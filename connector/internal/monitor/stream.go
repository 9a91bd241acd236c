package monitor

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
)

// StreamConfig describes a stream to be watched.
type StreamConfig struct {
	Name  string
	Stats *pipeline.Stats
	// Workers is the number of decode workers.
	Workers int
	Sinks   []SinkConfig
	// Snapshot, if set, returns nil while no table is being copied.
	Snapshot func() *Snapshot
	// Verify, if set, returns nil for a stream that does not verify itself.
	Verify func() *VerifyStatus
	Log    *slog.Logger
}

// Stream monitors one run of a stream. It is notified per batch, never per row. Its lock is not
// held across I/O, so a slow HTTP client cannot block the stream.
type Stream struct {
	// Sinks are parallel to those of its StreamConfig.
	Sinks []*Sink

	config   StreamConfig
	started  time.Time
	ctx      context.Context
	cancel   context.CancelFunc
	watchers sync.WaitGroup

	mu        sync.Mutex
	ended     time.Time
	lastError *Incident
	history   History
	stages    [len(stageNames)]struct{ busy, blocked rate }
	byteRate  rate

	paused      bool
	pausedSince time.Time

	source    SourceStatus
	lost      bool
	stopProbe context.CancelFunc
	latest    *sighting
	facts     facts
}

func newStream(config StreamConfig) *Stream {
	s := &Stream{config: config, started: time.Now(), stopProbe: func() {}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	for _, sink := range config.Sinks {
		s.Sinks = append(s.Sinks, &Sink{SinkConfig: sink, stream: s})
	}
	return s
}

func (s *Stream) watch() {
	s.watchers.Go(func() { every(s.ctx, sampleInterval, func() { s.update(s.sample) }) })
	for _, sink := range s.Sinks {
		if sender, ok := sink.Sender.(producer); ok {
			s.watchers.Go(func() { sink.watchOffsets(s.ctx, sender) })
		}
	}
}

// every runs work at once, and then at each interval until ctx ends.
func every(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		work()
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (s *Stream) update(edit func(now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(time.Now())
}

// Lost records that the source is unavailable.
func (s *Stream) Lost(err error) {
	s.update(func(now time.Time) {
		s.stopProbe()
		if !s.lost {
			s.source.Outages++
		}
		s.source.Connected, s.lost, s.lastError = false, true, &Incident{now, err.Error()}
	})
}

// end is called after the senders have stopped.
func (s *Stream) end(err error) {
	s.cancel()
	s.watchers.Wait()
	s.update(func(now time.Time) {
		s.ended, s.source.Connected = now, false
		if err != nil {
			s.lastError = &Incident{now, err.Error()}
		}
		for i := range rateSamples + 1 { // lets the rates decay to zero
			s.sampleRates(now.Add(time.Duration(i)))
		}
	})
}

func (s *Stream) running() (running bool) {
	s.update(func(time.Time) { running = s.ended.IsZero() })
	return running
}

// clock returns now, or the end time once the stream has ended.
func (s *Stream) clock(now time.Time) time.Time {
	if s.ended.IsZero() {
		return now
	}
	return s.ended
}

func (s *Stream) onOurClock(sourceTime time.Time) time.Time {
	if sourceTime.IsZero() {
		return sourceTime
	}
	return sourceTime.Add(-s.facts.skew)
}

func (s *Stream) sample(now time.Time) {
	s.sampleRates(now)
	status := s.summary(now)
	s.history.add(status.Lag, status.RowRate)
}

func (s *Stream) sampleRates(now time.Time) {
	s.byteRate.sample(now, float64(s.config.Stats.Bytes.Load()))
	for i, stage := range s.stageTotals() {
		s.stages[i].busy.sample(now, stage.BusySeconds)
		s.stages[i].blocked.sample(now, stage.BlockedSeconds)
	}
	for _, sink := range s.Sinks {
		sink.tally.sample(now)
		sink.busyRate.sample(now, sink.busyAt(now).Seconds())
	}
}

func (s *Stream) status(withHistory bool) (status StreamStatus) {
	s.update(func(now time.Time) {
		status = s.summary(now)
		for i, sink := range s.Sinks {
			status.Sinks[i].Tables = sink.tally.status()
		}
		if withHistory {
			status.History = s.history.clone()
		}
	})
	if s.config.Snapshot != nil && status.State != failed {
		status.Snapshot = s.config.Snapshot()
	}
	if s.config.Verify != nil {
		status.Verify = s.config.Verify()
	}
	return status
}

// summary is the status without its long lists. It also records the sinks' errors in lastError.
func (s *Stream) summary(now time.Time) StreamStatus {
	status := StreamStatus{
		Name: s.config.Name, State: streaming, Started: s.started, Stages: s.stageStatus(),
		FilteredRows:    s.config.Stats.FilteredRows.Load(),
		UnseenXACommits: s.config.Stats.UnseenXACommits.Load(),
	}
	if !s.source.Connected {
		status.State = starting
	}
	waits := s.config.Stats.Waits()
	for i, sink := range s.Sinks {
		its := sink.status(now)
		its.showWait(i, waits, now)
		status.Sinks = append(status.Sinks, its)
		status.Lag, status.RowRate = max(status.Lag, its.Lag), max(status.RowRate, its.RowRate)
		if its.Error != "" {
			status.State, s.lastError = sinkAway, &Incident{now, "sink " + its.Name + ": " + its.Error}
		}
	}
	switch {
	case !s.ended.IsZero():
		status.State = failed
	case s.paused:
		status.State, status.PausedSince = paused, s.pausedSince
	case s.lost:
		status.State = sourceAway
	}
	status.Ready, status.LastError, status.Source = status.State == streaming, s.lastError, s.sourceStatus(now)
	status.Bottleneck = bottleneck(&status)
	return status
}

func (s *Stream) sourceStatus(now time.Time) SourceStatus {
	status := s.source
	status.Bytes, status.ByteRate = s.config.Stats.Bytes.Load(), s.byteRate.perSecond
	if at := s.config.Stats.LastEvent.Load(); at != 0 {
		status.LastEvent = time.Unix(0, at)
	}
	if s.latest != nil {
		end := s.latest.end
		for _, sink := range s.Sinks { // a sink's checkpoint may be newer than a sighting from a second ago
			if c := sink.durable.checkpoint; c != nil && c.Server == end.Server && c.Position.Compare(end.Position) > 0 {
				end = c
			}
		}
		status.Position, status.GTIDs = end.Position.String(), end.GTIDs.String()
	}
	status.NeverExpires = s.facts.retention == source.Forever
	if s.facts.known && !status.NeverExpires {
		// Changes in a fallback are safe from a purge.
		var behind float64
		for _, sink := range s.Sinks {
			behind = max(behind, sink.lag(&sink.durable, false, now))
		}
		status.Retention = new(s.facts.retention.Seconds())
		status.Headroom = new(*status.Retention - behind)
	}
	return status
}
