package migrate

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const registryVariable = "SCHEMA_REGISTRY_URL"

// converter is how Connect serializes keys or values.
type converter struct {
	key     string // of its class, and the prefix of its options
	class   string // without its package
	schemas bool
}

// converter follows Connect: a connector's options count only if it also names the class.
func (t *translation) converter(key string) converter {
	if t.values[key] == "" {
		for _, ignored := range t.unused() {
			if strings.HasPrefix(ignored, key+".") {
				t.differ(ignored, "whether Connect heeds it without "+key+" depends on the release: name the converter too")
			}
		}
		key = workerPrefix + key
	}
	class, _ := t.get(key)
	if class == "" {
		t.differ(strings.TrimPrefix(key, workerPrefix), "the connector leaves it to the worker: give the worker's properties with --worker")
		return converter{key, "JsonConverter", true}
	}
	c := converter{key: key, class: simpleName(class)}
	if c.class == "AvroConverter" && !strings.HasPrefix(class, "io.confluent.") {
		t.differ(key, "Millrace writes Avro only as Confluent's converter does")
	}
	c.schemas = t.flag(key+".schemas.enable", true) || c.class == "AvroConverter"
	t.lacks(key+".decimal.format", "decimals are base64, unless decimal.handling.mode says otherwise", "base64")
	t.lacks(key+".replace.null.with.default", "Millrace keeps NULL", "false")
	return c
}

func simpleName(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }

func (t *translation) debeziumFormat() {
	key, value := t.converter("key.converter"), t.converter("value.converter")
	switch outbox := t.transforms(key, value); {
	case outbox:
		t.sink.set("format", "debezium-json", "")
	case key.class == "AvroConverter" && value.class == key.class:
		t.sink.set("format", "avro", value.key)
		t.registry(key, value)
	default:
		t.sink.set("format", "debezium-json", value.key)
		t.sink.set("debezium.key_schema", key.schemas, key.key+".schemas.enable")
		t.sink.set("debezium.value_schema", value.schemas, value.key+".schemas.enable")
		for _, c := range []converter{key, value} {
			if c.class != "JsonConverter" {
				t.differ(c.key, "Millrace writes keys and values both as JsonConverter does, or both as AvroConverter does")
			}
		}
	}
	for _, key := range []string{"header.converter", workerPrefix + "header.converter"} {
		t.lacks(key, "headers are as SimpleHeaderConverter writes them", "org.apache.kafka.connect.storage.simpleheaderconverter")
	}

	t.carryFlag("tombstones.on.delete", "debezium.tombstones_on_delete")
	t.carryFlag("extended.headers.enabled", "debezium.context_headers")
	t.carryChoice("decimal.handling.mode", "debezium.decimal_mode", "precise", "string", "double")
	t.carryChoice("bigint.unsigned.handling.mode", "debezium.bigint_unsigned_mode", "long", "precise")
	t.carryChoice("time.precision.mode", "debezium.time_mode", "adaptive_time_microseconds", "connect")
	t.carryChoice("binary.handling.mode", "debezium.binary_mode", "bytes", "base64", "base64-url-safe", "hex")
	names, _ := t.get("converters")
	for _, name := range splitList(names) {
		if class, key := t.get(name + ".type"); simpleName(class) == "TinyIntOneToBooleanConverter" {
			t.sink.set("debezium.tinyint1_as_boolean", true, printable(key))
		} else {
			t.differ(name+".type", "Millrace runs no Java classes")
		}
	}
	t.lacks("provide.transaction.metadata", "there are no transaction messages, and transaction is null", "false")
	t.lacks("include.query", "source.query is null", "false")
	t.lacks("skip.messages.without.change", "every update is sent", "false")
	t.lacks("include.schema.comments", "comments are null", "false")
	t.lacks("enable.time.adjuster", "years are as the server stores them", "true")
	t.lacks("schema.name.adjustment.mode", "names are adjusted only for Avro", "none", avroOnly(value))
	t.lacks("field.name.adjustment.mode", "names are adjusted only for Avro", "none", avroOnly(value))
	t.lacks("topic.naming.strategy", "Millrace runs no Java classes", "io.debezium.schema.defaulttopicnamingstrategy")
	if t.number("heartbeat.interval.ms", 0) > 0 {
		t.warn("There are no heartbeat messages. The checkpoint moves without them, and lag is in the metrics.")
	}
	for _, key := range t.unused() {
		if strings.HasPrefix(key, "snapshot.select.statement.overrides") || key == "snapshot.include.collection.list" {
			t.warn("A snapshot copies all rows of all captured tables. `millrace snapshot TABLE --where` copies some.")
		}
	}
}

