package cli

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/filedump"
)

func (a *app) dumpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dump",
		Short: "List, print or replay a file dump",
		Long: `Read a file sink's dump, a Kafka sink's fallback, or the dump of missed records.
These commands are safe to run while a stream writes to the dump.`,
		Example: `  millrace dump ls ./dump
  millrace dump cat ./dump --table shop.orders --follow`,
		Args: noArgs,
		RunE: needsSubcommand,
	}
	cmd.AddCommand(dumpLsCommand(), a.dumpCatCommand(), a.dumpReplayCommand())
	return cmd
}

func (a *app) warnOfGap() {
	a.log.Warn("retention removed segments before they were read, so the output has a gap")
}

// warnOfIdleFilters logs each name or pattern that matches nothing in the whole dump. It searches
// concurrently with the caller's read, and stops at each filter's first match.
func (a *app) warnOfIdleFilters(ctx context.Context, dir string, q filedump.Query) (wait func()) {
	var looking sync.WaitGroup
	errFound := errors.New("found")
	look := func(filter string, only filedump.Query) {
		// The caller's own read reports any other error.
		if filedump.Read(ctx, dir, only, func(*change.Record) error { return errFound }) == nil {
			a.log.Warn("a filter matches nothing in the dump; `millrace dump ls` lists its databases", "filter", filter)
		}
	}
	looking.Go(func() {
		for _, database := range q.Databases {
			look("--database "+database, filedump.Query{Databases: []string{database}})
		}
		for _, table := range q.Tables {
			look("--table "+table, filedump.Query{Tables: []string{table}})
		}
		if q.Sink != "" {
			look("--missed-by "+q.Sink, filedump.Query{Sink: q.Sink})
		}
	})
	return looking.Wait
}

func oneDir(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usagef("give exactly one argument, the dump's directory")
	}
	return nil
}

// queryFlags choose among a dump's records.
type queryFlags struct {
	databases, tables  []string
	missedBy           string
	from, since, until string
}

func (f *queryFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.databases, "database", nil, "only the databases that match `PATTERN`")
	flags.StringArrayVar(&f.tables, "table", nil, "only the tables that match `PATTERN`, a database.table glob or /regex/")
	flags.StringVar(&f.from, "from", "", "only transactions that start at or after `FILE:POS`")
	flags.StringVar(&f.since, "since", "", "only transactions at or after this `TIME`: 2026-03-01T12:00:00Z, "+
		"or an age such as 15m or 7d")
	flags.StringVar(&f.until, "until", "", "only transactions up to this `TIME`")
	flags.StringVar(&f.missedBy, "missed-by", "", "in the dump of missed records, only those of this `SINK`")
}

func (f *queryFlags) query(now time.Time) (filedump.Query, error) {
	q := filedump.Query{Databases: splitPatterns(f.databases), Tables: splitPatterns(f.tables), Sink: f.missedBy}
	var problems []error
	check := func(flag string, err error) {
		if err != nil {
			problems = append(problems, usagef("%s: %w", flag, err))
		}
	}
	_, err := change.ParsePatterns(q.Tables...)
	check("--table", err)
	for _, database := range q.Databases {
		if strings.HasPrefix(database, "/") { // anything else is a name or a glob, and is always valid
			_, err = change.ParsePatterns(database)
			check("--database", err)
		}
	}
	if f.from != "" {
		q.From, err = change.ParsePosition(f.from)
		check("--from", err)
	}
	q.Since, err = parseTime(f.since, now)
	check("--since", err)
	q.Until, err = parseTime(f.until, now)
	check("--until", err)
	if !q.Until.IsZero() && q.Until.Before(q.Since) {
		check("--until", errors.New("it is earlier than --since"))
	}
	return q, errors.Join(problems...)
}

// parseTime reads a time with its zone, or an age. Empty text is the zero time.
func parseTime(text string, now time.Time) (time.Time, error) {
	if strings.TrimSpace(text) == "" {
		return time.Time{}, nil
	}
	return connector.ParseTime(text, now)
}
