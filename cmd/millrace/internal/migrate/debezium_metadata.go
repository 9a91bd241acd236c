package migrate

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// debeziumMetadata carries over transaction messages and heartbeats.
func (t *translation) debeziumMetadata(prefix, delimiter string) {
	if t.flag("provide.transaction.metadata", false) {
		name, key := t.topicName("topic.transaction", "transaction.topic")
		if key != "transaction.topic" { // in Debezium 1, transaction.topic is the whole name
			name = prefix + delimiter + cmp.Or(name, "transaction")
		}
		t.sink.set("transaction_metadata", true, "provide.transaction.metadata")
		t.sink.set("transaction_topic", name, key)
		t.warn("Unlike Debezium, Millrace sends no BEGIN and END for a transaction that has no captured row.")
	}
	if millis := t.number("heartbeat.interval.ms", 0); millis > 0 {
		name, key := t.topicName("topic.heartbeat.name")
		if name == "" {
			name, key = t.topicName("topic.heartbeat.prefix", "heartbeat.topics.prefix")
			name = cmp.Or(name, "__debezium-heartbeat") + delimiter + prefix
		}
		const least, most = 10, 1 << 31
		t.sink.set("heartbeat.every", (time.Duration(min(max(millis, least), most)) * time.Millisecond).String(), "heartbeat.interval.ms")
		t.sink.set("heartbeat.topic", name, key)
	}
	if t.values["heartbeat.action.query"] != "" {
		t.warn("heartbeat.action.query is not run, because Millrace writes nothing to the source. " +
			"The checkpoint advances without it.")
	}
}

// topicName is get for part of a topic's name.
func (t *translation) topicName(keys ...string) (name, key string) {
	name, key = t.get(keys...)
	if strings.ContainsAny(name, "{}") {
		t.refuse(key, "it is not a valid topic name")
	}
	return name, key
}

// includeQuery must run after the column rules and row filters are translated. It reports whether
// the statement text is sent.
func (t *translation) includeQuery(key string) bool {
	switch {
	case !t.flag(key, false):
		return false
	case slices.ContainsFunc([]string{"include_columns", "exclude_columns", "mask_columns", "filters"}, t.source.has):
		t.differ(key, "a statement's text shows values that are masked, excluded or filtered out: to send it anyway, "+
			"set the sink's include_query and allow_unmasked_query to true")
		return false
	}
	t.sink.set("include_query", true, key)
	return true
}

// debeziumChannels warns about Debezium's signal and notification channels, which Millrace lacks.
func (t *translation) debeziumChannels() {
	for _, key := range t.unused() {
		switch {
		case strings.HasPrefix(key, "signal."):
			t.warn("Millrace does not read signals. `millrace snapshot` starts and cancels snapshots, " +
				"so update whatever sends the signals.")
		case strings.HasPrefix(key, "notification."):
			t.warn("Millrace does not send notifications. `millrace status` and the metrics show snapshot progress, " +
				"so update whatever waits for the notifications.")
		}
	}
}
