package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
)

// TailOptions say what Tail shows.
//
// Deprecated: Exported only for Millrace's own packages.
type TailOptions struct {
	// Tables, if set, selects the tables whose messages are shown.
	Tables func(change.TableName) bool
	// Last is the number of existing messages to show. A negative number means all.
	Last int
	// Follow keeps showing new messages until the context ends.
	Follow bool
}

// TailLine is one message.
type TailLine struct {
	sinks.Description
	// Shard is empty unless the stream is a shard.
	Shard     string
	Topic     string
	Partition int32
	Offset    int64
	// Time is the record's timestamp.
	Time time.Time

	// order is Time, adjusted so that it never decreases within a partition.
	order time.Time
}

const (
	tailPause = 200 * time.Millisecond
	// tailRound is roughly the memory limit for the lines that are sorted together.
	tailRound    = 16 << 20
	lineOverhead = 200
)

// Tail shows the committed messages of the topics that the sink has written to. Messages of
// one partition are in order. Partitions are merged by time and seq, as far as memory
// allows.
func (r *Reader) Tail(ctx context.Context, options TailOptions, show func(*TailLine) error) error {
	describer, err := r.sink.config.NewDescriber()
	if err != nil {
		return err
	}
	t := &tailer{TailOptions: options, sink: r.sink, describer: describer, next: map[broker.Partition]int64{}, wanted: map[string]bool{}}
	defer t.hangUp()
	for begun := false; ; begun = true {
		read := t.readOn
		if !begun && t.Last >= 0 {
			read = t.readLast
		}
		t.lines, t.size = nil, 0
		// Show lines outside the watchdog, because a pager may block.
		err := t.attempt(ctx, !begun || t.Follow, read)
		t.sort()
		for i := range t.lines {
			if err := show(&t.lines[i]); err != nil {
				return err
			}
		}
		pause := tailPause
		switch {
		case err != nil && (!begun || !t.Follow || ctx.Err() != nil):
			return err
		case err != nil:
			r.sink.env.Log.Warn("cannot read the topics; retrying", "error", err)
			pause *= 10
		case t.size >= tailRound:
			continue
		case !t.Follow:
			return nil
		}
		if !backoff.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// tailer learns from the state topic which partitions have something new.
type tailer struct {
	TailOptions
	sink      *sink
	describer *sinks.Describer

	// These fields are reset after a failure.
	link   *broker.Link
	state  *statetopic.Log
	topics map[string]*broker.Topic

	ends, next map[broker.Partition]int64
	// wanted has an entry for each topic that has been seen.
	wanted map[string]bool
	// own holds a shard's producer ids, which distinguish its messages from those of other shards. It is
	// nil if the stream is not a shard.
	own   map[int64]bool
	lines []TailLine
	size  int
}

func (t *tailer) hangUp() {
	if t.link != nil {
		t.link.Close()
	}
	t.link, t.state, t.topics = nil, nil, nil
}

func (t *tailer) attempt(ctx context.Context, survey bool, read func(broker.Partition) error) (err error) {
	if t.link == nil {
		if t.link, err = t.sink.brokers.Dial(kgo.BrokerMaxReadBytes(1 << 30)); err != nil {
			return err
		}
		t.topics = map[string]*broker.Topic{}
	}
	err = t.link.Do(ctx, func() error {
		if survey {
			if err := t.survey(); err != nil {
				return err
			}
		}
		for _, p := range slices.SortedFunc(maps.Keys(t.ends), comparePartitions) {
			if err := read(p); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.hangUp()
	}
	return err
}

func comparePartitions(a, b broker.Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Number, b.Number))
}

// survey brings ends up to date.
func (t *tailer) survey() (err error) {
	if t.state == nil {
		if t.state, err = t.sink.state.Open(t.link, false); t.state == nil {
			return err
		}
	}
	seen := t.state.Next()
	if err := t.state.CatchUp(t.sink.brokers.MarkerPatience()); err != nil || t.state.Next() == seen {
		return err
	}
	state, err := t.state.Decode()
	if err != nil {
		return err
	}
	if t.sink.config.Shard.Name != "" {
		t.own = state.Producers()
	}
	offsets := state.Offsets()
	t.choose(slices.Collect(maps.Keys(offsets)), state.Checkpoint())
	t.ends = map[broker.Partition]int64{}
	for topic, ends := range offsets {
		for number, end := range ends {
			if p := (broker.Partition{Topic: topic, Number: number}); t.wanted[topic] {
				t.ends[p] = end
			}
		}
	}
	return nil
}

// choose decides which newly seen topics to show.
// Heartbeats and transaction boundaries are left out, because they would crowd out the rows.
func (t *tailer) choose(topics []string, at *change.Checkpoint) {
	topics = slices.DeleteFunc(topics, func(topic string) bool { _, seen := t.wanted[topic]; return seen })
	routes := map[string]bool{}
	if t.Tables != nil && len(topics) > 0 {
		for _, table := range slices.DeleteFunc(t.sink.tablesAt(at), func(table change.TableName) bool { return !t.Tables(table) }) {
			for _, route := range [...]string{t.sink.layout.TopicOf(table), t.sink.layout.DDLTemplate.Topic(table)} {
				routes[route], routes[routing.Alternative(route)] = true, true
			}
		}
	}
	for _, topic := range topics {
		t.wanted[topic] = (t.Tables == nil || routes[topic]) && !t.sink.layout.IsMetadata(topic)
	}
}

// readOn adds a partition's new messages, until the round is full.
func (t *tailer) readOn(p broker.Partition) (err error) {
	if t.size < tailRound {
		t.next[p], err = t.scan(p, t.next[p], t.ends[p], func(line TailLine) (more bool) {
			t.lines, t.size = append(t.lines, line), t.size+lineOverhead+len(line.Text)
			return t.size < tailRound
		})
	}
	return err
}

// readLast adds a partition's last messages, and keeps the last ones across all
// partitions. Markers and other tables' messages also use offsets, so it searches
// backwards in growing steps.
func (t *tailer) readLast(p broker.Partition) error {
	var found []TailLine
	for end, step := t.ends[p], 2*min(int64(t.Last), t.ends[p]); end > 0 && len(found) < t.Last; end, step = end-step, 4*step {
		var earlier []TailLine
		_, err := t.scan(p, max(end-step, 0), end, func(line TailLine) (more bool) {
			earlier = lastOf(append(earlier, line), t.Last-len(found))
			return true
		})
		if err != nil {
			t.lines = nil
			return err
		}
		found = append(earlier, found...)
	}
	t.lines, t.next[p] = append(t.lines, found...), t.ends[p]
	t.sort()
	t.lines = lastOf(t.lines, t.Last)
	return nil
}

func lastOf(lines []TailLine, count int) []TailLine { return lines[max(len(lines)-count, 0):] }

// scan passes the wanted messages between two offsets to take, and returns the offset that it reached.
func (t *tailer) scan(p broker.Partition, from, end int64, take func(TailLine) (more bool)) (int64, error) {
	if from >= end {
		return from, nil
	}
	log, err := t.open(p)
	if log == nil {
		return from, err
	}
	var order time.Time
	reached, err := log.Scan(from, kgo.ReadCommitted(), t.sink.brokers.MarkerPatience(), func(r *kgo.Record) error {
		if r.Offset >= end {
			return errEnough
		}
		if t.own != nil && !t.own[r.ProducerID] {
			from = r.Offset + 1
			return nil
		}
		described, err := t.describer.Describe(r.Key, r.Value)
		if err != nil {
			return err
		}
		if r.Timestamp.After(order) {
			order = r.Timestamp
		}
		from = r.Offset + 1
		line := TailLine{described, t.sink.config.Shard.Name, p.Topic, p.Number, r.Offset, r.Timestamp, order}
		if t.shows(p.Topic, described.Table) && !take(line) {
			return errEnough
		}
		return nil
	})
	t.link.Progress()
	if errors.Is(err, errEnough) {
		return from, nil
	}
	return max(from, reached), err
}

// open returns nil for a partition that has been deleted.
func (t *tailer) open(p broker.Partition) (*broker.PartitionLog, error) {
	if known := t.topics[p.Topic]; known == nil || !known.Missing() && int(p.Number) >= len(known.Leaders) {
		described, err := t.link.Describe(p.Topic)
		if err == nil && !described[p.Topic].Missing() {
			described, err = t.link.Complete(described, p.Topic)
		}
		if err != nil {
			return nil, err
		}
		t.topics[p.Topic] = described[p.Topic]
	}
	if int(p.Number) >= len(t.topics[p.Topic].Leaders) {
		delete(t.topics, p.Topic) // or this broker does not know the topic yet
		return nil, nil
	}
	return t.link.Log(t.topics[p.Topic], p.Number), nil
}

// shows decides by topic if a row does not name its table.
func (t *tailer) shows(topic string, table change.TableName) bool {
	if t.Tables == nil {
		return true
	}
	if table.Database != "" && table.Name != "" {
		return t.Tables(table)
	}
	return !t.sink.layout.OnlyDDL(topic)
}

func (t *tailer) sort() {
	slices.SortStableFunc(t.lines, func(a, b TailLine) int { return cmp.Or(a.order.Compare(b.order), cmp.Compare(a.Seq, b.Seq)) })
}
