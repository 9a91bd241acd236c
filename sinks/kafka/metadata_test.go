package kafka

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

func TestMetadataErrors(t *testing.T) {
	for key, edit := range map[string]func(*Config){
		"transaction_metadata":    func(c *Config) { c.Format, c.TransactionMetadata = "maxwell", true },
		"transaction_topic":       func(c *Config) { c.TransactionMetadata, c.TransactionTopic = true, "{name}.{table}" },
		"heartbeat.topic":         func(c *Config) { c.Topic, c.Heartbeat = "a.b", HeartbeatConfig{time.Second, "a_b"} },
		"heartbeat.every":         func(c *Config) { c.Heartbeat.Every = -time.Second },
		"include_query":           func(c *Config) { c.Format, c.IncludeQuery = "canal-json", true },
		"max_query_length":        func(c *Config) { c.MaxQueryLength = 5 },
		"create_topics_at_start":  func(c *Config) { c.CreateTopics, c.CreateTopicsAtStart = false, true },
		"topic_groups[0].include": func(c *Config) { c.TopicGroups = []TopicGroup{{Include: []string{"a)|(b"}}} },
		"sasl.allow_cleartext": func(c *Config) {
			c.SASL = SASL{Mechanism: broker.Scram256, Username: "u", Password: "p", AllowCleartext: true}
		},
	} {
		config := validConfig()
		edit(config)
		if got, ok := errors.AsType[*sinks.KeyError](config.Validate()); !ok || got.Key != key {
			t.Errorf("got %v, want an error in %s", config.Validate(), key)
		}
	}
}

func TestPlainWithoutTLS(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		r := newRig(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "p"))
		r.config.SASL = SASL{Mechanism: broker.Plain, Username: "u", Password: "p", AllowCleartext: true}
		r.start().upTo(1).sendDirectly()
	})
}

// A process that starts from a stale local checkpoint writes to the fallback what Kafka already has.
func TestMetadataThatKafkaHasIsNotRepeated(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		r.config.TransactionMetadata, r.config.Heartbeat.Every = true, time.Second
		tx := &change.Transaction{Position: position(2), End: 3}
		// send delivers a heartbeat and the transaction's first rows, or all three of them.
		send := func(p *process, rows uint64) {
			var out change.Buffer
			numbering, first := new(change.Numbering), p.seq
			numbering.Reset(tx, 2)
			encode := func(e change.Event) { must(t, p.encoder.Encode(&e, &out)) }
			encode(change.Event{Op: change.Heartbeat, Tx: &change.Transaction{Position: position(2), End: 2}})
			encode(change.Event{Op: change.Begin, Tx: tx, Numbering: numbering})
			for n := range rows {
				encode(change.Event{Op: change.Insert, Tx: tx, Numbering: numbering, Table: orders, After: row(int(n)+2, ""), Row: n, Seq: p.seq})
				p.seq += seqPerEvent
			}
			at := &change.Checkpoint{Server: "one", Position: position(3), FirstSeq: first, Seq: p.seq + 1}
			if rows == 3 {
				encode(change.Event{Op: change.Commit, Tx: tx, Numbering: numbering})
			} else {
				at.Position = tx.Position
				at.Partial = &change.Partial{Position: tx.Position, Tables: []change.TableRows{{TableName: orders.TableName, Rows: rows}}}
			}
			must(t, p.Send(t.Context(), &change.Batch{Records: out.Records, Checkpoint: at}))
		}
		p := r.start().upTo(1).sendDirectly()
		restore := r.saveFiles(p)
		send(p, 2)
		p.stop()
		restore()

		r.freeze()
		p = r.start()
		send(p, 3)
		r.thaw()
		p.flush()
		r.expectUpTo(4)
		var got []string
		for _, record := range slices.Concat(r.read("s.heartbeat"), r.read("s.transaction")) {
			got = append(got, string(record.Key)+" "+strings.TrimSuffix(string(record.Value), `"ts_ms":0}`))
		}
		const id = `"id":"file=binlog.000001,pos=2"`
		if want := []string{
			`{"serverName":"s"} {`,
			`{` + id + `} {"status":"BEGIN",` + id + `,"event_count":null,"data_collections":null,`,
			`{` + id + `} {"status":"END",` + id + `,"event_count":3,"data_collections":[{"data_collection":"shop.orders","event_count":3}],`,
		}; !slices.Equal(got, want) {
			t.Errorf("got\n%s", strings.Join(got, "\n"))
		}
	})
}

func TestTopicsAreCreatedAtTheStartOrOnceKafkaIsBack(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		r := newOutageRig(t)
		r.config.CreateTopicsAtStart, r.config.TransactionMetadata, r.config.Partitions = true, true, 2
		r.config.TopicGroups = []TopicGroup{{Include: []string{`s\.big\..*`}, Exclude: []string{`.*_log`}, Partitions: 5}}
		partitions := func(topic string) int {
			listed, err := r.admin().ListTopics(t.Context())
			must(t, err)
			return len(listed[topic].Partitions)
		}
		prepare := func(p *process, tables ...change.TableName) {
			must(t, p.Prepare(t.Context(), func() []change.TableName { return tables }))
		}
		p := r.start().send()
		prepare(p, orders.TableName, table("big", "a").TableName, table("big", "a_log").TableName)
		for topic, want := range map[string]int{ordersTopic: 2, "s.big.a": 5, "s.big.a_log": 2, "s.ddl": 1, "s.transaction": 1} {
			if got := partitions(topic); got != want {
				t.Errorf("%s has %d partitions, want %d", topic, got, want)
			}
		}
		p.stop()

		r.freeze()
		prepare(r.start(), table("shop", "new").TableName)
		r.thaw()
		eventually(t, "the topic", func() bool { return partitions("s.shop.new") == 2 })
	})
}

func TestAStatementThatIsTooLargeIsOmitted(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		r := newRig(t)
		r.config.IncludeQuery, r.config.OnOversize, r.config.MaxRecordSize = true, oversizeOmit, 2*sinks.KiB
		r.start().encode(&change.Event{Op: change.Insert, Table: orders, After: row(1, "stays"), Query: make([]byte, 4096)}).sendDirectly()
		value := string(r.read(ordersTopic)[0].Value)
		if !strings.Contains(value, `"stays"`) || !strings.HasSuffix(value, `"query":null},"omitted":["__query"]}`) {
			t.Errorf("got %.300s", value)
		}
	})
}
