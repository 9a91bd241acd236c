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

// kafkaSinks returns the Kafka sink with that name, or all of them for "". With withCuts, it skips
// sinks that write no cuts. An empty result is an error.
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
		found = slices.DeleteFunc(found, func(sink kafkaSink) bool { return sink.config.Cuts == nil })
		if len(found) == 0 {
			err = errors.New("the Kafka sink writes no cuts: set its cuts key, and restart the stream")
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

// explainRead is Explain for an error from the reader.
func (s kafkaSink) explainRead(err error) error {
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = fmt.Errorf("%w; this command needs the ACL Read on that topic, although streaming does not", err)
	}
	return s.Explain(err)
}

// withKafkaSink runs work with the first sink that kafkaSinks returns.
func withKafkaSink(spec *stream.Spec, name string, withCuts bool, work func(kafkaSink) error) (err error) {
	s, err := stream.NewSinks(spec)
	if err != nil {
		return err
	}
	defer func() { err = problem.Join(err, s.Stop()) }()
	found, err := kafkaSinks(s, name, withCuts)
	if err != nil {
		return err
	}
	return found[0].explainRead(work(found[0]))
}

// Cut reads a cut from the named sink, or from the first that writes cuts. See kafka.Reader.Cut.
func Cut(ctx context.Context, spec *stream.Spec, name string, at time.Time) (cut *cuts.Cut, err error) {
	err = withKafkaSink(spec, name, true, func(sink kafkaSink) (err error) {
		cut, err = sink.reader.Cut(ctx, at)
		return err
	})
	return cut, err
}
