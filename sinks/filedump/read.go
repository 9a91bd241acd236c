package filedump

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
)

var (
	// ErrNoDump means that no dump was ever created in a directory.
	ErrNoDump = segment.ErrNoDump
	// ErrDamaged means that committed bytes are missing or altered.
	ErrDamaged = segment.ErrDamaged
)

// Summary describes a dump.
type Summary struct {
	// Checkpoint is nil before the first batch, and for a drained fallback.
	Checkpoint *change.Checkpoint
	// Databases are sorted by name.
	Databases []Database
}

// Database summarizes one database's segments.
type Database struct {
	// Name is empty for a fallback, which keeps all databases together, and for
	// events that have no database.
	Name     string
	Segments int
	Bytes    int64
	// Records counts rows and DDL.
	Records int64
	// These are the start positions and times of the first and the last transaction.
	FirstPosition, LastPosition change.Position
	FirstTime, LastTime         time.Time
}

// List describes a sink's dump, a fallback or a dump of missed records, even while it is being written.
func List(dir string) (*Summary, error) {
	stored, err := segment.Summarize(dir)
	if err != nil {
		return nil, err
	}
	summary := &Summary{Checkpoint: stored.Checkpoint}
	for _, c := range stored.Channels {
		summary.Databases = append(summary.Databases, Database{
			Name: c.Database, Segments: c.Segments, Bytes: c.Bytes, Records: c.Records,
			FirstPosition: c.First.Position, LastPosition: c.Last.Position,
			FirstTime: c.First.Time, LastTime: c.Last.Time,
		})
	}
	return summary, nil
}

// Query selects the records that match all of its non-zero fields.
type Query struct {
	// Databases holds names, globs or /regular expressions/.
	Databases []string
	// Tables holds database.table globs or /regular expressions/.
	Tables []string
	// Sink is the name of the sink that missed a record.
	Sink string
	// From is the lowest position at which a record's transaction may start.
	From change.Position
	// Since and Until bound the time of a record's transaction, both inclusive.
	Since, Until time.Time

	// Follow waits for more records. It stops when the dump's checkpoint is later than
	// Until, or with the context's error when the context ends.
	Follow bool
	// Overtaken, if set, is called when retention has removed segments ahead of the reader,
	// which continues with what is left.
	Overtaken func()
}

// Read calls visit with the rows and DDL up to the dump's checkpoint, in commit order.
// It takes no lock, so a writer may be running. A record is valid until visit returns,
// except its Tx, which may be kept. An error from visit ends Read.
func Read(ctx context.Context, dir string, q Query, visit func(*change.Record) error) error {
	databases, databasesErr := parseDatabases(q.Databases)
	tables, tablesErr := change.ParsePatterns(q.Tables...)
	if err := errors.Join(databasesErr, tablesErr); err != nil {
		return err
	}
	f := segment.Filter{Sink: q.Sink, From: q.From, Since: q.Since, Until: q.Until, Follow: q.Follow, Overtaken: q.Overtaken}
	if len(q.Databases)+len(q.Tables) > 0 {
		f.Database = func(name string) bool {
			return (len(q.Databases) == 0 || databases.Match(name)) && mayHoldTables(name, q.Tables)
		}
		f.Table = remember(func(name change.TableName) bool {
			return (len(q.Databases) == 0 || databases.Match(name.Database)) && (len(q.Tables) == 0 || tables.Match(dotted(name)))
		})
	}
	return segment.Read(ctx, dir, f, visit)
}

// parseDatabases also accepts bare database names, which ParsePatterns rejects.
func parseDatabases(texts []string) (change.Patterns, error) {
	patterns := make([]string, len(texts))
	for i, text := range texts {
		patterns[i] = strings.TrimSpace(text)
		if !isExpression(patterns[i]) && !strings.Contains(text, "*") {
			patterns[i] = "/" + regexp.QuoteMeta(patterns[i]) + "/"
		}
	}
	return change.ParsePatterns(patterns...)
}

func isExpression(pattern string) bool {
	return len(pattern) > 1 && pattern[0] == '/' && pattern[len(pattern)-1] == '/'
}

// mayHoldTables is false if every pattern names a different database literally.
func mayHoldTables(database string, patterns []string) bool {
	first, _, _ := strings.Cut(database, ".")
	for _, pattern := range patterns {
		pattern = strings.TrimSpace(pattern)
		if named, _, _ := strings.Cut(pattern, "."); isExpression(pattern) || strings.Contains(named, "*") || strings.EqualFold(named, first) {
			return true
		}
	}
	return len(patterns) == 0
}
