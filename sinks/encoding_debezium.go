package sinks

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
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

func (e *Encoding) validateDebezium() error { return nil }

func (e *Encoding) newDebeziumJSON(Env) change.Encoder { return invalidEncoder{errors.ErrUnsupported} }
