package faults_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestEveryConsumerReadsWhatEitherProducerWrites(t *testing.T) {
	t.Parallel()
	kafka, r := harness.SharedKafka(t), newRig(t, anyShared(t))
	var topics []string
	for _, producer := range []string{"pipelined", "standard"} {
		for _, codec := range []string{"none", "snappy", "lz4", "zstd", "gzip"} {
			name := producer + "-" + codec
			topics = append(topics, r.Name+"."+name)
			r.AddSink(harness.Keys{
				"type": "kafka", "name": name, "brokers": kafka.Addrs, "topic": r.Name + "." + name, "partitions": 3, "ddl": "none",
				"send_timeout": "1m", "producer": producer, "compression": codec,
			})
		}
	}
	r.CatchUp()
	process := r.run()
	r.mark() // workers pack the records of a topic once it has been written to
	for _, topic := range topics {
		whileRunning(t, process, "a row in "+topic, func() bool { return len(kafka.ReadTopic(t, topic)) > 0 })
	}
	r.sql.Exec(inserts("orders", 0, 1000))
	r.sql.Exec("UPDATE orders SET version = 1, note = IF(id = 500, REPEAT(MD5(id), 5000), note); DELETE FROM orders WHERE id % 3 = 0")
	const messages = 1 + 1000 + 1000 + 334

	var records []*kgo.Record
	for _, topic := range topics {
		var read []*kgo.Record
		whileRunning(t, process, "all rows in "+topic, func() bool {
			read = kafka.ReadTopic(t, topic)
			return len(read) >= messages
		})
		var delivered []message
		for _, record := range read {
			delivered = r.appendMessage(delivered, record.Partition, string(record.Value))
		}
		if err := audit(delivered, r.selected()); err != nil {
			t.Fatalf("%s: %v", topic, err)
		}
		records = append(records, read...)
	}
	stops(t, process)
	if log := process.Log(); strings.Contains(log, "standard producer") {
		t.Errorf("the pipelined producer gave way:\n%s", log)
	}
	for name, read := range map[string]func(testing.TB, ...string) []string{"Java": kafka.ReadWithJava, "librdkafka": kafka.ReadWithKcat} {
		t.Run(name, func(t *testing.T) {
			if name == "Java" {
				notQuick(t, "it compiles a program")
			}
			if got, want := read(t, topics...), harness.Lines(records); !slices.Equal(got, want) {
				t.Errorf("its %d records are not the %d that franz-go reads", len(got), len(want))
			}
		})
	}
}

// startBulkLoad updates many rows at a time, so that workers pack them.
func (r *rig) startBulkLoad() *load {
	r.sql.Exec(inserts("orders", 0, 500))
	ctx, cancel := context.WithCancel(r.t.Context())
	l, session := &load{r, cancel, make(chan error, 1)}, r.server.Connect(r.t, r.database)
	go func() {
		defer close(l.ended)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
			if err := session.Try("UPDATE orders SET version = version + 1"); err != nil {
				l.ended <- err
				return
			}
		}
	}()
	return l
}

func TestRollingRestartNeitherFencesNorStartsTheFallback(t *testing.T) {
	slow(t, "it starts three brokers")
	cluster := harness.StartKafka(t, harness.KafkaOptions{Brokers: 3, Properties: []string{"transaction.state.log.num.partitions=3"}})
	r := newRig(t, anyShared(t)).toKafka(cluster.Kafka)
	delete(r.sink, "max_try_times")
	r.sink["compression"], r.sink["partitions"] = "snappy", 6
	r.CatchUp()
	small, bulk, process := r.startLoad(1), r.startBulkLoad(), r.run()
	admin := kadm.NewClient(cluster.Client(t))
	for _, broker := range cluster.Brokers {
		r.await(process, r.mark())
		broker.Restart(t)
		whileRunning(t, process, "all replicas to be in sync", func() bool { return inSync(t.Context(), admin) == nil })
	}
	small.stop()
	bulk.stop()
	r.await(process, r.mark())
	stops(t, process)
	t.Logf("the stream's log:\n%s", process.Log())
	if strings.Contains(process.Log(), "writing to the fallback") {
		t.Error("the fallback was started")
	}
	r.audit()
}

func inSync(ctx context.Context, admin *kadm.Client) error {
	topics, err := admin.ListTopicsWithInternal(ctx)
	topics.EachPartition(func(p kadm.PartitionDetail) {
		if len(p.ISR) < len(p.Replicas) {
			err = fmt.Errorf("%s/%d has a replica that is behind", p.Topic, p.Partition)
		}
	})
	return err
}
