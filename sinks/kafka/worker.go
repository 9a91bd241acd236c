package kafka

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
)

// NewClient returns a client for the sink's brokers, with the sink's TLS and SASL
// settings. The options are applied after the sink's own.
//
// Deprecated: Exported only for Millrace's own packages.
func (c *Config) NewClient(stream string, options ...kgo.Opt) (*kgo.Client, error) {
	s, err := newSink(c, sinks.Env{Stream: stream})
	if err != nil {
		return nil, err
	}
	l, err := s.brokers.Dial(options...)
	if err != nil {
		return nil, err
	}
	return l.Client(), nil
}

// StateTopicOf returns the name of the sink's state topic in a stream.
//
// Deprecated: Exported only for Millrace's own packages.
func (c *Config) StateTopicOf(stream string) (string, error) {
	s, err := newSink(c, sinks.Env{Stream: stream})
	if err != nil {
		return "", err
	}
	return s.state.Name, nil
}

// PrepareStateTopic makes one attempt to find the state topic, or to create it if
// CreateTopics allows, and returns its name. It does not disturb a running stream.
//
// Deprecated: Exported only for Millrace's own packages.
func (c *Config) PrepareStateTopic(ctx context.Context, env sinks.Env) (string, error) {
	s, err := newSink(c, env)
	if err != nil {
		return "", err
	}
	return s.state.Name, s.brokers.Once(ctx, func(l *broker.Link) error {
		log, err := s.state.Open(l, s.state.Create)
		if err == nil && log == nil {
			return s.state.Missing()
		}
		return err
	})
}

// InCluster returns the sink configuration for a cluster worker. Such a sink has no
// fallback, and starts only from Kafka's checkpoint. It claims the stream only inside
// whileOwner, which must cancel the claim's context before the stream can be assigned
// to another worker.
//
// The sink returns ErrReplaced only for a claim from outside the cluster. Between
// workers, the coordinator decides who owns the stream, not the last claim.
//
// Deprecated: Exported only for Millrace's own packages.
func (c *Config) InCluster(name string, whileOwner func(ctx context.Context, claim func(context.Context) error) error) sinks.Config {
	config := *c
	config.Fallback = FallbackConfig{}
	return &workerConfig{Config: &config, claimPrefix: name + "/", whileOwner: whileOwner}
}

type workerConfig struct {
	*Config
	claimPrefix string // the prefix of every worker's claim ID
	whileOwner  func(context.Context, func(context.Context) error) error
}

func (c *workerConfig) NewSender(env sinks.Env) (sinks.Sender, error) {
	// Use a separate directory, to avoid a fallback left by a process outside the cluster.
	env.StateDir = filepath.Join(env.StateDir, "cluster")
	sender, err := c.Config.NewSender(env)
	if err != nil {
		return nil, err
	}
	s := &workerSender{KafkaSender: sender.(*KafkaSender), config: c}
	s.writer.claim.ID = c.claimPrefix + s.writer.claim.ID
	return s, nil
}

type workerSender struct {
	*KafkaSender
	config *workerConfig
}

// Start reads the local checkpoint, which may be days old, only to distinguish a lost
// state topic from a new one.
func (s *workerSender) Start(ctx context.Context) (*change.Checkpoint, error) {
	local, err := s.ledger.load()
	if err != nil {
		s.sink.env.Log.Warn("ignoring the local copy of the checkpoint", "error", err)
	}
	held, err := s.start(ctx, local, false, func(ctx context.Context) error { return s.config.whileOwner(ctx, s.writer.connect) })
	return held, s.attribute(ctx, err)
}

func (s *workerSender) Send(ctx context.Context, batch *change.Batch) error {
	return s.attribute(ctx, s.KafkaSender.Send(ctx, batch))
}

// attribute keeps ErrReplaced only if a process outside the cluster is known to hold the claim.
func (s *workerSender) attribute(ctx context.Context, err error) error {
	if !errors.Is(err, ErrReplaced) {
		return err
	}
	var last statetopic.Claim
	lookErr := s.sink.brokers.Once(ctx, func(l *broker.Link) error {
		log, err := s.sink.state.Open(l, false)
		if log != nil {
			last, err = log.LastClaim()
		}
		return err
	})
	switch {
	case lookErr != nil:
		return fmt.Errorf("checking which process has claimed the stream: %w", lookErr)
	case strings.HasPrefix(last.ID, s.config.claimPrefix):
		return fmt.Errorf("another worker, on host %q, has claimed the stream", last.Host)
	}
	return err
}
