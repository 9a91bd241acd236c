package kafka

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/spool"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/topics"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/txn"
)

// sink combines a valid Config with its stream, in the form of options for the internal
// packages. It is immutable.
type sink struct {
	config Config
	env    sinks.Env

	layout  *layout.Layout
	brokers broker.Options
	topics  *topics.Policy
	state   statetopic.Topic
	txn     *txn.Options
}

func newSink(c *Config, env sinks.Env) (*sink, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	if env.Log == nil {
		env.Log = slog.With("stream", env.Stream, "sender", c.Name)
	}
	// The underscore keeps the state out of a subscription to {name}\..*
	identity := identityOf(env.Stream, c.Name)
	stateTopic := cmp.Or(c.StateTopic, "_"+identity)
	if len(stateTopic) > routing.MaxName {
		stateTopic = routing.Alternative(stateTopic)
	}
	l, err := c.newLayout(env.Stream, stateTopic)
	if err != nil {
		return nil, err
	}
	holdsState := func(topic string) bool { return routing.Collide(topic, stateTopic) }
	if holdsState(l.DDLTopic) || slices.ContainsFunc(l.FixedTopics, holdsState) {
		return nil, &sinks.KeyError{Key: "state_topic", Err: fmt.Errorf("%s would hold messages too: choose a topic that is used only for state", stateTopic)}
	}
	env.Topic, env.Merging = l.TopicOf, l.Merging

	s := &sink{config: *c, env: env, layout: l}
	s.brokers = broker.Options{
		Seeds: c.seeds(), TLS: c.TLS, SASL: broker.SASL(c.SASL), Network: c.network,
		SendTimeout: c.SendTimeout, MaxRecordSize: int(c.MaxRecordSize), MaxRequestSize: int(c.maxRequestSize()),
		Log: env.Log, Throttle: new(broker.Throttle),
	}
	s.topics = &topics.Policy{
		Layout: l, Create: c.CreateTopics, Partitions: c.Partitions, Replicas: c.ReplicationFactor,
		Config: c.TopicConfig, Groups: c.topicGroups(setting.NewProblems[sinks.KeyError]()), MaxRecordSize: c.MaxRecordSize, RequestRoom: s.brokers.RequestRoom(),
	}
	s.state = statetopic.Topic{Name: stateTopic, Create: c.CreateTopics, Replicas: c.ReplicationFactor}
	s.txn = &txn.Options{
		Brokers: s.brokers, Topics: s.topics, State: s.state, Compression: c.Compression, Urgent: env.SemiSync, Pace: txn.NewPace(s.brokers),
		MissRefused: c.CanMissEvent, MissOversize: c.OnOversize == oversizeMiss, AcceptLostTopics: c.AcceptLostTopics,
	}
	if c.Delivery == exactlyOnce {
		s.txn.TransactionalID = cmp.Or(c.TransactionalID, identity)
	}
	if c.Delivery == exactlyOnce && c.Producer != standardProducer {
		s.txn.Fast = s.txn.NewFastPath()
	}
	if c.Cuts != nil {
		s.txn.Cuts = &txn.Cuts{Topic: l.CutsTopic, Shard: c.Shard.Name, Key: identity, Every: c.Cuts.Interval(), Copying: env.Copying}
	}
	return s, nil
}

func identityOf(stream, sink string) string {
	return "millrace." + routing.Escape(stream) + "." + routing.Escape(sink)
}

func (s *sink) spools() bool { return s.config.Fallback.MaxSize > 0 }

func (s *sink) localPath() string { return filepath.Join(s.env.StateDir, spool.CheckpointName) }

func (s *sink) fallbackDir() string {
	return cmp.Or(s.config.Fallback.Dir, filepath.Join(s.env.StateDir, "fallback"))
}
