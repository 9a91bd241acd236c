// Package topics finds and creates the topics that a sink's records go to.
package topics

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// MaxAge is how long a change to a topic, such as more partitions, can go unnoticed.
const MaxAge = time.Minute

// DefaultLimit is the broker's default max.message.bytes.
const DefaultLimit = 1048588

// Policy is what a sink's configuration says about its topics. It is immutable.
type Policy struct {
	Layout *layout.Layout
	// Create allows creating missing topics, with the next three settings.
	Create               bool
	Partitions, Replicas int
	Config               map[string]string
	// Groups override those settings for some topics.
	Groups        []Group
	MaxRecordSize sinks.Size
	// RequestRoom is that of broker.Options.
	RequestRoom int
}

// Spec returns a topic as it is created.
func (p *Policy) Spec(name string) broker.TopicSpec {
	group := p.groupOf(name)
	spec := broker.TopicSpec{
		Name: name, Partitions: group.Partitions, Replicas: group.Replicas, Required: group.Config,
		Preferred: map[string][]string{broker.MaxMessageBytes: broker.MessageLimits(int(p.MaxRecordSize) + layout.Framing)},
	}
	if p.Layout.OnlyDDL(name) || p.Layout.IsMetadata(name) || name == p.Layout.CutsTopic { // these need a total order, and no message supersedes another
		spec.Partitions, spec.Required = 1, maps.Clone(group.Config)
		delete(spec.Required, broker.CleanupPolicy)
	}
	return spec
}

// MessageLimit returns a topic's max.message.bytes, or what fits a request if that is less.
// If the setting cannot be read, it uses the value in topic_config.
func (p *Policy) MessageLimit(t *broker.Topic) int {
	limit, err := strconv.Atoi(cmp.Or(t.Config[broker.MaxMessageBytes], p.groupOf(t.Name).Config[broker.MaxMessageBytes]))
	if err != nil {
		limit = DefaultLimit
	}
	return min(limit, p.RequestRoom)
}

// Locate finds the topic of each route. That is the topic with the route's name, or its
// substitute if the name collided with another topic.
func (p *Policy) Locate(l *broker.Link, routes ...string) (map[string]*broker.Topic, error) {
	names := slices.Clone(routes)
	for _, route := range routes {
		if p.Layout.MayBeRenamed(route) {
			names = append(names, routing.Alternative(route))
		}
	}
	described, err := l.Describe(names...)
	if err != nil {
		return nil, err
	}
	topics := make(map[string]*broker.Topic, len(routes))
	for _, route := range routes {
		topics[route] = described[route]
		if other := described[routing.Alternative(route)]; p.Layout.MayBeRenamed(route) && other.Err == nil {
			topics[route] = other
		}
	}
	return topics, nil
}

// CreateMissing creates those of the routes' topics that do not exist.
func (p *Policy) CreateMissing(l *broker.Link, routes []string) error {
	for routes := range slices.Chunk(routes, broker.TopicsPerRequest) {
		located, err := p.Locate(l, routes...)
		if err != nil {
			return err
		}
		missing := slices.DeleteFunc(slices.Clone(routes), func(route string) bool { return !located[route].Missing() })
		if err := p.CreateFor(l, missing, map[string]string{}); err != nil {
			return err
		}
		l.Progress()
	}
	return nil
}

// CreateFor creates the topics of routes and adds them to names.
func (p *Policy) CreateFor(l *broker.Link, routes []string, names map[string]string) error {
	slices.Sort(routes)
	var specs []broker.TopicSpec
	for _, route := range routes {
		names[route], specs = route, append(specs, p.Spec(route))
	}
	failures, err := l.Create(specs...)
	if err != nil {
		return err
	}
	specs = nil
	for route, failure := range failures {
		// Our names are valid, so this one must collide with a name that differs only in dots
		// and underscores.
		if !errors.Is(failure, kerr.InvalidTopicException) || !p.Layout.MayBeRenamed(route) {
			return failure
		}
		names[route] = routing.Alternative(route)
		specs = append(specs, p.Spec(names[route]))
		l.Options().Log.Warn("topic name collides with an existing topic ('.' and '_' are equivalent); adding a hash suffix", "wanted", route, "topic", names[route])
	}
	if failures, err = l.Create(specs...); err != nil {
		return err
	}
	return errors.Join(slices.Collect(maps.Values(failures))...)
}
