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

	// IncludeQuery adds to each row the statement that changed it, if the binlog has it.
	IncludeQuery bool `yaml:"include_query" json:",omitempty"`
	// MaxQueryLength truncates the statement to this many UTF-16 units. Zero means no limit.
	MaxQueryLength int `yaml:"max_query_length" json:",omitempty"`
	// AllowUnmaskedQuery allows IncludeQuery together with masks and column lists, although a statement
	// reveals the values that they hide.
	AllowUnmaskedQuery bool `yaml:"allow_unmasked_query" json:"-"`
	// TransactionMetadata adds to each row its transaction's id and its position in the transaction.
	TransactionMetadata bool `yaml:"transaction_metadata" json:",omitempty"`

	// The next three are left out of the JSON when unset, because a fallback stores a digest of
	// that JSON.

	// RenameColumns renames columns in rows and keys. Each map key is a column name or a
	// database.table.column pattern.
	RenameColumns map[string]string `yaml:"rename_columns" json:",omitempty"`
	// AddColumns adds columns with constant text to every row.
	AddColumns map[string]string `yaml:"add_columns" json:",omitempty"`
	// KeyFormat is "string" for a key's bare values, or "json" for JSON keys with Avro
	// values. Empty means the format's own keys.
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

// Validate returns all errors, joined. Each is a *KeyError.
func (e *Encoding) Validate() error {
	problems := setting.NewProblems[KeyError]()
	e.validateDebezium(problems)
	e.validateAvro(problems)
	e.validateCanal(problems)
	e.validateMaxwell(problems)
	e.validateShape(problems)
	e.validateExtras(problems)
	known := strings.Join(slices.Sorted(maps.Keys(formats)), ", ")
	problems.Require("format", formats[setting.Fold(e.Format)] != nil, "unknown format %q: use one of %s", e.Format, known)
	for _, part := range e.KeyInclude {
		problems.Require("key_include", setting.Fold(part) == "database" || setting.Fold(part) == "table", "a key cannot include %q: list database, table or both", part)
	}
	return problems.Err()
}

// NewEncoder returns an encoder for one decode worker. It makes records for rows and
// DDL, but not for Begin and Commit. If Validate fails, so does Encode.
func (e *Encoding) NewEncoder(env Env) change.Encoder {
	if err := e.Validate(); err != nil {
		return invalidEncoder{err}
	}
	env.Stream = cmp.Or(e.Shard.Of, env.Stream) // the name used in messages and subjects
	return shape.Wrap(formats[setting.Fold(e.Format)](e, env), e.columns(), e.bareKey(env))
}

// options returns the options that every format honours.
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
func checkChoice(problems *setting.Problems, key, word string, choices ...string) {
	if setting.Fold(word) != "" {
		problems.OneOf(key, setting.Fold(word), choices...)
	}
}
