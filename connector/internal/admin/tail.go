package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// TailOptions are those of connector.TailOptions.
type TailOptions struct {
	Tables []string
	Sink   string
	Last   int
	Follow bool
}

// Tail shows each stream's messages from the sink that the options name, or else from its first
// Kafka sink. Streams are shown one after another, except with Follow. Calls of show never overlap.
func Tail(ctx context.Context, specs []*stream.Spec, options TailOptions, show func(*kafka.TailLine) error) error {
	chosen := kafka.TailOptions{Last: options.Last, Follow: options.Follow}
	if len(options.Tables) > 0 {
		patterns, err := change.ParsePatterns(options.Tables...)
		if err != nil {
			return &problem.ConfigError{Key: "tables", Err: err}
		}
		chosen.Tables = func(table change.TableName) bool { return patterns.Match(table.String()) }
	}
	if err := checkTail(ctx, specs, options); err != nil {
		return err
	}
	var showing sync.Mutex
	showOne := func(line *kafka.TailLine) error {
		showing.Lock()
		defer showing.Unlock()
		return show(line)
	}
	tails, ctx := errgroup.WithContext(ctx)
	if !options.Follow {
		tails.SetLimit(1)
	}
	for _, spec := range specs {
		tails.Go(func() error {
			return withKafkaSink(spec, options.Sink, false, func(sink kafkaSink) error { return sink.reader.Tail(ctx, chosen, showOne) })
		})
	}
	return tails.Wait()
}

// checkTail distinguishes a wrong stream or table name from empty topics. With Follow the messages
// may still come, so it only warns.
func checkTail(ctx context.Context, specs []*stream.Spec, options TailOptions) error {
	lack := errors.New("no stream of this name has delivered to Kafka")
	var tables []change.TableName
	found, err := Each(ctx, specs, func(ctx context.Context, spec *stream.Spec) (captured [][]change.TableName, err error) {
		err = withKafkaSink(spec, options.Sink, false, func(sink kafkaSink) error {
			progress, err := sink.inspect(ctx)
			if progress.Checkpoint != nil {
				captured = append(captured, spec.TablesAt(progress.Checkpoint))
			}
			return err
		})
		return captured, err
	})
	if err != nil {
		return err
	}
	for _, captured := range found {
		lack, tables = nil, append(tables, captured...)
	}
	for _, text := range options.Tables {
		pattern, _ := change.ParsePatterns(text) // Tail has already validated the patterns
		if lack == nil && !slices.ContainsFunc(tables, func(table change.TableName) bool { return pattern.Match(table.String()) }) {
			lack = &problem.ConfigError{Key: "tables", Err: fmt.Errorf("%q matches no table that the stream captures", text)}
		}
	}
	if lack != nil && options.Follow {
		specs[0].Log.Warn("there may be no messages to show yet", "because", lack)
		return nil
	}
	return lack
}
