package connector

import (
	"context"
	"log/slog"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka"
	"github.com/millrace-cdc/millrace/sinks/kafka/cuts"
)

// WaitOptions say what Wait waits for.
type WaitOptions struct {
	// GTIDs are the transactions to wait for. The default is everything that the source has
	// committed so far.
	GTIDs change.GTIDSet
	// Sink names a Kafka sink. The default is all Kafka sinks.
	Sink string
	// Cut also waits for a cut that includes those transactions, at the sinks that write cuts.
	Cut bool
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// Wait returns nil once the transactions are in Kafka and the initial snapshot, if any, is
// complete. It keeps waiting through outages and while the stream is not running, so give ctx a deadline.
func Wait(ctx context.Context, config Config, options WaitOptions) error {
	return (&Streams{Configs: []Config{config}}).Wait(ctx, options)
}

// Wait is [Wait] for each stream.
func (s *Streams) Wait(ctx context.Context, options WaitOptions) error {
	specs, err := specsOf(options.Log, s.Configs...)
	if err != nil {
		return err
	}
	_, err = admin.Each(ctx, specs, func(ctx context.Context, spec *stream.Spec) ([]struct{}, error) {
		return nil, admin.Wait(ctx, spec, admin.WaitOptions{GTIDs: options.GTIDs, Sink: options.Sink, Cut: options.Cut})
	})
	return err
}

// CutOptions say which cut FindCut returns.
type CutOptions struct {
	// At asks for the first cut that includes all changes committed before this time. The default
	// is the newest.
	At time.Time
	// Sink names a Kafka sink. The default is the first that writes cuts.
	Sink string
}

// FindCut reads a cut of one stream from its topic. If no such cut has been written, the error is
// [kafka.ErrNoCut].
func FindCut(ctx context.Context, config Config, options CutOptions) (*cuts.Cut, error) {
	spec, err := config.spec(quiet)
	if err != nil {
		return nil, err
	}
	return admin.Cut(ctx, spec, options.Sink, options.At)
}

// TailOptions say what Tail shows.
type TailOptions struct {
	// Tables has patterns as in source.tables. The default is every message.
	Tables []string
	// Sink names a Kafka sink. The default is the first.
	Sink string
	// Last is how many of each stream's most recent messages to show. A negative number means all.
	Last int
	// Follow keeps showing new messages until the context ends.
	Follow bool
	// Log defaults to slog.Default().
	Log *slog.Logger
}

// Tail shows the committed messages of a Kafka sink's topics, whatever their format.
func Tail(ctx context.Context, config Config, options TailOptions, show func(*kafka.TailLine) error) error {
	return (&Streams{Configs: []Config{config}}).Tail(ctx, options, show)
}

// Tail is [Tail] for each stream. Calls of show never overlap.
func (s *Streams) Tail(ctx context.Context, options TailOptions, show func(*kafka.TailLine) error) error {
	specs, err := specsOf(options.Log, s.Configs...)
	if err != nil {
		return err
	}
	return admin.Tail(ctx, specs, admin.TailOptions{Tables: options.Tables, Sink: options.Sink, Last: options.Last, Follow: options.Follow}, show)
}
