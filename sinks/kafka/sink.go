package kafka

import (
	"cmp"
	"fmt"
	"log/slog"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

// sink is a valid Config joined with its stream, and the names that follow from
// the two. It never changes.
type sink struct {
	Config
	env sinks.Env

	template        *routing.Template
	ddlTopic        string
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
	ddl, err := routing.ParseTemplate("{name}.ddl", env.Stream)
	if err != nil {
		return nil, err
	}
	s.ddlTopic = ddl.Topic(change.TableName{})
	if s.template, err = routing.ParseTemplate(c.Topic, env.Stream, s.ddlTopic, s.stateTopic); err != nil {
		return nil, err
	}
	if routing.Collide(s.stateTopic, s.ddlTopic) || routing.Collide(s.stateTopic, s.fixedTopic()) {
		return nil, &sinks.KeyError{Key: "state_topic", Err: fmt.Errorf("%s would hold messages too: give the state a topic of its own", s.stateTopic)}
	}
	return s, nil
}

func (s *sink) transactional() bool { return s.Delivery == exactlyOnce }

// fixedTopic returns the topic of all tables, or "" if they have several.
func (s *sink) fixedTopic() string {
	if !s.template.Fixed() {
		return ""
	}
	return s.template.Topic(change.TableName{})
}

// onlyDDL reports whether topic holds DDL messages and no rows.
func (s *sink) onlyDDL(topic string) bool { return topic == s.ddlTopic && topic != s.fixedTopic() }

// mayBeRenamed reports whether topic gives way to an existing one that it
// collides with. A name that the user spelled out does not.
func (s *sink) mayBeRenamed(topic string) bool { return !s.template.Fixed() && topic != s.ddlTopic }
