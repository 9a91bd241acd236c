package cuts

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Options say what a Reader reads.
type Options struct {
	// Topic is the cuts topic.
	Topic string
	// Shard is the shard to follow, if the stream has shards.
	Shard string
	// Wanted, if set, chooses the topics whose records are read.
	Wanted func(topic string) bool
	// After is the last cut that the consumer has applied. Without it, the first step
	// begins at each partition's oldest record.
	After *Cut
	// SkipOld makes the first step end at the next cut to be written, instead of at the
	// oldest. Compacted topics need that, because their older records may be gone.
	SkipOld bool
}

// A Reader delivers the changes of all tables, from cut to cut. It joins no consumer
// group: store each cut together with the result of applying its changes, and resume
// with [Options.After]. A Reader is not safe for concurrent use.
type Reader struct {
	options Options
	fetcher *fetcher
	cuts    *partition
	// last is the cut that has been reached, and next the one that is being read up to.
	last, next *Cut
}

// NewReader returns a Reader that has not connected yet. The client's options say how
// to reach the brokers, as kgo.SeedBrokers does.
func NewReader(options Options, client ...kgo.Opt) (*Reader, error) {
	// An added or resumed partition is included only in the next fetch request, so keep requests short.
	kafka, err := kgo.NewClient(slices.Concat([]kgo.Opt{kgo.FetchMaxWait(100 * time.Millisecond)}, client, []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // they show that a partition's last records were compacted away
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
	})...)
	if err != nil {
		return nil, err
	}
	return &Reader{options: options, fetcher: &fetcher{kafka, map[place]*partition{}}, last: options.After}, nil
}

// Close closes the connections.
func (r *Reader) Close() { r.fetcher.client.Close() }

// Next waits for the next cut, visits the records since the previous cut, and returns
// the new one. Records are visited partition by partition, so each key's records are in
// commit order. The tables are consistent with each other only after Next has returned.
//
// After an error from ctx or visit, another call continues with the first record that
// was not accepted. After any other error, roll back the step and create a new Reader.
func (r *Reader) Next(ctx context.Context, visit func(*kgo.Record) error) (_ *Cut, err error) {
	if r.next == nil {
		if r.next, err = r.readCut(ctx); err != nil {
			return nil, err
		}
	}
	topics := slices.Sorted(maps.Keys(r.next.Offsets))
	if wanted := r.options.Wanted; wanted != nil {
		topics = slices.DeleteFunc(topics, func(topic string) bool { return !wanted(topic) })
	}
	if err := r.follow(ctx, topics); err != nil {
		return nil, err
	}
	for _, topic := range topics {
		for number, end := range r.next.Offsets[topic] {
			if err := r.fetcher.read(ctx, place{topic, number}, end, visit); err != nil {
				return nil, err
			}
		}
	}
	r.last, r.next = r.next, nil
	return r.last, nil
}

func (r *Reader) readCut(ctx context.Context) (*Cut, error) {
	if err := r.followCuts(ctx); err != nil {
		return nil, err
	}
	for {
		record, err := r.fetcher.peek(ctx, r.cuts)
		if err != nil {
			return nil, err
		}
		cut, err := r.judge(record)
		if err != nil {
			return nil, fmt.Errorf("topic %s, offset %d: %w", record.Topic, record.Offset, err)
		}
		r.cuts.pop()
		if cut != nil {
			return cut, nil
		}
	}
}

// judge parses a record of the cuts topic. It returns nil if the record is not the next cut.
func (r *Reader) judge(record *kgo.Record) (*Cut, error) {
	if record.Attrs.IsControl() {
		return nil, nil
	}
	cut, err := Parse(record.Value)
	switch {
	case err != nil:
		return nil, err
	case (cut.Shard == "") != (r.options.Shard == ""):
		return nil, fmt.Errorf("the cut belongs to shard %q, but Options.Shard is %q", cut.Shard, r.options.Shard)
	case cut.Shard != r.options.Shard:
		return nil, nil
	}
	cut.Offset = record.Offset
	if r.last == nil {
		return cut, nil
	}
	switch shrunk := r.shrunk(cut); {
	case cut.Millis > r.last.Millis && shrunk != "":
		return nil, fmt.Errorf("topic %s has lost records since the last cut: read the stream from the start again", shrunk)
	case cut.Millis < r.last.Millis || shrunk != "": // it precedes Options.After
		return nil, nil
	}
	return cut, nil
}

// shrunk returns a wanted topic in which cut has a lower offset than the previous cut, or "".
func (r *Reader) shrunk(cut *Cut) string {
	for topic, offsets := range cut.Offsets {
		for number, offset := range offsets {
			if offset < r.last.Offsets[topic][number] && (r.options.Wanted == nil || r.options.Wanted(topic)) {
				return topic
			}
		}
	}
	return ""
}

func (r *Reader) followCuts(ctx context.Context) error {
	if r.cuts != nil {
		return nil
	}
	admin := kadm.NewClient(r.fetcher.client)
	list := admin.ListStartOffsets
	if r.options.SkipOld {
		list = admin.ListEndOffsets
	}
	listed, err := list(ctx, r.options.Topic)
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return fmt.Errorf("topic %s: %w", r.options.Topic, err)
	}
	start := listed[r.options.Topic][0].Offset
	if after := r.options.After; after != nil && after.Offset > 0 {
		start = max(start, after.Offset+1)
	}
	r.cuts = r.fetcher.add(place{r.options.Topic, 0}, start)
	return nil
}

// follow begins to fetch the partitions that are new in the next cut.
func (r *Reader) follow(ctx context.Context, topics []string) error {
	var oldest kadm.ListedOffsets
	if r.last == nil && len(topics) > 0 {
		var err error
		if oldest, err = kadm.NewClient(r.fetcher.client).ListStartOffsets(ctx, topics...); err != nil {
			return fmt.Errorf("listing the topics' start offsets: %w", err)
		}
	}
	for _, topic := range topics {
		for number := range r.next.Offsets[topic] {
			switch at := (place{topic, number}); {
			case r.fetcher.partitions[at] != nil:
			case r.last != nil:
				r.fetcher.add(at, r.last.Offsets[topic][number])
			default:
				start, exists := oldest.Lookup(topic, number)
				if !exists {
					return fmt.Errorf("topic %s has no partition %d; if it was deleted on purpose, leave it out with Options.Wanted", topic, number)
				} else if start.Err != nil {
					return fmt.Errorf("listing the start offsets of topic %s: %w", topic, start.Err)
				}
				r.fetcher.add(at, start.Offset)
			}
		}
	}
	return nil
}
