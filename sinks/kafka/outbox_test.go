package kafka

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

var outboxTable = &change.Table{
	TableName: change.TableName{Database: "shop", Name: "outbox"},
	Columns: []change.Column{
		{Name: "id", Type: change.Binary}, {Name: "AggregateType", Type: change.VarChar},
		{Name: "aggregateid", Type: change.BigInt}, {Name: "payload", Type: change.JSON},
		{Name: "created", Type: change.DateTime},
	},
	Key: []int{0}, KeyIsPrimary: true,
}

func outboxEvent(route, payload string) change.Event {
	text := func(s string) change.Value { return change.Value{State: change.Present, Data: []byte(s)} }
	return change.Event{
		Op: change.Insert, Table: outboxTable,
		After: []change.Value{text("\x00\x01\x02"), text(route), {State: change.Present, Num: 7}, text(payload), text("2024-03-05 10:20:30.123999")},
	}
}

func withOutbox(edit func(*OutboxConfig)) func(*Config) {
	return func(c *Config) {
		c.Outbox.Tables = patterns("*.outbox")
		edit(&c.Outbox)
	}
}

func TestOutboxPayloads(t *testing.T) {
	wrapped := func(o *OutboxConfig) { o.Envelope = []string{"aggregatetype : type", "aggregateid"} }
	for _, c := range []struct {
		edit    func(*OutboxConfig)
		payload string
		want    []byte
	}{
		{func(*OutboxConfig) {}, `{"a": 1}`, []byte(`{"a": 1}`)},
		{func(o *OutboxConfig) { o.KeyColumn = "" }, "", []byte{}},
		{func(o *OutboxConfig) { o.TombstoneOnEmpty = true }, " ", nil},
		{func(o *OutboxConfig) { o.PayloadEncoding = "json" }, `{"a": 1}`, []byte(`"{\"a\": 1}"`)},
		{func(o *OutboxConfig) { o.PayloadEncoding = "expanded" }, `{"a": 1}`, []byte(`{"a":1}`)},
		{func(o *OutboxConfig) { o.PayloadEncoding = "expanded" }, `{"a": 1},`, []byte(`"{\"a\": 1},"`)},
		{func(o *OutboxConfig) { o.PayloadColumn, o.TombstoneOnEmpty = "id", true }, "", []byte{0, 1, 2}},
		{wrapped, `{"a": 1}`, []byte(`{"payload":{"a": 1},"type":"order","aggregateid":7}`)},
		{wrapped, `1,"type":2`, []byte(`{"payload":"1,\"type\":2","type":"order","aggregateid":7}`)},
		{func(o *OutboxConfig) { wrapped(o); o.PayloadEncoding = "json" }, `{}`, []byte(`{"payload":"{}","type":"order","aggregateid":7}`)},
		{func(o *OutboxConfig) { wrapped(o); o.TombstoneOnEmpty = true }, " ", nil},
	} {
		if got := encodeWith(t, withOutbox(c.edit), outboxEvent("order", c.payload))[0].Value; !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %#v, want %#v", got, c.want)
		}
	}
}

func TestOutboxValuesReachNoReservedTopic(t *testing.T) {
	bare := withOutbox(func(o *OutboxConfig) { o.Topic = "{route}" })
	for _, value := range []string{
		stateTopic, ".millrace_s_kafka", "_millrace.other.kafka", "__consumer_offsets", "s.ddl", "s_ddl", "", ".", "..", "a b\xff", strings.Repeat("x", 300),
	} {
		if got := encodeWith(t, bare, outboxEvent(value, ""))[0].Route.Topic; got == value || routing.CheckName(got) != nil {
			t.Errorf("%q leads to %q", value, got)
		}
	}
}

func TestOutboxNamesAMissingColumn(t *testing.T) {
	_, err := tryEncode(encoderFor(t, withOutbox(func(o *OutboxConfig) { o.Headers = []string{"type:eventType"} })), outboxEvent("order", ""))
	expectError(t, err, "shop.outbox", `"type"`, "outbox.headers")
}

