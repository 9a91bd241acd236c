package connector

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/capture"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
)

// quiet is the logger for commands that report everything in their result.
var quiet = slog.New(slog.DiscardHandler)

// spec validates the configuration. The log defaults to slog.Default().
func (c Config) spec(log *slog.Logger) (*stream.Spec, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	if c.Shards != nil {
		return nil, ErrSharded
	}
	filter, err := capture.NewFilter(c.Source.rules())
	if err != nil {
		return nil, err
	}
	spec := &stream.Spec{
		Name: c.Name, Shard: c.Shard, Dir: filepath.Join(c.StateDir, c.Name), HTTP: c.HTTP, Log: cmp.Or(log, slog.Default()).With("stream", c.Name),
		TLS: c.Source.TLS, ServerID: c.Source.ServerID, Start: c.Source.Start, Filter: filter,
		ColumnRules: fmt.Sprintf("%q %q %q", c.Source.ExcludeColumns, c.Source.IncludeColumns, c.Source.MaskColumns),
		Workers:     c.Pipeline.Workers, Buffer: int64(c.Pipeline.Buffer), Sinks: c.sinksOrStdout(),
	}
	if spec.Snapshot, err = c.Snapshot.spec(); err != nil {
		return nil, err
	}
	if spec.Verify, err = c.verifySpec(); err != nil {
		return nil, err
	}
	if len(c.Source.Filters) > 0 {
		spec.ColumnRules += fmt.Sprintf(" %q", c.Source.Filters)
	}
	spec.Source = source.Options{
		// Random, not a hash of the name: two teams' streams may have the same name, and would
		// disconnect each other.
		ServerID:  cmp.Or(c.Source.ServerID, 1<<30+rand.Uint32N(1<<30)),
		Heartbeat: c.Source.Heartbeat, SemiSync: c.Source.SemiSync, Security: c.Source.security(),
		SchemaFile: c.Source.SchemaFile, NoShadowing: c.Source.AssumeNoShadowing, Captures: filter.Table, Log: spec.Log,
	}
	spec.Source.Queries = slices.ContainsFunc(spec.Sinks, sendsQueries)
	urls := c.Source.URLs
	if c.Source.URL != "" {
		urls = []string{c.Source.URL}
	}
	for _, url := range urls {
		address, err := mysqlconn.ParseURL(url)
		if err != nil {
			return nil, err
		}
		spec.Addresses = append(spec.Addresses, address)
	}
	return spec, nil
}

func (s SourceConfig) rules() capture.Rules {
	rules := capture.Rules{Tables: s.Tables, ExcludeTables: s.ExcludeTables, IncludeColumns: s.IncludeColumns, ExcludeColumns: s.ExcludeColumns}
	rules.Databases = s.Databases
	for _, mask := range s.MaskColumns {
		rules.Masks = append(rules.Masks, capture.Mask{Columns: mask.Columns, With: mask.mask()})
	}
	for _, filter := range s.Filters {
		rules.Rows = append(rules.Rows, capture.Rows(filter))
	}
	rules.SkipUnchanged = s.SkipUnchanged
	return rules
}

// specsOf validates configurations, and returns the streams that they stand for.
func specsOf(log *slog.Logger, configs ...Config) (specs []*stream.Spec, err error) {
	for _, config := range configs {
		if err := config.Validate(); err != nil {
			return nil, err
		}
		for _, own := range config.Split() {
			spec, err := own.spec(log)
			if err != nil {
				return nil, err
			}
			specs = append(specs, spec)
		}
	}
	return specs, nil
}

// besideEach is beside for each shard, if there are any, and concatenates the results.
func besideEach[T any](ctx context.Context, config Config, command func(context.Context, *stream.Spec) ([]T, error)) ([]T, error) {
	specs, err := specsOf(quiet, config)
	if err != nil {
		return nil, err
	}
	return admin.Each(ctx, specs, command)
}

// beside runs a command that changes no checkpoint and logs nothing.
func beside[T any](ctx context.Context, config Config, command func(context.Context, *stream.Spec) (T, error)) (result T, err error) {
	spec, err := config.spec(quiet)
	if err != nil {
		return result, err
	}
	return command(ctx, spec)
}

// apply executes a plan, with the default logger.
func apply(ctx context.Context, config Config, plan func(context.Context, *stream.Spec) error) error {
	spec, err := config.spec(nil)
	if err != nil {
		return err
	}
	return plan(ctx, spec)
}
