package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

// topicMaxAge is how long a change to a topic, such as more partitions, can go unnoticed.
const topicMaxAge = time.Minute

// errTopicChanged asks for a new client, because a client keeps what it first
// learned about a topic.
var errTopicChanged = errors.New("a topic has changed")

// topic is a topic that a producer writes to.
type topic struct {
	topicShape
	checked time.Time // zero if it must be looked at before its next use

	// These tell of the producer's window.
	used  bool
	spans []span // by partition
}

// span holds the places of a partition's first and last record, counted from 1.
type span struct{ first, last int }

type topicShape struct {
	name       string
	id         [16]byte
	partitions uint32
	limit      int // max.message.bytes
	compacted  bool
}

func (s *sink) shape(t *topicInfo) topicShape {
	return topicShape{t.name, t.id, uint32(len(t.leaders)), s.messageLimit(t), compacts(t.config[cleanupPolicy])}
}

// locate finds the topic of each route: the one of that name, or the one that
// stands in for it since the name collided with another topic's.
func (l *link) locate(routes ...string) (map[string]*topicInfo, error) {
	names := slices.Clone(routes)
	for _, route := range routes {
		if l.mayBeRenamed(route) {
			names = append(names, routing.Alternative(route))
		}
	}
	described, err := l.describe(names...)
	if err != nil {
		return nil, err
	}
	topics := make(map[string]*topicInfo, len(routes))
	for _, route := range routes {
		topics[route] = described[route]
		if other := described[routing.Alternative(route)]; l.mayBeRenamed(route) && other.err == nil {
			topics[route] = other
		}
	}
	return topics, nil
}

// resolve makes sure that p.topics knows the route of each record, as far as its
// topic exists or may be created.
func (p *producer) resolve(records []change.Record) error {
	var due map[string]bool
	now, last := time.Now(), ""
	for i := range records {
		if route := records[i].Route.Topic; route != last {
			last = route
			if t := p.topics[route]; t == nil || now.Sub(t.checked) > topicMaxAge {
				if due == nil {
					due = map[string]bool{}
				}
				due[route] = true
			}
		}
	}
	for routes := range slices.Chunk(slices.Collect(maps.Keys(due)), topicsPerRequest) {
		if err := p.learn(routes); err != nil {
			return err
		}
		p.progress(0)
	}
	return nil
}

func (p *producer) learn(routes []string) error {
	located, err := p.locate(routes...)
	if err != nil {
		return err
	}
	names := map[string]string{} // by route
	var missing []string
	for route, t := range located {
		switch {
		case !t.missing():
			names[route] = t.name
		case p.topics[route] != nil || p.wasWritten(route) || p.wasWritten(routing.Alternative(route)):
			return fmt.Errorf("%w: %s is gone", errTopicChanged, route)
		case p.CreateTopics:
			missing = append(missing, route)
		}
	}
	if err := p.createFor(missing, names); err != nil {
		return err
	}
	described, err := p.await(slices.Collect(maps.Values(names))...)
	if err != nil {
		return err
	}
	for route, name := range names {
		shape := p.shape(described[name])
		if old := p.topics[route]; old != nil && old.topicShape != shape {
			return fmt.Errorf("%w: %s", errTopicChanged, name)
		}
		p.register(route, shape)
	}
	return nil
}

// createFor creates the topics of routes and adds them to names.
func (p *producer) createFor(routes []string, names map[string]string) error {
	slices.Sort(routes)
	var specs []topicSpec
	for _, route := range routes {
		names[route], specs = route, append(specs, p.spec(route))
	}
	failures, err := p.create(specs...)
	if err != nil {
		return err
	}
	specs = nil
	for route, failure := range failures {
		// Our names are valid, so this one differs from another only in dots and underscores.
		if !errors.Is(failure, kerr.InvalidTopicException) || !p.mayBeRenamed(route) {
			return failure
		}
		names[route] = routing.Alternative(route)
		specs = append(specs, p.spec(names[route]))
		p.env.Log.Warn("Kafka takes a topic's name for that of another: using a longer one", "wanted", route, "topic", names[route])
	}
	if failures, err = p.create(specs...); err != nil {
		return err
	}
	return errors.Join(slices.Collect(maps.Values(failures))...)
}

func (s *sink) spec(name string) topicSpec {
	spec := topicSpec{
		name: name, partitions: s.Partitions, required: s.TopicConfig,
		preferred: map[string]string{maxMessageBytes: strconv.Itoa(int(s.MaxRecordSize) + framing)},
	}
	if s.onlyDDL(name) { // statements have one order and no key
		spec.partitions, spec.required = 1, maps.Clone(s.TopicConfig)
		delete(spec.required, cleanupPolicy)
	}
	return spec
}
