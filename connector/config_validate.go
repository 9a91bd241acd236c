package connector

import (
	"errors"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/capture"
	"github.com/millrace-cdc/millrace/connector/internal/monitor"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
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

var errBadName = errors.New("must be 1 to 64 letters, digits, _ and -, and start with a letter or digit")

// Validate reports all faults at once. Each is a [*ConfigError].
func (c Config) Validate() error { return configErrors(c.faults()) }

func (c Config) faults() problem.List {
	if c.Shards != nil {
		return c.shardFaults()
	}
	var faults problem.List
	if !stream.IsSafeName(c.Name) {
		faults.Add("name", errBadName)
	}
	if c.StateDir == "" {
		faults.Addf("state_dir", "must name a directory")
	}
	faults.Add("http", checkHTTP(c.HTTP))
	c.Source.validate(&faults)
	if c.Pipeline.Workers < 0 || c.Pipeline.Workers > maxWorkers {
		faults.Addf("pipeline.workers", "must be from 1 to %d, or 0 for one per core", maxWorkers)
	}
	if c.Pipeline.Buffer < minBuffer || c.Pipeline.Buffer > maxBuffer {
		faults.Addf("pipeline.buffer", "must be at least %s and at most %s; a number with no unit is in bytes", minBuffer, maxBuffer)
	}
	c.Snapshot.validate(c.Source, &faults)
	if len(c.Sinks) > maxSinks {
		faults.Addf("sinks", "a stream can have at most %d sinks", maxSinks)
	} else {
		c.validateSharing(&faults)
	}
	validateSinks(c.Sinks, &faults)
	c.validateQueries(&faults)
	return faults
}

func (s SourceConfig) validate(faults *problem.List) {
	var files bool
	switch {
	case s.URL == "" && len(s.URLs) == 0:
		faults.Addf("source.url", "is missing: write mysql://USER:PASSWORD@HOST:PORT")
	case s.URL != "" && len(s.URLs) > 0:
		faults.Addf("source.urls", "is an alternative to url: set only one of them")
	case s.URL != "":
		address, err := mysqlconn.ParseURL(s.URL)
		faults.Add("source.url", err)
		files = address.Dir != ""
	}
	for i, url := range s.URLs {
		address, err := mysqlconn.ParseURL(url)
		if address.Dir != "" {
			err = errors.New("failover works only between servers: put a file:// source in url")
		}
		faults.Add(problem.Item("source.urls", i), err)
	}
	s.validateSecurity(faults)
	if s.SemiSync && files {
		faults.Addf("source.semi_sync", "needs a server, not a file:// source")
	}
	validatePatterns("source.tables", s.Tables, faults)
	validatePatterns("source.exclude_tables", s.ExcludeTables, faults)
	for i, pattern := range s.Databases {
		_, err := snapshot.ParseDatabases(pattern)
		faults.Add(problem.Item("source.databases", i), err)
	}
	validateColumnPatterns("source.include_columns", s.IncludeColumns, faults)
	validateColumnPatterns("source.exclude_columns", capture.WithoutMarks(s.ExcludeColumns), faults)
	for i, mask := range s.MaskColumns {
		mask.validate(problem.Item("source.mask_columns", i), faults)
	}
	for i, filter := range s.Filters {
		filter.validate(problem.Item("source.filters", i), faults)
	}
	start, err := source.ParseStart(s.Start)
	if start.Snapshot && files {
		err = capture.ErrNoTables
	}
	faults.Add("source.start", err)
	if s.Heartbeat < minHeartbeat || s.Heartbeat > maxHeartbeat {
		faults.Addf("source.heartbeat", "must be from %s to 1h", minHeartbeat)
	}
}

func validatePatterns(key string, patterns []string, faults *problem.List) {
	for i, pattern := range patterns {
		_, err := change.ParsePatterns(pattern)
		faults.Add(problem.Item(key, i), err)
	}
}

func validateSinks(configs []sinks.Config, faults *problem.List) {
	keyOf := map[string]string{} // in lower case, as some file systems compare
	for i, sink := range configs {
		key := problem.Item("sinks", i)
		if sink == nil {
			faults.Addf(key, "is nil")
			continue
		}
		name := sink.Common().Name
		if !stream.IsSafeName(name) {
			faults.Add(key+".name", errBadName)
		} else if first, taken := keyOf[strings.ToLower(name)]; taken {
			faults.Addf(key+".name", "%s is named %q too: give each sink a unique name", first, name)
		} else {
			keyOf[strings.ToLower(name)] = key
		}
		if sink.Common().MaxTryTimes < 0 {
			faults.Addf(key+".max_try_times", "must not be negative")
		}
		faults.Add(key, sink.Validate())
	}
}

// checkHTTP judges the form of Config.HTTP.
func checkHTTP(address string) (err error) {
	if address != "" {
		_, err = monitor.ParseAddress(address)
	}
	return err
}