func avroOnly(c converter) string {
	if c.class == "AvroConverter" {
		return "avro"
	}
	return "none"
}

func (t *translation) registry(key, value converter) {
	option := func(name string) []string { return []string{value.key + "." + name, key.key + "." + name} }
	addresses, from := t.text(option("schema.registry.url")...)
	t.text(option("basic.auth.credentials.source")...)
	login, _ := t.text(append(option("basic.auth.user.info"), option("schema.registry.basic.auth.user.info")...)...)
	user, _, hasPassword := strings.Cut(login, ":")
	if strings.Contains(addresses, "@") {
		if address, err := url.Parse(addresses); err == nil {
			login, user, hasPassword = "in the URL", address.User.Username(), true
		}
		addresses = ""
	}
	if addresses == "" || strings.Contains(addresses, variableStart) {
		addresses = t.variable(registryVariable, "the schema registry's address, with no user or password")
	}
	t.sink.set("avro.registry_url", addresses, from)
	if login != "" {
		if !hasPassword {
			user = t.variable("SCHEMA_REGISTRY_USER", "the user that logs in to the schema registry")
		}
		t.sink.set("avro.username", user, "")
		t.sink.set("avro.password", t.variable("SCHEMA_REGISTRY_PASSWORD", "the password for the schema registry"), "")
	}
	if register, from := t.get(option("auto.register.schemas")...); strings.EqualFold(register, "false") {
		t.sink.set("avro.auto_register", false, from)
	}
}

// transforms reports whether one of them is the outbox's.
func (t *translation) transforms(key, value converter) (outbox bool) {
	names, _ := t.get("transforms")
	var rewrites []section
	var prefixes []string
	for _, name := range splitList(names) {
		prefix := "transforms." + name + "."
		prefixes = append(prefixes, prefix)
		t.lacks(prefix+"predicate", "the transform would apply to every message")
		switch class, _ := t.get(prefix + "type"); simpleName(class) {
		case "ExtractNewRecordState", "UnwrapFromEnvelope":
			t.flatten(prefix)
		case "RegexRouter":
			rewrites = append(rewrites, t.rewrite(prefix+"regex", prefix+"replacement"))
		case "ByLogicalTableRouter", "ToLogicalTopicRouter":
			rewrites = append(rewrites, t.rewrite(prefix+"topic.regex", prefix+"topic.replacement"))
			if t.flag(prefix+"key.enforce.uniqueness", true) || key.schemas || value.schemas {
				t.differ(prefix+"type", "topics are renamed, but schemas are not, and keys get no __dbz__physicalTableIdentifier")
			}
		case "EventRouter":
			outbox = true
			t.outbox(prefix, key, value)
		default:
			t.differ(prefix+"type", "Millrace has no such transform")
		}
	}
	setList(t.sink, "topic_rewrites", rewrites, "transforms")
	for _, key := range t.unused() { // of transforms that are not in the chain
		inChain := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		if strings.HasPrefix(key, "transforms.") && !inChain {
			t.used[key], t.dropped = true, append(t.dropped, printable(key))
		}
	}
	return outbox
}

var javaGroup = regexp.MustCompile(`\$(\d)`)

