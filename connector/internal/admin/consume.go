package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
	"github.com/millrace-cdc/millrace/sinks/kafka/cuts"
)

// kafkaSink is a Kafka sink as its consumers see it.
type kafkaSink struct {
	*stream.Sink
	config *kafka.Config
	reader *kafka.Reader
}

// kafkaSinks returns the one of that name, or all for "". With withCuts it passes over
// those that write none. It is an error if none is left.
func kafkaSinks(s *stream.Sinks, name string, withCuts bool) (found []kafkaSink, err error) {
	for _, sink := range s.All {
		if config, isKafka := sink.Config.(*kafka.Config); isKafka && (name == "" || name == config.Name) {
			reader, err := config.NewReader(s.Env(config.Name))
			if err != nil {
				return nil, err
			}
			found = append(found, kafkaSink{sink, config, reader})
		}
	}
	switch {
	case found == nil && name != "":
		err = fmt.Errorf("no Kafka sink is named %q", name)
	case found == nil:
		err = errors.New("there is no Kafka sink: add one, or give --kafka BROKERS")
	case withCuts:
		if found = slices.DeleteFunc(found, func(sink kafkaSink) bool { return sink.config.Cuts == nil }); len(found) == 0 {
			err = errors.New("the Kafka sink writes no cuts: give it the key cuts, and restart the stream")
		}
	}
	if err != nil {
		return nil, &problem.ConfigError{Key: "sinks", Err: err}
	}
	return found, nil
}

func (s kafkaSink) inspect(ctx context.Context) (sinks.Progress, error) {
	return s.Sender.(sinks.Inspector).Inspect(ctx)
}

// explainRead is Explain for an error of the reader.
func (s kafkaSink) explainRead(err error) error {
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = fmt.Errorf("%w; this command needs the ACL Read on that topic, which a stream does not", err)
	}
	return s.Explain(err)
}

// Cut asks the sink of that name, or the first that writes cuts. See kafka.Reader.Cut.
func Cut(ctx context.Context, spec *stream.Spec, sink string, at time.Time) (*cuts.Cut, error) {
	return stream.WithSinks(spec, func(s *stream.Sinks) (*cuts.Cut, error) {
		found, err := kafkaSinks(s, sink, true)
		if err != nil {
			return nil, err
		}
		cut, err := found[0].reader.Cut(ctx, at)
		return cut, found[0].explainRead(err)
	})
}

// TailOptions are those of connector.TailOptions.
type TailOptions struct {
	Tables []string
	Sink   string
	Last   int
	Follow bool
}

// Tail shows the messages of the sink that the options name, or of the first Kafka sink.
func Tail(ctx context.Context, spec *stream.Spec, options TailOptions, show func(*kafka.TailLine) error) (err error) {
	s, err := stream.NewSinks(spec)
	if err != nil {
		return err
	}
	defer func() { err = problem.Join(err, s.Stop()) }()
	found, err := kafkaSinks(s, options.Sink, false)
	if err != nil {
		return err
	}
	sink, chosen := found[0], kafka.TailOptions{Last: options.Last, Follow: options.Follow}
	if len(options.Tables) > 0 {
		patterns, err := change.ParsePatterns(options.Tables...)
		if err != nil {
			return &problem.ConfigError{Key: "tables", Err: err}
		}
		chosen.Tables = func(table change.TableName) bool { return patterns.Match(table.String()) }
	}
	// What is followed may be yet to come.
	if err := checkTail(ctx, spec, sink, options.Tables); errors.Is(err, errNothingToTail) && options.Follow {
		spec.Log.Warn("there is nothing to show so far", "because", err)
	} else if err != nil {
		return err
	}
	return sink.explainRead(sink.reader.Tail(ctx, chosen, show))
}

var errNothingToTail = errors.New("nothing has been delivered")

func checkTail(ctx context.Context, spec *stream.Spec, sink kafkaSink, tables []string) error {
	progress, err := sink.inspect(ctx)
	if err != nil {
		return sink.Explain(err)
	}
	if progress.Checkpoint == nil {
		return sink.Explain(fmt.Errorf("%w: it has no checkpoint under the name %q", errNothingToTail, spec.Name))
	}
	if _, err := spec.Filter.ChooseTables(spec.TablesAt(progress.Checkpoint), tables); err != nil {
		return fmt.Errorf("%w: %w", errNothingToTail, err)
	}
	return nil
}
