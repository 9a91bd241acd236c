package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/sinks/kafka/cuts"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// ErrNoCut means that the requested cut has not been written.
var ErrNoCut = errors.New("no such cut exists yet")

// Cut returns the first cut that includes all changes committed before at, or the
// newest cut if at is zero. The sink must have Cuts.
func (r *Reader) Cut(ctx context.Context, at time.Time) (cut *cuts.Cut, err error) {
	topic := r.sink.layout.CutsTopic
	millis := int64(math.MaxInt64)
	if !at.IsZero() {
		millis = at.Add(time.Millisecond - 1).UnixMilli()
	}
	var before, from *cuts.Cut
	err = r.sink.brokers.Once(ctx, func(l *broker.Link) error {
		described, err := l.Describe(topic)
		if err != nil || described[topic].Missing() {
			return err
		}
		if described, err = l.Complete(described, topic); err != nil {
			return err
		}
		before, from, err = r.searchCuts(l, l.Log(described[topic], 0), millis)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case from != nil:
		return from, nil
	case before == nil:
		return nil, fmt.Errorf("%w: topic %s has no cut of this stream", ErrNoCut, topic)
	case !at.IsZero():
		return nil, fmt.Errorf("%w: the newest is from %s", ErrNoCut, before.Time().UTC().Format(time.RFC3339Nano))
	}
	return before, nil
}

// searchCuts returns the last cut before a time and the first cut at or after it.
// Binary search works because a stream's cut times never decrease.
func (r *Reader) searchCuts(l *broker.Link, log *broker.PartitionLog, millis int64) (before, from *cuts.Cut, err error) {
	low, err := log.OffsetAt(broker.LogStart)
	if err != nil {
		return nil, nil, err
	}
	high, err := log.OffsetAt(broker.HighWatermark)
	for err == nil && low < high {
		middle := low + (high-low)/2
		var cut *cuts.Cut
		switch cut, err = r.firstCut(log, middle, high); {
		case cut == nil:
			high = middle
		case cut.Millis >= millis:
			from, high = cut, middle
		default:
			before, low = cut, cut.Offset+1
		}
		l.Progress()
	}
	return before, from, err
}

// firstCut returns the stream's first cut between two offsets, if there is one.
func (r *Reader) firstCut(log *broker.PartitionLog, from, end int64) (first *cuts.Cut, err error) {
	_, err = log.Scan(from, kgo.ReadCommitted(), r.sink.brokers.MarkerPatience(), func(record *kgo.Record) error {
		if record.Offset >= end {
			return errEnough
		}
		cut, err := cuts.Parse(record.Value)
		if err != nil {
			return fmt.Errorf("topic %s, offset %d: %w", record.Topic, record.Offset, err)
		}
		if cut.Shard != r.sink.txn.Cuts.Shard {
			return nil
		}
		first, cut.Offset = cut, record.Offset
		return errEnough
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return first, err
}

// errEnough ends a scan early.
var errEnough = errors.New("enough has been read")
