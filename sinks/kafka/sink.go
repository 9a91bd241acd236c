package kafka

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

// sink is a valid Config joined with its stream, and the names that follow from
// the two. It never changes.
type sink struct {
	Config
	env sinks.Env

	*layout
	stateTopic      string
	transactionalID string
}

func newSink(c *Config, env sinks.Env) (*sink, error) {
	if err := c.Validate(); err != nil {
		return nil, err
	}
	if env.Log == nil {
		env.Log = slog.With("stream", env.Stream, "sender", c.Name)
	}
	// The underscore keeps the state out of a subscription to {name}\..*
	identity := "millrace." + routing.Escape(env.Stream) + "." + routing.Escape(c.Name)
	s := &sink{Config: *c, env: env, stateTopic: cmp.Or(c.StateTopic, "_"+identity), transactionalID: cmp.Or(c.TransactionalID, identity)}
	if len(s.stateTopic) > routing.MaxName {
		s.stateTopic = routing.Alternative(s.stateTopic)
	}
	var err error
	if s.layout, err = c.newLayout(env.Stream, s.stateTopic); err != nil {
		return nil, err
	}
	s.env.Topic = s.topicOf
	holdsState := func(topic string) bool { return routing.Collide(topic, s.stateTopic) }
	if holdsState(s.ddlTopic) || slices.ContainsFunc(s.fixedTopics, holdsState) {
		return nil, &sinks.KeyError{Key: "state_topic", Err: fmt.Errorf("%s would hold messages too: give the state a topic of its own", s.stateTopic)}
	}
	return s, nil
}

func (s *sink) transactional() bool { return s.Delivery == exactlyOnce }
