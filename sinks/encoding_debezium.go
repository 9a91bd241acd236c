package sinks

import (
	"cmp"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/debezium"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// DebeziumOptions tunes debezium-json and avro. docs/debezium.md gives the
// Debezium property that each key stands for.
type DebeziumOptions struct {
	// TopicPrefix is the prefix of schema names, and the value of source.name. It does not
	// affect topic names. The default is the stream's name.
	TopicPrefix string `yaml:"topic_prefix"`
	// Connector is the connector that messages claim to come from.
	Connector string `yaml:"connector" enum:"mysql,mariadb"`
	// KeySchema and ValueSchema put Kafka Connect's schema into each JSON text.
	KeySchema   bool `yaml:"key_schema"`
	ValueSchema bool `yaml:"value_schema"`
	// TombstonesOnDelete is on by default, unlike Encoding.Tombstones. Either
	// one turns tombstones on.
	TombstonesOnDelete bool `yaml:"tombstones_on_delete"`
	// Truncates sends TRUNCATE TABLE to the table's topic, as op "t".
	Truncates bool `yaml:"truncates"`
	// ContextHeaders adds the __debezium.context headers. It is on by default.
	ContextHeaders bool `yaml:"context_headers"`

	DecimalMode        string `yaml:"decimal_mode" enum:"precise,string,double"`
	BigintUnsignedMode string `yaml:"bigint_unsigned_mode" enum:"long,precise"`
	TimeMode           string `yaml:"time_mode" enum:"adaptive_time_microseconds,connect"`
	BinaryMode         string `yaml:"binary_mode" enum:"bytes,base64,base64-url-safe,hex"`
	Tinyint1AsBoolean  bool   `yaml:"tinyint1_as_boolean"`

	// Flatten sends the row without its envelope, as ExtractNewRecordState does.
	// The keys below it apply only then.
	Flatten        bool   `yaml:"flatten"`
	FlattenDeletes string `yaml:"flatten_deletes" enum:"tombstone,delete-to-tombstone,drop,rewrite,rewrite-with-tombstone"`
	// AddFields and AddHeaders list members of the envelope, each NAME or NAME:NEW_NAME.
	AddFields        []string `yaml:"add_fields"`
	AddFieldsPrefix  string   `yaml:"add_fields_prefix"`
	AddHeaders       []string `yaml:"add_headers"`
	AddHeadersPrefix string   `yaml:"add_headers_prefix"`
}

func defaultDebezium() DebeziumOptions {
	return DebeziumOptions{
		Connector: "mysql", TombstonesOnDelete: true, ContextHeaders: true,
		DecimalMode: "precise", BigintUnsignedMode: "long", TimeMode: "adaptive_time_microseconds", BinaryMode: "bytes",
		FlattenDeletes: "tombstone", AddFieldsPrefix: "__", AddHeadersPrefix: "__",
	}
}

func (e *Encoding) validateDebezium(problems *setting.Problems) {
	if name := setting.Fold(e.Format); name != "debezium-json" && name != "avro" {
		return
	}
	o := &e.Debezium
	problems.OneOf("debezium.connector", setting.Fold(o.Connector), "mysql", "mariadb")
	problems.OneOf("debezium.decimal_mode", setting.Fold(o.DecimalMode), "precise", "string", "double")
	problems.OneOf("debezium.bigint_unsigned_mode", setting.Fold(o.BigintUnsignedMode), "long", "precise")
	problems.OneOf("debezium.time_mode", setting.Fold(o.TimeMode), "adaptive_time_microseconds", "connect")
	problems.OneOf("debezium.binary_mode", setting.Fold(o.BinaryMode), "bytes", "base64", "base64-url-safe", "hex")
	problems.OneOf("debezium.flatten_deletes", setting.Fold(o.FlattenDeletes), "tombstone", "delete-to-tombstone", "drop", "rewrite", "rewrite-with-tombstone")
	if prefix := strings.TrimSpace(o.TopicPrefix); prefix != "" {
		problems.Check("debezium.topic_prefix", routing.CheckName(prefix))
	}
	additions := func(key string, entries []string) {
		added, err := debezium.ParseAdditions(entries, "")
		problems.Check(key, err)
		problems.Require(key, len(added) == 0 || o.Flatten, "it applies only to flattened rows: set debezium.flatten to true")
	}
	additions("debezium.add_fields", o.AddFields)
	additions("debezium.add_headers", o.AddHeaders)
}

// SendsTombstones reports whether a delete produces a record with a null value.
func (e *Encoding) SendsTombstones() bool {
	if name := setting.Fold(e.Format); name != "debezium-json" && name != "avro" {
		return e.Tombstones
	}
	switch deletes := setting.Fold(e.Debezium.FlattenDeletes); {
	case !e.Debezium.Flatten || deletes == "rewrite-with-tombstone":
		return e.Tombstones || e.Debezium.TombstonesOnDelete
	default:
		return deletes == "tombstone" || deletes == "delete-to-tombstone"
	}
}

func (e *Encoding) newDebeziumJSON(env Env) change.Encoder {
	return debezium.NewJSONEncoder(e.debeziumOptionsIn(env), e.Debezium.KeySchema, e.Debezium.ValueSchema)
}

func (e *Encoding) debeziumOptionsIn(env Env) debezium.Options {
	options := e.debeziumOptions()
	options.Merging = env.Merging
	options.Prefix, options.Topic = cmp.Or(strings.TrimSpace(e.Debezium.TopicPrefix), env.Stream), env.Topic
	return options
}

func (e *Encoding) debeziumOptions() debezium.Options {
	o := &e.Debezium
	options := debezium.Options{
		Options: e.options(Env{}), Connector: setting.Fold(o.Connector),
		Truncates: o.Truncates, ContextHeaders: o.ContextHeaders, Tinyint1AsBoolean: o.Tinyint1AsBoolean,
		DecimalMode: setting.Fold(o.DecimalMode), BigintUnsignedMode: setting.Fold(o.BigintUnsignedMode), TimeMode: setting.Fold(o.TimeMode), BinaryMode: setting.Fold(o.BinaryMode),
	}
	options.Tombstones = e.Tombstones || o.TombstonesOnDelete
	if o.Flatten {
		// Validate has parsed both.
		fields, _ := debezium.ParseAdditions(o.AddFields, o.AddFieldsPrefix)
		headers, _ := debezium.ParseAdditions(o.AddHeaders, o.AddHeadersPrefix)
		options.Flatten = &debezium.Flatten{Deletes: setting.Fold(o.FlattenDeletes), Fields: fields, Headers: headers}
	}
	return options
}

// topicOf is Topic, with its default.
func (env Env) topicOf(table change.TableName) string {
	if env.Topic != nil {
		return env.Topic(table)
	}
	if table == (change.TableName{}) {
		return env.Stream + ".ddl"
	}
	return env.Stream + "." + routing.Escape(table.Database) + "." + routing.Escape(table.Name)
}
