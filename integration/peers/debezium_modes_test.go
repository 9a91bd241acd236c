package peers_test

import (
	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// A debeziumMode is one way to configure Debezium, and Millrace's equivalent. Its name is the topic
// prefix of both.
type debeziumMode struct {
	name string
	// allCases reads the SQL cases as well as modes.sql.
	allCases bool
	theirs   peers.Properties
	ours     harness.Keys
}

const flattener = "io.debezium.transforms.ExtractNewRecordState"

var debeziumModes = []debeziumMode{
	{name: "plain", allCases: true, ours: harness.Keys{}},
	{
		name: "schemas", allCases: true,
		theirs: peers.Properties{"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true"},
		ours:   harness.Keys{"key_schema": true, "value_schema": true},
	},
	{
		name: "connect",
		theirs: peers.Properties{
			"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true",
			"decimal.handling.mode": "string", "bigint.unsigned.handling.mode": "precise", "time.precision.mode": "connect",
			"binary.handling.mode": "hex", "tombstones.on.delete": "false", "skipped.operations": "none",
			"converters": "flags", "flags.type": "io.debezium.connector.binlog.converters.TinyIntOneToBooleanConverter",
		},
		ours: harness.Keys{
			"key_schema": true, "value_schema": true, "decimal_mode": "string", "bigint_unsigned_mode": "precise", "time_mode": "connect",
			"binary_mode": "hex", "tombstones_on_delete": false, "truncates": true, "tinyint1_as_boolean": true,
		},
	},
	{
		name: "flat",
		theirs: peers.Properties{
			"decimal.handling.mode": "double", "binary.handling.mode": "base64-url-safe", "extended.headers.enabled": "false",
			"skipped.operations": "none", "transforms.flat.type": flattener,
		},
		ours: harness.Keys{"decimal_mode": "double", "binary_mode": "base64-url-safe", "context_headers": false, "truncates": true, "flatten": true},
	},
	{
		name: "rewrite",
		theirs: peers.Properties{
			"value.converter.schemas.enable": "true", "binary.handling.mode": "base64",
			"transforms.flat.type": flattener, "transforms.flat.delete.tombstone.handling.mode": "rewrite-with-tombstone",
			"transforms.flat.add.fields":  "op,table:origin,source.ts_ms,ts_ms,snapshot,source.row,transaction.id",
			"transforms.flat.add.headers": "op,db,source.pos:at,query",
		},
		ours: harness.Keys{
			"value_schema": true, "binary_mode": "base64", "flatten": true, "flatten_deletes": "rewrite-with-tombstone",
			"add_fields":  []string{"op", "table:origin", "source.ts_ms", "ts_ms", "snapshot", "source.row", "transaction.id"},
			"add_headers": []string{"op", "db", "source.pos:at", "query"},
		},
	},
	{
		name: "rewrite_only",
		theirs: peers.Properties{
			"transforms.flat.type": flattener, "transforms.flat.delete.tombstone.handling.mode": "rewrite",
			"transforms.flat.add.fields": "op", "transforms.flat.add.fields.prefix": "",
		},
		ours: harness.Keys{"flatten": true, "flatten_deletes": "rewrite", "add_fields": []string{"op"}, "add_fields_prefix": ""},
	},
	{
		name:   "drop",
		theirs: peers.Properties{"transforms.flat.type": flattener, "transforms.flat.delete.tombstone.handling.mode": "drop"},
		ours:   harness.Keys{"flatten": true, "flatten_deletes": "drop"},
	},
	{
		name: "to_tombstone",
		theirs: peers.Properties{
			"value.converter.schemas.enable": "true", "transforms.flat.type": flattener,
			"transforms.flat.delete.tombstone.handling.mode": "delete-to-tombstone", "transforms.flat.add.headers": "op,table",
		},
		ours: harness.Keys{"value_schema": true, "flatten": true, "flatten_deletes": "delete-to-tombstone", "add_headers": []string{"op", "table"}},
	},
	{
		name:   "tombstone",
		theirs: peers.Properties{"value.converter.schemas.enable": "true", "transforms.flat.type": flattener},
		ours:   harness.Keys{"value_schema": true, "flatten": true},
	},
}