func (t *translation) rewrite(fromKey, toKey string) section {
	from, _ := t.get(fromKey)
	to, _ := t.get(toKey)
	t.compile(fromKey, from)
	rewrite := newSection()
	rewrite.set("from", from, "")
	rewrite.set("to", javaGroup.ReplaceAllString(to, "{$1}"), "")
	return rewrite
}

// oldDeleteModes maps delete.handling.mode and drop.tombstones, which Debezium had up to 3.1.
var oldDeleteModes = map[string]string{
	"drop true": "drop", "drop false": "delete-to-tombstone", "none true": "delete-to-tombstone", "none false": "delete-to-tombstone",
	"rewrite true": "rewrite", "rewrite false": "rewrite-with-tombstone",
}

func (t *translation) flatten(prefix string) {
	t.sink.set("debezium.flatten", true, printable(prefix+"type"))
	modeKey, oldModeKey, dropKey := prefix+"delete.tombstone.handling.mode", prefix+"delete.handling.mode", prefix+"drop.tombstones"
	switch old := oldDeleteModes[t.word(oldModeKey, "drop")+" "+t.word(dropKey, "true")]; {
	case t.values[modeKey] != "":
		t.sink.set("debezium.flatten_deletes", t.word(modeKey, ""), printable(modeKey))
	case t.values[oldModeKey]+t.values[dropKey] != "":
		t.sink.set("debezium.flatten_deletes", old, "delete.handling.mode, drop.tombstones")
	default:
		t.warn("Deletions are sent as Debezium does from 3.2. Before that it dropped them, as debezium.flatten_deletes: drop does.")
	}
	for _, what := range []string{"fields", "headers"} {
		list, key := t.get(prefix + "add." + what)
		setList(t.sink, "debezium.add_"+what, splitList(list), printable(key))
		if _, set := t.values[prefix+"add."+what+".prefix"]; set { // even if it is empty
			text, _ := t.get(prefix + "add." + what + ".prefix")
			t.sink.set("debezium.add_"+what+"_prefix", text, "")
		}
	}
	t.lacks(prefix+"replace.null.with.default", "Millrace keeps NULL", "false")
}

func (t *translation) outbox(prefix string, key, value converter) {
	t.sink.set("outbox.tables", []string{"*.*"}, printable(prefix+"type"))
	// Its one reference is EventRouter's own, and no provider's.
	topicKey := prefix + "route.topic.replacement"
	t.values[topicKey] = strings.ReplaceAll(t.values[topicKey], "${routedByValue}", "{route}")
	for _, option := range [][2]string{
		{"route.topic.replacement", "topic"}, {"route.by.field", "route_column"},
		{"table.field.event.key", "key_column"}, {"table.field.event.payload", "payload_column"},
	} {
		if text, from := t.get(prefix + option[0]); text != "" {
			t.sink.set("outbox."+option[1], text, printable(from))
		}
	}
	id, _ := t.get(prefix + "table.field.event.id")
	headers := []string{cmp.Or(id, "id") + ":id"}
	placements, from := t.get(prefix + "table.fields.additional.placement")
	for _, placement := range splitList(placements) {
		if parts := strings.Split(placement, ":"); len(parts) > 1 && strings.EqualFold(parts[1], "header") {
			headers = append(headers, strings.Join(slices.Delete(parts, 1, 2), ":"))
		} else {
			t.differ(from, "further columns can only become headers")
		}
	}
	t.sink.set("outbox.headers", headers, "")
	t.sink.set("outbox.key_encoding", t.outboxEncoding(key), key.key)
	t.sink.set("outbox.payload_encoding", t.outboxEncoding(value), value.key)
	if t.flag(prefix+"table.expand.json.payload", false) {
		t.sink.set("outbox.payload_encoding", "plain", "table.expand.json.payload")
		t.warn("An outbox payload is sent as it is stored: its null members and its spaces stay.")
	}
	t.sink.set("outbox.tombstone_on_empty", t.flag(prefix+"route.tombstone.on.empty.payload", false), "")
	t.lacks(prefix+"table.op.invalid.behavior", "an update of the outbox does not stop the stream", "warn", "error")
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
