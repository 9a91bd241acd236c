package sinks

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/envelope"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
	"github.com/millrace-cdc/millrace/sinks/internal/shape"
)

// Encoding holds the keys that choose and tune a message format. A sink's
// Config embeds it inline.
type Encoding struct {
	Format string `yaml:"format" enum:"json,canal-json,canal-protobuf,debezium-json,maxwell,avro"`
	// Tombstones adds a record with a null value after each deletion of a row
	// that has a key, so that a compacted topic forgets the row.
	Tombstones bool `yaml:"tombstones"`
	// KeyInclude may hold "database" and "table". It puts those names into each
	// key, which keeps apart the rows of tables that share a topic.
	KeyInclude []string `yaml:"key_include"`
	// NullZeroDates writes null for a date whose month or day is zero.
	NullZeroDates bool `yaml:"null_zero_dates"`

	// IncludeQuery adds to each row the statement that changed it, if the binlog has that.
	IncludeQuery bool `yaml:"include_query" json:",omitempty"`
	// MaxQueryLength cuts the statement to so many UTF-16 units. Zero is no limit.
	MaxQueryLength int `yaml:"max_query_length" json:",omitempty"`
	// AllowUnmaskedQuery allows IncludeQuery beside masks and column lists, whose values a statement shows.
	AllowUnmaskedQuery bool `yaml:"allow_unmasked_query" json:"-"`
	// TransactionMetadata adds to each row its transaction's id and its place in that.
	TransactionMetadata bool `yaml:"transaction_metadata" json:",omitempty"`

	// The next three are left out of the JSON when unset, because a fallback stores its digest.

	// RenameColumns gives columns new names in rows and keys, each by its own name
	// or by a pattern of database.table.column.
	RenameColumns map[string]string `yaml:"rename_columns" json:",omitempty"`
	// AddColumns gives every row further columns of constant text.
	AddColumns map[string]string `yaml:"add_columns" json:",omitempty"`
	// KeyFormat is "string" for a key's bare values, or "json" for JSON keys beside
	// Avro values. Empty means the format's own keys.
	KeyFormat string `yaml:"key_format" enum:"string,json" json:",omitempty"`

	// Each of these tunes its own formats and is ignored by the others.
	Debezium DebeziumOptions `yaml:"debezium"` // debezium-json and avro
	Avro     AvroOptions     `yaml:"avro"`
	Canal    CanalOptions    `yaml:"canal"`
	Maxwell  MaxwellOptions  `yaml:"maxwell"`

	// Shard is set by a sink's ForShard. See Shardable.
	Shard Shard `yaml:"-" json:"-"`
}

var formats = map[string]func(*Encoding, Env) change.Encoder{
	"json":           func(e *Encoding, env Env) change.Encoder { return envelope.NewEncoder(e.options(env)) },
	"canal-json":     (*Encoding).newCanalJSON,
	"canal-protobuf": (*Encoding).newCanalProtobuf,
	"debezium-json":  (*Encoding).newDebeziumJSON,
	"maxwell":        (*Encoding).newMaxwell,
	"avro":           (*Encoding).newAvro,
}

// DefaultEncoding returns the defaults.
func DefaultEncoding() Encoding {
	return Encoding{Format: "json", Debezium: defaultDebezium(), Avro: defaultAvro(), Canal: defaultCanal(), Maxwell: defaultMaxwell()}
}

// Validate reports all faults at once, joined. Each is a *KeyError.
func (e *Encoding) Validate() error {
	faults := setting.NewFaults[KeyError]()
	e.validateDebezium(faults)
	e.validateAvro(faults)
	e.validateCanal(faults)
	e.validateMaxwell(faults)
	e.validateShape(faults)
	e.validateExtras(faults)
	known := strings.Join(slices.Sorted(maps.Keys(formats)), ", ")
	faults.Require("format", formats[setting.Fold(e.Format)] != nil, "unknown format %q: use one of %s", e.Format, known)
	for _, part := range e.KeyInclude {
		faults.Require("key_include", setting.Fold(part) == "database" || setting.Fold(part) == "table", "a key cannot include %q: list database, table or both", part)
	}
	return faults.Err()
}

// NewEncoder returns an encoder for one decode worker. It makes records of rows
// and DDL, and none of Begin and Commit. If Validate fails, so does Encode.
func (e *Encoding) NewEncoder(env Env) change.Encoder {
	if err := e.Validate(); err != nil {
		return invalidEncoder{err}
	}
	env.Stream = cmp.Or(e.Shard.Of, env.Stream) // as messages and subjects have it
	return shape.Wrap(formats[setting.Fold(e.Format)](e, env), e.columns(), e.bareKey(env))
}

// options are those that every format honours.
func (e *Encoding) options(env Env) format.Options {
	return format.Options{
		Tombstones:    e.Tombstones,
		KeyDatabase:   setting.Lists(e.KeyInclude, "database"),
		KeyTable:      setting.Lists(e.KeyInclude, "table"),
		NullZeroDates: e.NullZeroDates,
		Shard:         e.Shard.Name,
		Merging:       env.Merging,

		Query: e.IncludeQuery, MaxQueryLength: e.MaxQueryLength, Block: e.TransactionMetadata,
	}
}

type invalidEncoder struct{ err error }

func (e invalidEncoder) Encode(*change.Event, *change.Buffer) error { return e.err }

// checkChoice refuses a word that is neither empty nor one of the choices.
func checkChoice(faults *setting.Faults, key, word string, choices ...string) {
	if setting.Fold(word) != "" {
		faults.OneOf(key, setting.Fold(word), choices...)
	}
}
