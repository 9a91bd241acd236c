package migrate

import (
	"cmp"
	"strings"
)

// outbox translates the options of an EventRouter, which begin with prefix.
func (t *translation) outbox(prefix string, key, value converter) {
	t.sink.set("outbox.tables", []string{"*.*"}, printable(prefix+"type"))
	// ${routedByValue} is EventRouter's own placeholder, not a config provider's reference.
	topicKey := prefix + "route.topic.replacement"
	t.values[topicKey] = strings.ReplaceAll(t.values[topicKey], "${routedByValue}", "{route}")
	for _, option := range [][2]string{
		{"route.topic.replacement", "topic"}, {"route.by.field", "route_column"}, {"table.field.event.key", "key_column"},
		{"table.field.event.payload", "payload_column"}, {"table.field.event.timestamp", "timestamp_column"},
	} {
		if text, from := t.get(prefix + option[0]); text != "" {
			t.sink.set("outbox."+option[1], text, printable(from))
		}
	}
	t.lacks(prefix+"route.topic.regex", "the whole value goes into the topic's name, which topic_rewrites can then change", "(?<routedbyvalue>.*)")
	t.outboxPlacements(prefix, value)
	t.sink.set("outbox.key_encoding", t.outboxEncoding(key), key.key)
	t.outboxPayload(prefix, value)
	t.sink.set("outbox.tombstone_on_empty", t.flag(prefix+"route.tombstone.on.empty.payload", false), "")
	t.lacks(prefix+"table.op.invalid.behavior", "an update of the outbox does not stop the stream", "warn", "error")
	t.lacks(prefix+"table.field.additional.missing", "a missing column stops the stream", "error")
	// EventRouter does not read the first, and the second affects only schemas.
	t.drop(prefix+"table.field.event.type", prefix+"table.field.event.schema.version")
}

func (t *translation) outboxPlacements(prefix string, value converter) {
	id, _ := t.get(prefix + "table.field.event.id")
	headers, envelope := []string{cmp.Or(id, "id") + ":id"}, []string(nil)
	placements, from := t.get(prefix + "table.fields.additional.placement")
	for _, placement := range splitList(placements) {
		column, rest, _ := strings.Cut(placement, ":")
		place, name, renamed := strings.Cut(rest, ":")
		if renamed {
			column += ":" + name
		}
		switch strings.ToLower(strings.TrimSpace(place)) {
		case "header":
			headers = append(headers, column)
		case "envelope":
			envelope = append(envelope, column)
		default:
			t.differ(from, "columns go to a header or the envelope, and the key decides the partition")
		}
	}
	if len(envelope) > 0 && value.class != "JsonConverter" {
		t.differ(from, "Millrace writes an envelope only as JsonConverter does")
	}
	t.sink.set("outbox.headers", headers, "")
	setList(t.sink, "outbox.envelope", envelope, printable(from))
}

func (t *translation) outboxPayload(prefix string, value converter) {
	encoding, from := t.outboxEncoding(value), value.key
	if expand := prefix + "table.expand.json.payload"; t.flag(expand, false) {
		if encoding != "json" {
			t.differ(expand, "Millrace writes an expanded payload only as JsonConverter does without schemas")
		}
		encoding, from = "expanded", printable(expand)
		t.warn("An expanded payload keeps its null members and empty arrays, and its numbers as they are stored.")
	}
	t.drop(prefix+"table.json.payload.null.behavior", prefix+"table.json.payload.empty.array.behavior")
	t.sink.set("outbox.payload_encoding", encoding, from)
}

func (t *translation) outboxEncoding(c converter) string {
	switch {
	case c.class == "JsonConverter" && !c.schemas:
		return "json"
	case c.class != "StringConverter" && c.class != "ByteArrayConverter" && c.class != "BinaryDataConverter":
		t.differ(c.key, "outbox events are plain text, bytes or JSON with no schema")
	}
	return "plain"
}
