package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// These are the optional interfaces of a sender. Only Offsets may wait for the destination.
type (
	retrier interface {
		Err() error
		Counts() sinks.Counts
	}
	diverter interface {
		Mode() string
		FallbackSize() int64
		Backlog() (after *change.Checkpoint, waiting bool)
	}
	throttled interface {
		Throttled() time.Duration
	}
	switcher interface {
		Producer() string
	}
	producer interface {
		Offsets() map[string]map[int32]int64
	}
)

// sendPatience is how long a Send may take without reporting a failure before the sink counts as
// stuck. An example is a write to a pipe that nobody reads.
const sendPatience = time.Minute

// SinkConfig describes a sink to be watched.
type SinkConfig struct {
	Sender interface{ Name() string }
	// FallbackLimit is the size to which its fallback may grow.
	FallbackLimit int64
}

// Sink watches one sink. Its stream's lock guards it.
type Sink struct {
	SinkConfig
	stream *Stream

	started bool
	// durable includes the changes in the fallback, and delivered does not.
	durable, delivered frontier
	diverted           bool
	// dated is true once the frontiers have moved since the start. Until then, they may be old only
	// because the source was idle.
	dated bool

	sendBegan      time.Time // zero outside Send
	failuresBefore uint64    // at sendBegan
	batches        uint64
	busy           time.Duration
	busyRate       rate

	tally  tally
	topics []TopicStatus
}

// Started records that the sink has started, and its checkpoint, which may be nil.
func (k *Sink) Started(held *change.Checkpoint) {
	k.stream.update(func(now time.Time) {
		k.started = true
		k.reach(held, now)
	})
}

// Sending records that the sink has been handed a batch.
func (k *Sink) Sending(batch *change.Batch) {
	k.stream.update(func(now time.Time) {
		k.refresh(now)
		k.sendBegan, k.failuresBefore = now, k.counts().Failures
		// The time of a snapshot or a heartbeat says nothing of how far the binlog has been read.
		op, tx := batch.First()
		if op == change.Read || op == change.SnapshotStart || op == change.SnapshotEnd || op == change.Heartbeat || tx == nil {
			return
		}
		oldest := k.stream.onOurClock(tx.Time)
		k.dated = true
		k.durable.advance(oldest, now)
		if !k.diverted {
			k.delivered.advance(oldest, now)
		}
	})
}

// Sent records that the batch is durable.
func (k *Sink) Sent(batch *change.Batch) {
	k.stream.update(func(now time.Time) {
		k.busy, k.sendBegan, k.dated = k.busyAt(now), time.Time{}, true
		k.batches++
		k.tally.add(batch.Records)
		k.tally.addPacks(batch.Packs)
		k.reach(batch.Checkpoint, now)
	})
}

func (k *Sink) reach(held *change.Checkpoint, now time.Time) {
	k.move(&k.durable, held, now)
	k.refresh(now)
}

// refresh picks up what changes without a call: the binlog's end and the fallback.
func (k *Sink) refresh(now time.Time) {
	delivered := k.durable.checkpoint
	if sender, ok := k.Sender.(diverter); ok {
		var after *change.Checkpoint
		after, k.diverted = sender.Backlog()
		if k.diverted {
			delivered = after
		}
	}
	k.move(&k.delivered, delivered, now)
	// Do not settle during a Send: snapshot rows are undelivered even if the binlog has not moved.
	if k.sendBegan.IsZero() {
		k.durable.settle(k.stream.latest)
		if !k.diverted {
			k.delivered.settle(k.stream.latest)
		}
	}
}

func (k *Sink) move(f *frontier, to *change.Checkpoint, now time.Time) {
	if to != nil && to != f.checkpoint {
		f.move(to, k.stream.onOurClock(to.Time), k.stream.latest, now)
	}
}

