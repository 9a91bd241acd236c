package sinks

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
	"github.com/millrace-cdc/millrace/sinks/internal/format/envelope"
)

// Encoding holds the keys that choose and tune a message format. A sink's
// Config embeds it inline.
type Encoding struct {
	Format string `yaml:"format" enum:"json,canal-json"`
	// Tombstones adds a record with a null value after each deletion of a row
	// that has a key, so that a compacted topic forgets the row.
	Tombstones bool `yaml:"tombstones"`
	// KeyInclude may hold "database" and "table". It puts those names into each
	// key, which keeps apart the rows of tables that share a topic.
	KeyInclude []string `yaml:"key_include"`
	// NullZeroDates writes null for a date whose month or day is zero.
	NullZeroDates bool `yaml:"null_zero_dates"`
}

var formats = map[string]func(format.Options) change.Encoder{
	"json":       envelope.NewEncoder,
	"canal-json": canal.NewEncoder,
}

// DefaultEncoding returns the defaults.
func DefaultEncoding() Encoding { return Encoding{Format: "json"} }

// Validate reports all faults at once, joined. Each is a *KeyError.
func (e *Encoding) Validate() error {
	var faults []error
	if formats[fold(e.Format)] == nil {
		known := strings.Join(slices.Sorted(maps.Keys(formats)), ", ")
		faults = append(faults, &KeyError{"format", fmt.Errorf("unknown format %q: use one of %s", e.Format, known)})
	}
	for _, part := range e.KeyInclude {
		if fold(part) != "database" && fold(part) != "table" {
			faults = append(faults, &KeyError{"key_include", fmt.Errorf("a key cannot include %q: list database, table or both", part)})
		}
	}
	return errors.Join(faults...)
}

// KeyIncludes reports whether KeyInclude lists part, in any letter case.
func (e *Encoding) KeyIncludes(part string) bool {
	return slices.ContainsFunc(e.KeyInclude, func(listed string) bool { return fold(listed) == part })
}

// NewEncoder returns an encoder for one decode worker. It makes records of rows
// and DDL, and none of Begin and Commit. If Validate fails, so does Encode.
func (e *Encoding) NewEncoder(_ Env) change.Encoder {
	if err := e.Validate(); err != nil {
		return invalidEncoder{err}
	}
	return formats[fold(e.Format)](format.Options{
		Tombstones:    e.Tombstones,
		KeyDatabase:   e.KeyIncludes("database"),
		KeyTable:      e.KeyIncludes("table"),
		NullZeroDates: e.NullZeroDates,
	})
}

type invalidEncoder struct{ err error }

func (e invalidEncoder) Encode(*change.Event, *change.Buffer) error { return e.err }

func fold(word string) string { return strings.ToLower(strings.TrimSpace(word)) }