// created is the time of every outboxEvent.
var created = time.Date(2024, 3, 5, 10, 20, 30, 123e6, time.UTC)

func TestOutboxTimestamps(t *testing.T) {
	dated := withOutbox(func(o *OutboxConfig) { o.TimestampColumn = " Created " })
	for text, want := range map[string]int64{
		"2024-03-05 10:20:30.123999": created.UnixMilli(), "1970-01-01 00:00:01": 1000,
		"": 0, "0000-00-00 00:00:00": 0, "2021-02-31 00:00:00": 0, "1969-12-31 23:59:59": 0, "9999-12-31 23:59:59": 0,
	} {
		event := outboxEvent("order", "")
		event.After[4].Data = []byte(text)
		if text == "" {
			event.After[4].State = change.Null
		}
		if got := encodeWith(t, dated, event)[0].Timestamp; got != want {
			t.Errorf("%q gives %d, want %d", text, got, want)
		}
	}
	_, err := tryEncode(encoderFor(t, withOutbox(func(o *OutboxConfig) { o.TimestampColumn = "aggregateid" })), outboxEvent("order", ""))
	expectError(t, err, "shop.outbox", "aggregateid", "outbox.timestamp_column")
}

func TestOutboxEventsAllocateNothing(t *testing.T) {
	event := outboxEvent("order", `{"a": 1}`)
	event.Tx = &change.Transaction{Position: position(1)}
	for _, format := range []string{"json", "debezium-json"} {
		encoder := encoderFor(t, func(c *Config) {
			c.Format, c.Outbox.Tables, c.Outbox.TimestampColumn = format, patterns("*.outbox"), "created"
			c.Outbox.PayloadEncoding, c.Outbox.Envelope = "expanded", []string{"created", "id"}
		})
		var out change.Buffer
		if allocations := testing.AllocsPerRun(1000, func() { out.Reset(); must(t, encoder.Encode(&event, &out)) }); allocations > 0 {
			t.Errorf("%s: an event took %v allocations", format, allocations)
		}
	}
}

func TestOutboxEventsSurviveTheFallback(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		r.config.Partitions = 5
		withOutbox(func(o *OutboxConfig) {
			o.Headers, o.TimestampColumn = append(o.Headers, "aggregatetype : kind"), "created"
		})(r.config)
		p := r.start().send()
		r.freeze()
		event := outboxEvent("order.paid", `{"a": 1}`)
		p.encode(&event)
		p.encode(&change.Event{Op: change.Update, Table: outboxTable, Before: event.After, After: event.After})
		p.encode(&change.Event{Op: change.Delete, Table: outboxTable, Before: event.After})
		if p.send().FallbackSize() == 0 {
			t.Fatal("the fallback was not used")
		}
		r.thaw()
		p.flush()

		got := r.read("outbox.event.order.paid")
		headers := []kgo.RecordHeader{{Key: "id", Value: []byte("AAEC")}, {Key: "kind", Value: []byte("order.paid")}}
		if len(got) != 1 || string(got[0].Key) != "7" || string(got[0].Value) != `{"a": 1}` || !reflect.DeepEqual(got[0].Headers, headers) ||
			!got[0].Timestamp.Equal(created) || int(got[0].Partition) != kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(got[0], 5) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestOutboxEventsAreReplayedAsTheyWereMissed(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		dated := withOutbox(func(o *OutboxConfig) { o.TimestampColumn = "created" })
		dated(r.config)
		undated := outboxEvent("order", "2")
		undated.After[4] = change.Value{State: change.Null}
		replayer, err := r.config.NewReplayer(r.env)
		must(t, err)
		defer replayer.Close()
		must(t, replayer.Send(t.Context(), encodeWith(t, dated, outboxEvent("order", "1"))))
		must(t, replayer.Send(t.Context(), encodeWith(t, dated, undated)))
		if got := r.read("outbox.event.order"); len(got) != 2 || !got[0].Timestamp.Equal(created) || !got[1].Timestamp.After(created) {
			t.Errorf("got %+v", got)
		}
	})
}
