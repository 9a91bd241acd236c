package sinks

import (
	"math"
	"slices"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
	"github.com/millrace-cdc/millrace/sinks/internal/format/debezium"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// ExtrasOf returns what a sink's encoders need besides rows and DDL. A Config requests
// them with an Extras method, which it inherits if it embeds an Encoding.
//
// Deprecated: Exported only for Millrace's own packages.
func ExtrasOf(config Config) change.Extras {
	if asking, ok := config.(interface{ Extras() change.Extras }); ok {
		return asking.Extras()
	}
	return change.Extras{}
}

// Extras returns what the format needs beside rows and DDL.
func (e *Encoding) Extras() change.Extras {
	extras := change.Extras{Numbering: e.TransactionMetadata, SnapshotMarkers: e.isFormat("maxwell") && e.Maxwell.BootstrapMarkers}
	if e.IncludeQuery {
		extras.QueryBytes = math.MaxInt
	}
	if e.IncludeQuery && 0 < e.MaxQueryLength && e.MaxQueryLength < math.MaxInt/utf8.UTFMax {
		extras.QueryBytes = e.MaxQueryLength * utf8.UTFMax
	}
	return extras
}

// AllowsUnmaskedQuery returns AllowUnmaskedQuery, for a Config that embeds e.
func (e *Encoding) AllowsUnmaskedQuery() bool { return e.AllowUnmaskedQuery }

func (e *Encoding) isFormat(names ...string) bool {
	return slices.Contains(names, setting.Fold(e.Format))
}

func (e *Encoding) validateExtras(problems *setting.Problems) {
	problems.Require("include_query", !e.IncludeQuery || !e.isFormat("canal-json", "canal-protobuf"),
		"Canal's row messages have no field for it: use json, debezium-json, avro or maxwell")
	problems.Require("max_query_length", e.MaxQueryLength >= 0, "it cannot be negative; 0 means no limit")
	problems.Require("max_query_length", e.MaxQueryLength == 0 || e.IncludeQuery, "it applies only with include_query: true")
	problems.Require("transaction_metadata", !e.TransactionMetadata || !e.isFormat("canal-json", "canal-protobuf", "maxwell"),
		"this format has no field for it: use json, debezium-json or avro")
}

// NewMetadataEncoder returns an encoder that makes Debezium's messages for Begin, Commit
// and Heartbeat, for one topic and one decode worker. In other formats than Debezium's,
// they are JSON with no schema.
//
// Deprecated: Exported only for Millrace's own packages.
func (e *Encoding) NewMetadataEncoder(env Env, topic string) change.Encoder {
	env.Topic = func(change.TableName) string { return topic }
	switch {
	case e.isFormat("avro"):
		return e.newAvroWith(env, debezium.NewMetadataEncoder)
	case e.isFormat("debezium-json"):
		return debezium.NewMetadataEncoder(e.debeziumOptionsIn(env), connect.JSON(e.Debezium.KeySchema, e.Debezium.ValueSchema))
	}
	return debezium.NewMetadataEncoder(debezium.Options{Prefix: env.Stream}, connect.JSON(false, false))
}
