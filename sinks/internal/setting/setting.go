// Package setting reads the values of a sink's keys as people type them, and
// collects what is wrong with them.
package setting

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Fold makes letter case and surrounding space not matter.
func Fold(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

// Lists reports whether one of words folds to want.
func Lists(words []string, want string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return Fold(word) == want })
}

// Faults collects faults, so that all can be reported at once.
type Faults struct {
	keyed func(key string, err error) error
	list  []error
}

// keyError has the fields of sinks.KeyError, which this package cannot import.
type keyError = struct {
	Key string
	Err error
}

// NewFaults returns an empty collection. E is sinks.KeyError.
func NewFaults[E ~keyError, P interface {
	*E
	error
}]() *Faults {
	return &Faults{keyed: func(key string, err error) error { return P(&E{key, err}) }}
}

// Err returns the faults joined, or nil.
func (f *Faults) Err() error { return errors.Join(f.list...) }

// Check adds err unless it is nil.
func (f *Faults) Check(key string, err error) {
	if err != nil {
		f.list = append(f.list, f.keyed(key, err))
	}
}

// Require adds a fault unless a condition holds.
func (f *Faults) Require(key string, holds bool, format string, args ...any) {
	if !holds {
		f.Check(key, fmt.Errorf(format, args...))
	}
}

// OneOf requires word to be one of the known, as it is spelled.
func (f *Faults) OneOf(key, word string, known ...string) {
	f.Require(key, slices.Contains(known, word), "%.40q is not one of %s", word, strings.Join(known, ", "))
}

// Choose returns what a word stands for, or adds a fault and returns zero.
func Choose[T any](f *Faults, key, word string, known map[string]T) T {
	f.OneOf(key, Fold(word), slices.Sorted(maps.Keys(known))...)
	return known[Fold(word)]
}

// Operations says, by change.Op, which events pass.
type Operations [256]bool

var operationNames = map[string]change.Op{
	"insert": change.Insert, "update": change.Update, "delete": change.Delete, "snapshot": change.Read, "ddl": change.DDL,
}

// Operations reads the key of that name. No names means all.
func (f *Faults) Operations(names []string) (passes Operations) {
	for _, op := range operationNames {
		passes[op] = len(names) == 0
	}
	for _, name := range names {
		passes[Choose(f, "operations", name, operationNames)] = true
	}
	passes[change.SnapshotStart], passes[change.SnapshotEnd] = passes[change.Read], passes[change.Read]
	return passes
}
