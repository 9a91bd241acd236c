package harness

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const kafkaName = "kafka"

// The versions of Kafka that Millrace is tested against.
const (
	Kafka28 = "2.8"
	Kafka39 = "3.9"
	Kafka44 = "4.4"
)

// KafkaVersion returns the version of the brokers that this run starts: the
// newest, unless MILLRACE_TEST_KAFKA names another.
func KafkaVersion() string { return cmp.Or(os.Getenv(envKafka), Kafka44) }

// A Kafka is a cluster of real Apache Kafka.
type Kafka struct {
	Addrs []string
}

var sharedKafka = sync.OnceValues(func() (*Kafka, error) {
	if KafkaVersion() == Kafka44 { // as `make stack` and the Compose file have
		if addr, err := external(kafkaName); addr != "" || err != nil {
			return &Kafka{Addrs: []string{addr}}, err
		}
	}
	cluster, err := startKafka(KafkaOptions{})
	if err != nil {
		return nil, err
	}
	return cluster.Kafka, nil
})

// SharedKafka returns the test binary's single broker.
func SharedKafka(t testing.TB) *Kafka {
	t.Helper()
	skipIfShort(t)
	kafka, err := sharedKafka()
	must(t, err)
	return kafka
}

// Client returns a client that is closed when the test ends.
func (k *Kafka) Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := k.newClient(options...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func (k *Kafka) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	defaults := []kgo.Opt{
		kgo.SeedBrokers(k.Addrs...),
		kgo.ClientID(clientID),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.BrokerMaxReadBytes(1 << 30),
	}
	return kgo.NewClient(append(defaults, options...)...)
}

// ReadTopic returns all that a read_committed consumer sees of a topic now,
// by partition and then by offset. A topic that does not exist has no records.
func (k *Kafka) ReadTopic(t testing.TB, topic string) []*kgo.Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// The last offset of a partition is usually a transaction's marker, so we
	// must see markers to know that we are through.
	client, err := k.newClient(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	must(t, err)
	defer client.Close()

	var ends map[int32]int64
	if !poll(patience, func() bool {
		ends, err = stableEnds(ctx, kadm.NewClient(client), topic)
		return err == nil || errors.Is(err, kerr.UnknownTopicOrPartition)
	}) {
		t.Fatalf("list the offsets of %s: %v", topic, err)
	}

	client.AddConsumeTopics(topic)
	var records []*kgo.Record
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("read %s up to %v: %v", topic, ends, err)
		}
		for record := range fetches.RecordsAll() {
			end := ends[record.Partition]
			if record.Offset < end && !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset >= end-1 {
				delete(ends, record.Partition)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return records
}

// stableEnds returns the last stable offset of each partition that has records.
//
// A broker confirms a commit before it writes the markers, so what was written
// by now is given time to become stable: a moment, and then for as long as
// markers are due. A killed producer's transaction stays open, and is left out.
func stableEnds(ctx context.Context, admin *kadm.Client, topic string) (map[int32]int64, error) {
	starts, err := admin.ListStartOffsets(ctx, topic)
	if err := cmp.Or(err, starts.Error()); err != nil {
		return nil, err
	}
	written, err := admin.ListEndOffsets(ctx, topic)
	if err := cmp.Or(err, written.Error()); err != nil {
		return nil, err
	}
	ends := map[int32]int64{}
	grace := time.Now().Add(5 * time.Second)
	poll(patience, func() bool {
		last := time.Now().After(grace) && !markersDue(ctx, admin)
		var stable kadm.ListedOffsets
		stable, err = admin.ListCommittedOffsets(ctx, topic)
		err = cmp.Or(err, stable.Error())
		settled := true
		for partition, end := range stable[topic] {
			if end.Offset > starts[topic][partition].Offset {
				ends[partition] = end.Offset
			}
			settled = settled && end.Offset >= written[topic][partition].Offset
		}
		return settled || last || err != nil
	})
	return ends, err
}

// markersDue reports whether a transaction has ended that some partition does not
// know of yet. Kafka 2.8 cannot tell.
func markersDue(ctx context.Context, admin *kadm.Client) bool {
	ending, _ := admin.ListTransactions(ctx, nil, []string{"PrepareCommit", "PrepareAbort"})
	return len(ending) > 0
}
