package kafka

import (
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

var outboxTable = &change.Table{
	TableName: change.TableName{Database: "shop", Name: "outbox"},
	Columns: []change.Column{
		{Name: "id", Type: change.Binary}, {Name: "AggregateType", Type: change.VarChar},
		{Name: "aggregateid", Type: change.BigInt}, {Name: "payload", Type: change.JSON},
	},
	Key: []int{0}, KeyIsPrimary: true,
}

func outboxEvent(route, payload string) change.Event {
	text := func(s string) change.Value { return change.Value{State: change.Present, Data: []byte(s)} }
	return change.Event{
		Op: change.Insert, Table: outboxTable,
		After: []change.Value{text("\x00\x01\x02"), text(route), {State: change.Present, Num: 7}, text(payload)},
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

func TestOutboxEventsSurviveTheFallback(t *testing.T) {
	r := newOutageRig(t)
	r.config.Partitions = 5
	withOutbox(func(o *OutboxConfig) { o.Headers = append(o.Headers, "aggregatetype : kind") })(r.config)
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
		int(got[0].Partition) != kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(got[0], 5) {
		t.Errorf("got %+v", got)
	}
}
