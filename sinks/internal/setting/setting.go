// Package setting parses the values of a sink's keys leniently, and collects their errors.
package setting

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Fold normalizes letter case and surrounding space.
func Fold(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

// Lists reports whether one of words folds to want.
func Lists(words []string, want string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return Fold(word) == want })
}

// Problems collects configuration errors, so that all can be reported at once.
type Problems struct {
	keyed func(key string, err error) error
	list  []error
}

// keyError has the fields of sinks.KeyError, which this package cannot import.
type keyError = struct {
	Key string
	Err error
}

// NewProblems returns an empty collection. E is sinks.KeyError.
func NewProblems[E ~keyError, P interface {
	*E
	error
}]() *Problems {
	return &Problems{keyed: func(key string, err error) error { return P(&E{key, err}) }}
}

// Err returns the errors joined, or nil.
func (p *Problems) Err() error { return errors.Join(p.list...) }

// Check adds err unless it is nil.
func (p *Problems) Check(key string, err error) {
	if err != nil {
		p.list = append(p.list, p.keyed(key, err))
	}
}

// Require adds an error unless a condition holds.
func (p *Problems) Require(key string, holds bool, format string, args ...any) {
	if !holds {
		p.Check(key, fmt.Errorf(format, args...))
	}
}

// OneOf requires word to equal one of known exactly.
func (p *Problems) OneOf(key, word string, known ...string) {
	p.Require(key, slices.Contains(known, word), "%.40q is not one of %s", word, strings.Join(known, ", "))
}

// Choose returns the value for a word, or adds an error and returns zero.
func Choose[T any](p *Problems, key, word string, known map[string]T) T {
	p.OneOf(key, Fold(word), slices.Sorted(maps.Keys(known))...)
	return known[Fold(word)]
}

// Operations says, by change.Op, which events pass.
type Operations [256]bool

var operationNames = map[string]change.Op{
	"insert": change.Insert, "update": change.Update, "delete": change.Delete, "snapshot": change.Read, "ddl": change.DDL,
}

// Operations parses the operations key. An empty list means all.
func (p *Problems) Operations(names []string) (passes Operations) {
	for _, op := range operationNames {
		passes[op] = len(names) == 0
	}
	for _, name := range names {
		passes[Choose(p, "operations", name, operationNames)] = true
	}
	passes[change.SnapshotStart], passes[change.SnapshotEnd] = passes[change.Read], passes[change.Read]
	return passes
}
