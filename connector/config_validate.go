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

// Validate reports all errors at once. Each is a [*ConfigError].
func (c Config) Validate() error { return configErrors(c.problems()) }

func (c Config) problems() problem.List {
	if c.Shards != nil {
		return c.shardProblems()
	}
	var problems problem.List
	if !stream.IsSafeName(c.Name) {
		problems.Add("name", errBadName)
	}
	if c.StateDir == "" {
		problems.Addf("state_dir", "must name a directory")
	}
	problems.Add("http", checkHTTP(c.HTTP))
	c.Source.validate(&problems)
	if c.Pipeline.Workers < 0 || c.Pipeline.Workers > maxWorkers {
		problems.Addf("pipeline.workers", "must be from 1 to %d, or 0 for one per core", maxWorkers)
	}
	if c.Pipeline.Buffer < minBuffer || c.Pipeline.Buffer > maxBuffer {
		problems.Addf("pipeline.buffer", "must be at least %s and at most %s; a number with no unit is in bytes", minBuffer, maxBuffer)
	}
	c.Snapshot.validate(c.Source, &problems)
	if len(c.Sinks) > maxSinks {
		problems.Addf("sinks", "a stream can have at most %d sinks", maxSinks)
	} else {
		c.validateSharing(&problems)
	}
	validateSinks(c.Sinks, &problems)
	c.validateQueries(&problems)
	c.validateVerify(&problems)
	return problems
}

func (s SourceConfig) validate(problems *problem.List) {
	var files bool
	switch {
	case s.URL == "" && len(s.URLs) == 0:
		problems.Addf("source.url", "is missing: write mysql://USER:PASSWORD@HOST:PORT")
	case s.URL != "" && len(s.URLs) > 0:
		problems.Addf("source.urls", "is an alternative to url: set only one of them")
	case s.URL != "":
		address, err := mysqlconn.ParseURL(s.URL)
		problems.Add("source.url", err)
		files = address.Dir != ""
	}
	for i, url := range s.URLs {
		address, err := mysqlconn.ParseURL(url)
		if address.Dir != "" {
			err = errors.New("failover works only between servers: put a file:// source in url")
		}
		problems.Add(problem.Item("source.urls", i), err)
	}
	s.validateSecurity(problems)
	if s.SemiSync && files {
		problems.Addf("source.semi_sync", "needs a server, not a file:// source")
	}
	validatePatterns("source.tables", s.Tables, problems)
	validatePatterns("source.exclude_tables", s.ExcludeTables, problems)
	for i, pattern := range s.Databases {
		_, err := snapshot.ParseDatabases(pattern)
		problems.Add(problem.Item("source.databases", i), err)
	}
	validateColumnPatterns("source.include_columns", s.IncludeColumns, problems)
	validateColumnPatterns("source.exclude_columns", capture.WithoutMarks(s.ExcludeColumns), problems)
	for i, mask := range s.MaskColumns {
		mask.validate(problem.Item("source.mask_columns", i), problems)
	}
	for i, filter := range s.Filters {
		filter.validate(problem.Item("source.filters", i), problems)
	}
	start, err := source.ParseStart(s.Start)
	if start.Snapshot && files {
		err = capture.ErrNoTables
	}
	problems.Add("source.start", err)
	if s.Heartbeat < minHeartbeat || s.Heartbeat > maxHeartbeat {
		problems.Addf("source.heartbeat", "must be from %s to 1h", minHeartbeat)
	}
}

func validatePatterns(key string, patterns []string, problems *problem.List) {
	for i, pattern := range patterns {
		_, err := change.ParsePatterns(pattern)
		problems.Add(problem.Item(key, i), err)
	}
}

func validateSinks(configs []sinks.Config, problems *problem.List) {
	keyOf := map[string]string{} // names in lower case, because some file systems ignore case
	for i, sink := range configs {
		key := problem.Item("sinks", i)
		if sink == nil {
			problems.Addf(key, "is nil")
			continue
		}
		name := sink.Common().Name
		if !stream.IsSafeName(name) {
			problems.Add(key+".name", errBadName)
		} else if first, taken := keyOf[strings.ToLower(name)]; taken {
			problems.Addf(key+".name", "%s is named %q too: give each sink a unique name", first, name)
		} else {
			keyOf[strings.ToLower(name)] = key
		}
		if sink.Common().MaxTryTimes < 0 {
			problems.Addf(key+".max_try_times", "must not be negative")
		}
		problems.Add(key, sink.Validate())
	}
}

// checkHTTP validates the syntax of Config.HTTP.
func checkHTTP(address string) (err error) {
	if address != "" {
		_, err = monitor.ParseAddress(address)
	}
	return err
}
