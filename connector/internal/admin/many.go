package admin

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// atOnce limits how many streams a command works on concurrently, which bounds its connections and
// memory.
const atOnce = 4

func each[T any](items []T, work func(i int, item T)) {
	var working errgroup.Group
	working.SetLimit(atOnce)
	for i, item := range items {
		working.Go(func() error {
			work(i, item)
			return nil
		})
	}
	_ = working.Wait() // the goroutines return no error
}

// Each runs a command for several streams, and concatenates the results in order. A failing stream
// does not stop the others, and its error names it.
func Each[T any](ctx context.Context, specs []*stream.Spec, command func(context.Context, *stream.Spec) ([]T, error)) ([]T, error) {
	results, errs := make([][]T, len(specs)), make([]error, len(specs))
	each(specs, func(i int, spec *stream.Spec) {
		results[i], errs[i] = command(ctx, spec)
		if errs[i] != nil && len(specs) > 1 {
			errs[i] = fmt.Errorf("%s: %w", Title(spec), errs[i])
		}
	})
	return slices.Concat(results...), problem.Join(errs...)
}

// Title names a stream in output that covers several.
func Title(spec *stream.Spec) string { return "stream " + spec.Name }

// SharePatterns gives each stream the patterns that match at least one of its tables, because
// shards need not have the same tables. It returns the streams that get a pattern, and fails if a
// pattern matches in no stream. No patterns means all tables.
func SharePatterns(ctx context.Context, specs []*stream.Spec, patterns []string) (_ []*stream.Spec, shares map[*stream.Spec][]string, err error) {
	shares = map[*stream.Spec][]string{}
	if len(specs) == 1 || len(patterns) == 0 {
		for _, spec := range specs {
			shares[spec] = patterns
		}
		return specs, shares, nil
	}
	tables, err := Each(ctx, specs, func(ctx context.Context, spec *stream.Spec) ([][]change.TableName, error) {
		captured, err := spec.CapturedTables(ctx)
		return [][]change.TableName{captured}, err
	})
	if err != nil {
		return nil, nil, err
	}
	for _, pattern := range patterns {
		var unmatched error
		matched := false
		for i, spec := range specs {
			_, unmatched = spec.Filter.ChooseTables(slices.Clone(tables[i]), []string{pattern})
			if unmatched == nil {
				shares[spec], matched = append(shares[spec], pattern), true
			}
		}
		if !matched {
			return nil, nil, unmatched
		}
	}
	return slices.DeleteFunc(slices.Clone(specs), func(spec *stream.Spec) bool { return shares[spec] == nil }), shares, nil
}
