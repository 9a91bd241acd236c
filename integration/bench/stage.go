package main

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// patience turns a contender that has stalled into a failure.
const patience = 2 * time.Minute

// roundTrip is the network round-trip time to the broker for distant contenders.
const roundTrip = 40 * time.Millisecond

// bench holds what outlives a section: the broker and the peers' JVMs stay warm.
type bench struct {
	options
	root    *testing.T
	kafka   *harness.PrivateKafka
	workers map[string]*worker
	warm    bool // the broker
}

func (b *bench) startKafka() {
	if b.kafka == nil {
		b.kafka = harness.StartKafka(b.root, harness.KafkaOptions{FullSpeed: true, Detour: true})
		b.kafka.Brokers[0].Detour.Delay(roundTrip)
		b.workers = map[string]*worker{}
	}
}

// A stage is one section's dataset and topics, which its contenders share.
type stage struct {
	*bench
	*dataset
	t       *testing.T
	section string
	conn    *harness.Conn
	admin   *kadm.Client
	// prefix begins the name of each table's topic.
	prefix string
	topics []string
}

const (
	partitions = 6
	// maxMessageBytes is what Millrace allows in topics that it creates.
	maxMessageBytes = 64 << 20
)

func (b *bench) newStage(t *testing.T, section string, w workload) *stage {
	s := &stage{bench: b, dataset: b.open(t, w), t: t, section: section, prefix: harness.Name("b")}
	s.conn, s.admin = s.server.Connect(t, database), kadm.NewClient(b.kafka.Client(t))
	s.admin.SetTimeoutMillis(int32(patience.Milliseconds()))
	for i := range s.tables {
		s.topics = append(s.topics, fmt.Sprintf("%s.%s.%s", s.prefix, database, s.table(i)))
	}
	count := int32(partitions)
	if s.tables > 1 {
		count = 1
	}
	config := map[string]*string{"max.message.bytes": new(fmt.Sprint(maxMessageBytes))}
	created, err := s.admin.CreateTopics(t.Context(), count, 1, config, s.topics...)
	must(t, cmp.Or(err, created.Error()))
	harness.Eventually(t, "the topics' leaders", func() bool {
		ends, err := s.admin.ListEndOffsets(t.Context(), s.topics...)
		return err == nil && ends.Error() == nil && len(ends) == len(s.topics)
	})
	t.Cleanup(func() {
		_, err := s.admin.DeleteTopics(context.Background(), s.topics...)
		must(t, err)
	})
	return s
}

// try runs work as a subtest, so that what it starts ends with it.
func (s *stage) try(name string, work func(*stage)) {
	s.t.Run(name, func(t *testing.T) {
		inner := *s
		inner.t, inner.conn = t, s.server.Connect(t, database)
		work(&inner)
	})
}

// committed returns where a read_committed consumer would find the topics' ends.
func (s *stage) committed(topics ...string) kadm.ListedOffsets {
	ends, err := s.admin.ListCommittedOffsets(s.t.Context(), topics...)
	must(s.t, cmp.Or(err, ends.Error()))
	return ends
}

func (s *stage) consumer(from kadm.ListedOffsets, options ...kgo.Opt) *kgo.Client {
	return s.kafka.Client(s.t, append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumePartitions(from.KOffsets()))...)
}

// A destination is where a run's messages go.
type destination interface {
	// progress rises from 0 by at least one for each message that is delivered.
	progress() int64
	each(visit func(*kgo.Record))
}

// topicsFrom is the stage's topics from given offsets on.
type topicsFrom struct {
	*stage
	starts kadm.ListedOffsets
}

func (s *stage) newMessages() topicsFrom { return topicsFrom{s, s.committed(s.topics...)} }

// progress looks only at the topic that is written last, and assumes that the others are as far:
// querying a thousand topics would keep the broker busy.
func (d topicsFrom) progress() (messages int64) {
	d.committed(d.topics[len(d.topics)-1]).Each(func(end kadm.ListedOffset) {
		messages += end.Offset - d.starts[end.Topic][end.Partition].Offset
	})
	return messages * int64(len(d.topics))
}

func (d topicsFrom) each(visit func(*kgo.Record)) {
	ends, unread := d.committed(d.topics...), 0
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > d.starts[end.Topic][end.Partition].Offset {
			unread++
		}
	})
	// A partition may end in a transaction's marker.
	client := d.consumer(d.starts, kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(4<<20))
	defer client.Close()
	for unread > 0 {
		ctx, cancel := context.WithTimeout(d.t.Context(), patience)
		fetches := client.PollFetches(ctx)
		cancel()
		must(d.t, fetches.Err())
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			last := ends[p.Topic][p.Partition].Offset - 1
			for _, record := range p.Records {
				if !record.Attrs.IsControl() {
					visit(record)
				}
				if record.Offset == last {
					unread--
				}
			}
		})
	}
}
