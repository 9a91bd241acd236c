package migrate

import (
	"cmp"
	"net/url"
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
				t.differ(ignored, "whether Connect applies it without "+key+" depends on the release: "+
					"set the converter too")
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
	t.drop(key+".schemas.cache.size", key+".max.schemas.per.subject")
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
	case value.class == "AvroConverter" && (key.class == value.class || key.class == "JsonConverter" || t.fields.bareKey != ""):
		t.sink.set("format", "avro", value.key)
		t.registry(key, value)
		if key.class == "JsonConverter" && t.fields.bareKey == "" {
			t.sink.set("key_format", "json", key.key)
			t.sink.set("debezium.key_schema", key.schemas, key.key+".schemas.enable")
		}
	default:
		t.sink.set("format", "debezium-json", value.key)
		t.sink.set("debezium.key_schema", key.schemas, key.key+".schemas.enable")
		t.sink.set("debezium.value_schema", value.schemas, value.key+".schemas.enable")
		for _, c := range []converter{key, value} {
			if c.class != "JsonConverter" && (c != key || t.fields.bareKey == "") {
				t.differ(c.key, "Millrace writes values as JsonConverter or AvroConverter does; "+
					"keys use the same converter, or JSON, or are bare after ExtractField$Key")
			}
		}
	}
	if class, key := t.get("header.converter", workerPrefix+"header.converter"); class != "" && simpleName(class) != "SimpleHeaderConverter" {
		t.differ(key, "Millrace writes headers only as SimpleHeaderConverter does")
	}
	if delimiter, _ := t.get("topic.delimiter"); cmp.Or(delimiter, ".") != "." && (key.schemas || value.schemas) {
		t.differ("topic.delimiter", "topic names use it, but schema names keep their dots")
	}

	if !t.used["tombstones.on.delete"] { // a filter may have overridden it
		t.carryFlag("tombstones.on.delete", "debezium.tombstones_on_delete")
	}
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
			t.differ(name+".type", "Millrace cannot run Java classes")
		}
	}
	t.lacks("include.schema.comments", "comments are null", "false")
	t.lacks("enable.time.adjuster", "years are as the server stores them", "true")
	t.lacks("schema.name.adjustment.mode", "names are adjusted only for Avro", "none", avroOnly(value))
	if mode, key := t.get("field.name.adjustment.mode"); strings.EqualFold(mode, "avro_unicode") && avroOnly(value) == "avro" {
		t.sink.set("avro.field_names", "avro_unicode", key)
	} else {
		t.lacks("field.name.adjustment.mode", "names are adjusted only for Avro", "none", avroOnly(value))
	}
	t.lacks("topic.naming.strategy", "Millrace cannot run Java classes", "io.debezium.schema.defaulttopicnamingstrategy")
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
	if other, otherKey := t.text(key.key + ".schema.registry.url"); other != "" && t.values[otherKey] != t.values[from] {
		t.differ(otherKey, "keys and values share one registry")
	}
	if key.class == "AvroConverter" {
		t.warn("A key's bytes include its schema id. Start with avro.auto_register: false, " +
			"which stops the stream if an id would change.")
	}
	t.text(option("basic.auth.credentials.source")...)
	login, _ := t.text(append(option("basic.auth.user.info"), option("schema.registry.basic.auth.user.info")...)...)
	user, _, hasPassword := strings.Cut(login, ":")
	if strings.Contains(addresses, "@") {
		if address, err := url.Parse(addresses); err == nil {
			_, hasPassword = address.User.Password()
			user = address.User.Username()
		}
		login, addresses = "in the URL", ""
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
	for _, names := range [][2]string{{"bearer.auth.logical.cluster", "avro.logical_cluster"}, {"bearer.auth.identity.pool.id", "avro.identity_pool_id"}} {
		if id, from := t.text(option(names[0])...); id != "" {
			t.sink.set(names[1], id, from)
		}
	}
	if register, from := t.get(option("auto.register.schemas")...); strings.EqualFold(register, "false") {
		t.sink.set("avro.auto_register", false, from)
	}
}
