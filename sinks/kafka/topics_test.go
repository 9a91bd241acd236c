package kafka

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/topics"
)

func TestTopicsThatKafkaTakesForOneStayApart(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		first, second := table("a_b", "c"), table("a", "b_c")
		r.start().insert(first, "").send().insert(second, "").send().stop()
		r.startElsewhere().insert(second, "").insert(first, "").send()
		r.expectRows("s.a_b.c", 1, 4)
		r.expectRows(routing.Alternative("s.a.b_c"), 2, 3)
	})
}

func TestPartitions(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.Partitions = 3
		keyless := table("shop", "log")
		keyless.Key = nil
		p := r.start().upTo(50).insert(keyless, "").insert(keyless, "").send()

		_, err := r.admin().UpdatePartitions(t.Context(), 7, ordersTopic, "s.shop.log")
		must(t, err)
		time.Sleep(2 * topics.MaxAge)
		p.upTo(100).insert(keyless, "").send()
		if p.Counts().Failures > 0 {
			t.Error("new partitions made an attempt fail")
		}

		java := kgo.StickyKeyPartitioner(nil).ForTopic(ordersTopic)
		records := r.read(ordersTopic)
		for _, record := range records {
			id, count := 0, 7
			if _, err := fmt.Sscanf(string(record.Key), `{"id":%d}`, &id); err == nil && id <= 50 {
				count = 3
			}
			if want := java.Partition(record, count); int(record.Partition) != want {
				t.Errorf("key %s is on partition %d, want %d", record.Key, record.Partition, want)
			}
		}
		if len(records) != 98 || r.PartitionInfo("s.shop.log", 0).HighWatermark != 3+2 { // and two markers
			t.Errorf("%d keyed rows arrived, and the keyless ones are spread", len(records))
		}
	})
}

func TestDDL(t *testing.T) {
	simulated(t, func(t *testing.T) {
		drop := &change.Statement{SQL: "DROP TABLE orders, items", Target: orders.TableName,
			Changes: []change.TableChange{{Name: orders.TableName}, {Name: change.TableName{Database: "shop", Name: "items"}}}}
		database := &change.Statement{SQL: "CREATE DATABASE shop", Target: change.TableName{Database: "shop"}}
		for _, c := range []struct {
			mode, topic string
			want        map[string]string // the partitions of each topic's messages
		}{
			{layout.DDLToTopic, "all", map[string]string{"s.ddl": "00", "all": ""}},
			{layout.DDLNone, "all", map[string]string{"s.ddl": "", "all": ""}},
			{layout.DDLInline, "all", map[string]string{"s.ddl": "", "all": "0011"}},
			{layout.DDLInline, NewConfig().Topic, map[string]string{ordersTopic: "01", "s.shop.items": "01", "s.shop.": ""}},
		} {
			r := newRig(t)
			r.config.DDL, r.config.Topic, r.config.Partitions = c.mode, c.topic, 2
			r.start().encode(&change.Event{Op: change.DDL, Statement: drop}).encode(&change.Event{Op: change.DDL, Statement: database}).send()
			for topic, want := range c.want {
				got := ""
				for _, record := range r.read(topic) {
					got += fmt.Sprint(record.Partition)
				}
				if got != want {
					t.Errorf("ddl: %s, topic: %s: %s has messages on partitions %q, want %q", c.mode, c.topic, topic, got, want)
				}
			}
		}
	})
}

func TestCompactedSharedTopicNeedsKeyInclude(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.Topic = "all"
		must(t, r.CreateTopic("all", 1, map[string]string{broker.CleanupPolicy: "compact"}))
		p := r.start()
		expectError(t, p.upTo(1).trySend(t.Context()), "all is compacted", "key_include")
		p.stop()
		r.config.KeyInclude = []string{"database", "table"}
		r.start().upTo(1).send()
		r.expectRows("all", 1)
	})
}

func TestMissingTopicBlocksUntilCreated(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.CreateTopics = false
		must(t, r.CreateTopic(stateTopic, 1, map[string]string{broker.CleanupPolicy: "compact"}))
		cause, wait := r.start().upTo(1).blocked()
		expectError(t, cause, ordersTopic, "create_topics")
		must(t, r.CreateTopic(ordersTopic, 1, nil))
		wait()
		r.expectUpTo(1)
	})
}

func TestClusterThatForbidsLargeRecords(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		p := r.start()
		r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: func(request kmsg.Request) bool {
			return len(request.(*kmsg.CreateTopicsRequest).Topics[0].Configs) > 0
		}})
		p.upTo(1).send()
		r.expectUpTo(1)
	})
}

