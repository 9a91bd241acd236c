package sinks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
	"github.com/millrace-cdc/millrace/sinks/internal/format/debezium"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

// DebeziumOptions tunes debezium-json and avro. docs/debezium.md gives the
// Debezium property that each key stands for.
type DebeziumOptions struct {
	// TopicPrefix begins the names of schemas and is source.name. It names no
	// topic. The default is the stream's name.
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

func (e *Encoding) validateDebezium() error {
	if name := fold(e.Format); name != "debezium-json" && name != "avro" {
		return nil
	}
	o := &e.Debezium
	var faults []error
	check := func(key string, err error) {
		if err != nil {
			faults = append(faults, &KeyError{"debezium." + key, err})
		}
	}
	oneOf := func(key, value string, known ...string) {
		if !slices.Contains(known, fold(value)) {
			check(key, fmt.Errorf("%.40q is not one of %s", value, strings.Join(known, ", ")))
		}
	}
	oneOf("connector", o.Connector, "mysql", "mariadb")
	oneOf("decimal_mode", o.DecimalMode, "precise", "string", "double")
	oneOf("bigint_unsigned_mode", o.BigintUnsignedMode, "long", "precise")
	oneOf("time_mode", o.TimeMode, "adaptive_time_microseconds", "connect")
	oneOf("binary_mode", o.BinaryMode, "bytes", "base64", "base64-url-safe", "hex")
	oneOf("flatten_deletes", o.FlattenDeletes, "tombstone", "delete-to-tombstone", "drop", "rewrite", "rewrite-with-tombstone")
	if prefix := strings.TrimSpace(o.TopicPrefix); prefix != "" {
		check("topic_prefix", routing.CheckName(prefix))
	}
	additions := func(key string, entries []string) {
		added, err := debezium.ParseAdditions(entries, "")
		if check(key, err); len(added) > 0 && !o.Flatten {
			check(key, errors.New("it adds to flattened rows: set debezium.flatten to true"))
		}
	}
	additions("add_fields", o.AddFields)
	additions("add_headers", o.AddHeaders)
	return errors.Join(faults...)
}

func (e *Encoding) newDebeziumJSON(env Env) change.Encoder {
	return e.newDebezium(env, connect.JSON(e.Debezium.KeySchema, e.Debezium.ValueSchema))
}

func (e *Encoding) newDebezium(env Env, converter connect.Converter) change.Encoder {
	o := &e.Debezium
	options := debezium.Options{
		Options: e.options(), Prefix: cmp.Or(strings.TrimSpace(o.TopicPrefix), env.Stream), Connector: fold(o.Connector), Topic: env.topicOf,
		Truncates: o.Truncates, ContextHeaders: o.ContextHeaders, Tinyint1AsBoolean: o.Tinyint1AsBoolean,
		DecimalMode: fold(o.DecimalMode), BigintUnsignedMode: fold(o.BigintUnsignedMode), TimeMode: fold(o.TimeMode), BinaryMode: fold(o.BinaryMode),
	}
	options.Tombstones = e.Tombstones || o.TombstonesOnDelete
	if o.Flatten {
		fields, fieldsErr := debezium.ParseAdditions(o.AddFields, o.AddFieldsPrefix)
		headers, headersErr := debezium.ParseAdditions(o.AddHeaders, o.AddHeadersPrefix)
		if err := errors.Join(fieldsErr, headersErr); err != nil {
			return invalidEncoder{err}
		}
		options.Flatten = &debezium.Flatten{Deletes: fold(o.FlattenDeletes), Fields: fields, Headers: headers}
	}
	return debezium.NewEncoder(options, converter)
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