// lag returns how far a frontier is behind the source. While the source is unavailable its commits
// are unknown, so lag grows then too.
func (k *Sink) lag(f *frontier, waiting bool, now time.Time) float64 {
	since := f.complete
	owing := waiting || f.owed != nil || !k.sendBegan.IsZero()
	if !owing && k.stream.seesSource(now) {
		return 0
	}
	if since.IsZero() || !waiting && !k.dated {
		since = later(since, k.stream.started)
	}
	return max(now.Sub(since), 0).Round(time.Millisecond).Seconds()
}

func (k *Sink) busyAt(now time.Time) time.Duration {
	if k.sendBegan.IsZero() {
		return k.busy
	}
	return k.busy + later(k.sendBegan, k.stream.clock(now)).Sub(k.sendBegan)
}

func (k *Sink) counts() sinks.Counts {
	if sender, ok := k.Sender.(retrier); ok {
		return sender.Counts()
	}
	return sinks.Counts{}
}

// mode is empty for a sender that has only one path to its destination.
func (k *Sink) mode() string {
	if sender, ok := k.Sender.(diverter); ok && !k.stream.paused {
		return sender.Mode()
	}
	return ""
}

func (k *Sink) state(now time.Time) (State, error) {
	var err error
	if sender, ok := k.Sender.(retrier); ok {
		err = sender.Err()
	}
	mode, sending := k.mode(), !k.sendBegan.IsZero()
	overdue := sending && now.Sub(k.sendBegan) > sendPatience
	switch {
	case !k.stream.ended.IsZero():
		return stopped, nil
	case k.stream.paused:
		return paused, nil
	case mode == "spooling" && !overdue:
		return diverting, err
	case err != nil:
		return stuck, err
	case !k.started:
		return starting, nil
	case mode == "draining":
		return draining, nil
	case overdue && mode == "": // a sender with a mode times out its own stalled attempts
		return stuck, fmt.Errorf("one batch has taken more than %s", sendPatience)
	case sending && k.counts().Failures > k.failuresBefore:
		return retrying, nil
	}
	return delivering, nil
}

func (k *Sink) status(now time.Time) SinkStatus {
	k.refresh(now)
	state, err := k.state(now)
	counts := k.counts()
	status := SinkStatus{
		Name: k.Sender.Name(), State: state, Mode: k.mode(), Ready: state == delivering || state == retrying || state == draining,
		Lag: k.lag(&k.delivered, k.diverted, now), RowRate: k.tally.rate.perSecond, Topics: k.topics,
		Batches: k.batches, BusySeconds: k.busyAt(now).Seconds(), Retries: counts.Failures, Missed: counts.Missed,
	}
	if err != nil {
		status.Error = err.Error()
	}
	if sender, ok := k.Sender.(switcher); ok {
		status.Producer = sender.Producer()
	}
	if sender, ok := k.Sender.(throttled); ok {
		status.ThrottledSeconds = sender.Throttled().Seconds()
	}
	if c := k.delivered.checkpoint; c != nil {
		status.Position, status.GTIDs = c.Position.String(), c.GTIDs.String()
	}
	if sender, ok := k.Sender.(diverter); ok && !k.stream.paused {
		status.Fallback = &FallbackStatus{Bytes: sender.FallbackSize(), MaxBytes: k.FallbackLimit}
		if c := k.durable.checkpoint; k.diverted && c != nil {
			status.Fallback.Age, status.Fallback.Position = status.Lag, c.Position.String()
		}
	}
	return status
}

// watchOffsets runs in its own goroutine, because Offsets waits for the current attempt.
func (k *Sink) watchOffsets(ctx context.Context, sender producer) {
	every(ctx, sampleInterval, func() {
		offsets := sender.Offsets()
		if offsets == nil {
			return
		}
		names := slices.Sorted(maps.Keys(offsets))
		topics := make([]TopicStatus, min(len(names), maxTables))
		for i := range topics {
			topics[i] = TopicStatus{Name: names[i], Offsets: offsets[names[i]]}
		}
		k.stream.update(func(time.Time) { k.topics = topics })
	})
}
