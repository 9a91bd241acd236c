// Package problem collects errors, so that a user sees all of them at once.
package problem

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/millrace-cdc/millrace/sinks"
)

// ConfigError is one error in a configuration. It has the fields of connector.ConfigError,
// which the packages below connector cannot import.
type ConfigError struct {
	// File and Line are set if they are known.
	File string
	Line int
	// Key is a path such as "sinks[0].fallback.dir", or empty for the whole configuration.
	Key string
	Err error
}

func (e *ConfigError) Error() string {
	text := e.Err.Error()
	if e.Key != "" {
		text = e.Key + ": " + text
	}
	switch {
	case e.Line > 0:
		return e.File + ":" + strconv.Itoa(e.Line) + ": " + text
	case e.File != "":
		return e.File + ": " + text
	}
	return text
}

func (e *ConfigError) Unwrap() error { return e.Err }

// As lets errors.As find e as a connector.ConfigError, however deeply e is wrapped.
func (e *ConfigError) As(target any) bool {
	from, to := reflect.ValueOf(e), reflect.ValueOf(target).Elem()
	if !from.CanConvert(to.Type()) {
		return false
	}
	to.Set(from.Convert(to.Type()))
	return true
}

// Err returns nil, or an error that prints one entry on each line.
func (l List) Err() error { return l.JoinAs(func(e *ConfigError) error { return e }) }

// JoinAs is Err with each entry converted.
func (l List) JoinAs(convert func(*ConfigError) error) error {
	joined := &multierror.Error{ErrorFormat: listProblems}
	for _, entry := range l {
		joined = multierror.Append(joined, convert(entry))
	}
	return joined.ErrorOrNil()
}

func listProblems(problems []error) string {
	const most = 100
	var lines []string
	for _, configErr := range problems[:min(len(problems), most)] {
		lines = append(lines, configErr.Error())
	}
	if len(problems) > most {
		lines = append(lines, fmt.Sprintf("and %d more errors", len(problems)-most))
	}
	return strings.Join(lines, "\n")
}

// Item is the key of a list's entry.
func Item(key string, i int) string { return fmt.Sprintf("%s[%d]", key, i) }

// List has the errors of a configuration.
type List []*ConfigError

// Add records err, if there is one. It splits joined errors, and moves the key of a *sinks.KeyError
// into the path.
func (l *List) Add(key string, err error) {
	switch err := err.(type) { //nolint:errorlint // a wrapper's own words must be kept, so none is looked through
	case nil:
	case *sinks.KeyError:
		l.Add(key+"."+err.Key, err.Err)
	case *multierror.Error:
		l.Add(key, errors.Join(err.WrappedErrors()...))
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			l.Add(key, inner)
		}
	default:
		*l = append(*l, &ConfigError{Key: key, Err: err})
	}
}

// Addf records a new error.
func (l *List) Addf(key, format string, args ...any) { l.Add(key, fmt.Errorf(format, args...)) }

// Distinct returns the list without the errors that repeat an earlier one.
func (l List) Distinct() (distinct List) {
	seen := map[string]bool{}
	for _, configErr := range l {
		if text := configErr.Error(); !seen[text] {
			distinct, seen[text] = append(distinct, configErr), true
		}
	}
	return distinct
}

// In sets the file of every error.
func (l List) In(origin string) List {
	for _, configErr := range l {
		configErr.File = origin
	}
	return l
}

// Join combines errors into one. It returns a single error unchanged.
func Join(errs ...error) error {
	all := multierror.Append(nil, errs...)
	if all.Len() == 1 {
		return all.Errors[0]
	}
	all.ErrorFormat = listProblems
	return all.ErrorOrNil()
}
