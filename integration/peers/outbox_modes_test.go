package peers_test

import (
	"maps"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/integration/peers"
)

// An outboxMode is one way to configure EventRouter. Millrace has it from `import debezium`.
type outboxMode struct {
	name, tables string
	// router lacks the transform's prefix.
	router, connector peers.Properties
}

const (
	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
)

var outboxModes = []outboxMode{
	{name: "defaults", tables: "usual|texts"},
	{
		name: "strings", tables: "usual|texts",
		router:    peers.Properties{"route.topic.replacement": "${routedByValue}.events", "route.tombstone.on.empty.payload": "true"},
		connector: peers.Properties{"key.converter": stringConverter, "value.converter": stringConverter},
	},
	{name: "expanded", tables: "usual|texts", router: peers.Properties{"table.expand.json.payload": "true"}},
	{
		name: "wrapped", tables: "usual",
		router: peers.Properties{
			"table.expand.json.payload": "true", "table.field.event.timestamp": "created", "table.field.event.type": "type",
			"table.json.payload.null.behavior":  "optional_bytes",
			"table.fields.additional.placement": "type:header:eventType,type:envelope:eventType,aggregateid:envelope",
		},
	},
	{
		name: "bytes", tables: "typed",
		router:    typedOutbox("customer", "header", "table.field.event.timestamp", "at"),
		connector: peers.Properties{"key.converter": stringConverter, "value.converter": "io.debezium.converters.BinaryDataConverter"},
	},
	{name: "members", tables: "typed", router: typedOutbox("uid", "envelope", "route.tombstone.on.empty.payload", "true")},
	{
		name: "modes", tables: "typed",
		router: typedOutbox("uid", "header", "route.topic.replacement", "all.${routedByValue}"),
		connector: peers.Properties{
			"key.converter": stringConverter, "binary.handling.mode": "hex", "decimal.handling.mode": "string",
			"bigint.unsigned.handling.mode": "precise", "time.precision.mode": "connect", "extended.headers.enabled": "false",
		},
	},
}

// typedOutbox routes the table "typed", gives its other columns a placement, and sets one more option.
func typedOutbox(key, placement, option, value string) peers.Properties {
	columns := strings.Fields("customer at money day span moment ratio part flag bits tags doc born tiny preset")
	return peers.Properties{
		"table.field.event.id": "uid", "route.by.field": "kind", "table.field.event.key": key, "table.field.event.payload": "body",
		"table.fields.additional.placement": strings.Join(columns, ":"+placement+",") + ":" + placement, option: value,
	}
}

func (m outboxMode) properties() peers.Properties {
	properties := peers.Properties{
		"topic.prefix": m.name, "table.include.list": `outbox\.(` + m.tables + ")", "include.schema.changes": "false",
		"key.converter": jsonConverter, "key.converter.schemas.enable": "false",
		"value.converter": jsonConverter, "value.converter.schemas.enable": "false",
		"topic.creation.default.partitions": strconv.Itoa(debeziumPartitions), "topic.creation.default.replication.factor": "1",
		"transforms": "outbox", "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
	}
	for option, value := range m.router {
		properties["transforms.outbox."+option] = value
	}
	maps.Copy(properties, m.connector)
	return properties
}
