package connector

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

const (
	maxReaders   = 16
	maxSinks     = 64
	maxWorkers   = 1024
	minBuffer    = 64 * sinks.KiB
	maxBuffer    = 64 * sinks.GiB
	minHeartbeat = 10 * time.Millisecond
	maxHeartbeat = time.Hour
)

// A name becomes part of folder and topic names. It has no dots, because they
// separate the parts of a topic's name.
var (
	safeName   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	errBadName = errors.New("must be 1 to 64 letters, digits, _ and -, and start with a letter or digit")
)

// Validate reports all faults at once. Each is a [*ConfigError].
func (c Config) Validate() error { return joinFaults(c.faults()) }

func (c Config) faults() faultList {
	var faults faultList
	if !safeName.MatchString(c.Name) {
		faults.add("name", errBadName)
	}
	if c.StateDir == "" {
		faults.addf("state_dir", "must name a folder")
	}
	faults.add("http", checkHTTP(c.HTTP))
	c.Source.validate(&faults)
	if c.Pipeline.Workers < 0 || c.Pipeline.Workers > maxWorkers {
		faults.addf("pipeline.workers", "must be from 1 to %d, or 0 for one for each core", maxWorkers)
	}
	if c.Pipeline.Buffer < minBuffer || c.Pipeline.Buffer > maxBuffer {
		faults.addf("pipeline.buffer", "must be at least %s and at most %s; a number with no unit counts bytes", minBuffer, maxBuffer)
	}
	if c.Snapshot.Readers < 1 || c.Snapshot.Readers > maxReaders {
		faults.addf("snapshot.readers", "must be from 1 to %d", maxReaders)
	}
	if c.Snapshot.MaxRowsPerSecond < 0 {
		faults.addf("snapshot.max_rows_per_second", "must not be negative; 0 means no limit")
	}
	if len(c.Sinks) > maxSinks {
		faults.addf("sinks", "a stream has at most %d", maxSinks)
	} else {
		c.validateSharing(&faults)
	}
	validateSinks(c.Sinks, &faults)
	return faults
}

func (s SourceConfig) validate(faults *faultList) {
	var files bool
	switch {
	case s.URL == "" && len(s.URLs) == 0:
		faults.addf("source.url", "is missing: write mysql://USER:PASSWORD@HOST:PORT")
	case s.URL != "" && len(s.URLs) > 0:
		faults.addf("source.urls", "stands in place of url: set only one of them")
	case s.URL != "":
		address, err := mysqlconn.ParseURL(s.URL)
		faults.add("source.url", err)
		files = address.Dir != ""
	}
	for i, url := range s.URLs {
		address, err := mysqlconn.ParseURL(url)
		if address.Dir != "" {
			err = errors.New("only servers can be failed over between: put a file:// source in url")
		}
		faults.add(item("source.urls", i), err)
	}
	s.validateSecurity(faults)
	if s.SemiSync && files {
		faults.addf("source.semi_sync", "needs a server, not a file:// source")
	}
	validatePatterns("source.tables", s.Tables, faults)
	validatePatterns("source.exclude_tables", s.ExcludeTables, faults)
	validateColumnPatterns("source.include_columns", s.IncludeColumns, faults)
	validateColumnPatterns("source.exclude_columns", s.ExcludeColumns, faults)
	for i, mask := range s.MaskColumns {
		mask.validate(item("source.mask_columns", i), faults)
	}
	start, err := source.ParseStart(s.Start)
	if start.Snapshot && files {
		err = errNoTables
	}
	faults.add("source.start", err)
	if s.Heartbeat < minHeartbeat || s.Heartbeat > maxHeartbeat {
		faults.addf("source.heartbeat", "must be from %s to 1h", minHeartbeat)
	}
}

func validatePatterns(key string, patterns []string, faults *faultList) {
	for i, pattern := range patterns {
		_, err := change.ParsePatterns(pattern)
		faults.add(item(key, i), err)
	}
}

func validateSinks(configs []sinks.Config, faults *faultList) {
	keyOf := map[string]string{} // in lower case, as some file systems compare
	for i, sink := range configs {
		key := item("sinks", i)
		if sink == nil {
			faults.addf(key, "is nil")
			continue
		}
		name := sink.Common().Name
		if !safeName.MatchString(name) {
			faults.add(key+".name", errBadName)
		} else if first, taken := keyOf[strings.ToLower(name)]; taken {
			faults.addf(key+".name", "%s is named %q too: give each sink a name of its own", first, name)
		} else {
			keyOf[strings.ToLower(name)] = key
		}
		if sink.Common().MaxTryTimes < 0 {
			faults.addf(key+".max_try_times", "must not be negative")
		}
		faults.add(key, sink.Validate())
	}
}

func item(key string, i int) string { return fmt.Sprintf("%s[%d]", key, i) }

type faultList []*ConfigError

// add records err, if there is one. It takes joined errors apart, and moves
// the key of a *sinks.KeyError into the path.
func (l *faultList) add(key string, err error) {
	switch err := err.(type) { //nolint:errorlint // a wrapper's own words must be kept, so none is looked through
	case nil:
	case *sinks.KeyError:
		l.add(key+"."+err.Key, err.Err)
	case *multierror.Error:
		l.add(key, errors.Join(err.WrappedErrors()...))
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			l.add(key, inner)
		}
	default:
		*l = append(*l, &ConfigError{Key: key, Err: err})
	}
}

func (l *faultList) addf(key, format string, args ...any) { l.add(key, fmt.Errorf(format, args...)) }