func TestLargeRowPassesOnTopicsThatWeCreate(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.Compression = "none"
		r.start().upTo(1).insert(orders, strings.Repeat("x", 17_000_000)).upTo(3).send()
		r.expectUpTo(3)
	})
}

// oversize returns a process whose next batch has a second row that its topic refuses.
func oversize(t *testing.T, policy string) (*rig, *process) {
	r := newRig(t)
	r.config.OnOversize, r.config.CanMissEvent = policy, policy != oversizeMiss // this has no effect here
	must(t, r.CreateTopic(ordersTopic, 1, map[string]string{broker.MaxMessageBytes: "4000"}))
	return r, r.start().upTo(1).insert(orders, strings.Repeat("secret", 1000)).upTo(3)
}

func TestOversizeBlocksUntilTheLimitIsRaised(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r, p := oversize(t, oversizeBlock)
		cause, wait := p.blocked()
		expectError(t, cause, "shop.orders", "binlog.000001:2", "a record of 6", "max.message.bytes=4000")
		if strings.Contains(cause.Error(), "secret") {
			t.Error("the error shows the row")
		}
		r.setConfig(ordersTopic, broker.MaxMessageBytes, "8000")
		wait()
		r.expectUpTo(3)
	})
}

func TestOversizeMiss(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r, p := oversize(t, oversizeMiss)
		p.send()
		r.expectRows(ordersTopic, 1, 3)
		if len(r.missed) != 1 || r.missed[0].Tx.Position != position(2) {
			t.Errorf("%d records were missed, want the second", len(r.missed))
		}
	})
}

func TestOversizeOmitsTheLargestColumn(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r, p := oversize(t, oversizeOmit)
		p.send()
		r.expectUpTo(3)
		value := r.read(ordersTopic)[1].Value
		if !bytes.Contains(value, []byte(`"after":{"id":2,"title":"kept"}`)) || !bytes.Contains(value, []byte(`["note"]`)) {
			t.Errorf("the message is %s", value)
		}
	})
}

func TestRecordThatABrokerRefusesIsMissedAlone(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.CanMissEvent, r.config.Compression = true, "none"
		r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.InvalidRecord, Count: -1, When: func(request kmsg.Request) bool {
			return bytes.Contains(request.AppendTo(nil), []byte("poison"))
		}})
		r.start().upTo(2).insert(orders, "poison").upTo(5).send()
		r.expectRows(ordersTopic, 1, 2, 4, 5)
	})
}

func TestReplayLeavesTheStreamAlone(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		p := r.start().upTo(1).send()
		replayer, err := r.config.NewReplayer(sinks.Env{Stream: "s", Log: r.env.Log})
		must(t, err)
		defer replayer.Close()
		records := p.upTo(3).buffer.Records
		records[1].Route = change.Route{}
		must(t, replayer.Send(t.Context(), append(records, change.Record{Op: change.Commit})))
		p.buffer.Reset()
		if progress, err := p.Inspect(t.Context()); err != nil || progress.Checkpoint.Position != position(2) {
			t.Errorf("the checkpoint is %+v (%v)", progress.Checkpoint, err)
		}
		p.upTo(4).send()
		if p.Counts().Failures > 0 {
			t.Error("the replay fenced the stream")
		}
		r.expectUpTo(4)
	})
}

func TestEveryFormatNamesOmittedColumns(t *testing.T) {
	simulated(t, func(t *testing.T) {
		for _, format := range []string{"json", "canal-json", "canal-protobuf", "debezium-json", "maxwell"} {
			r := newRig(t)
			r.config.Format, r.config.OnOversize, r.config.MaxRecordSize = format, oversizeOmit, 2*sinks.KiB
			record := r.newProcess().insert(orders, strings.Repeat("x", 4000)).buffer.Records[0]
			text := fmt.Sprintf("%s %s", record.Value, record.Headers)
			if _, after, _ := strings.Cut(text, "omitted"); layout.RecordSize(&record) > 2048 || !strings.Contains(after, "note") {
				t.Errorf("%s: got %.1000q", format, text)
			}
		}
	})
}

func TestStateTopicSoonForgetsTheMarkersOfCommits(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.start()
		client, err := r.config.NewClient("s")
		must(t, err)
		defer client.Close()
		described, err := kadm.NewClient(client).DescribeTopicConfigs(t.Context(), stateTopic)
		must(t, err)
		if !slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == "delete.retention.ms" && c.MaybeValue() == "600000" }) {
			t.Error("the state topic keeps markers for the broker's default time")
		}
	})
}
