package txn

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/topics"
)

// ErrTopicChanged means that a new client is needed, because a client caches what it
// first learned about a topic.
var ErrTopicChanged = errors.New("a topic has changed")

// shape is the metadata of a destination topic.
type shape struct {
	name       string
	id         [16]byte
	partitions uint32
	limit      int // max.message.bytes
	compacted  bool
}

// catalog maps each route to its topic, and passes records to the producer.
type catalog struct {
	options  *Options
	link     *broker.Link
	producer producer
	topics   map[string]*topic // by route
	// distinct holds the tables whose keys are known to be safe for compaction.
	distinct map[change.TableName]bool
	// wasWritten reports whether a topic is known to hold records of ours, and so must not
	// be recreated.
	wasWritten func(topic string) bool
}

func newCatalog(o *Options, p *standardProducer, wasWritten func(topic string) bool) *catalog {
	return &catalog{options: o, link: p.link, producer: p, topics: map[string]*topic{}, distinct: map[change.TableName]bool{}, wasWritten: wasWritten}
}

func (c *catalog) shape(t *broker.Topic) shape {
	return shape{t.Name, t.ID, uint32(len(t.Leaders)), c.options.Topics.MessageLimit(t), broker.Compacts(t.Config[broker.CleanupPolicy])}
}

func (c *catalog) prepare(records []change.Record) error {
	if err := c.resolve(records); err != nil {
		return err
	}
	return c.screen(records)
}

// resolve adds each record's route to c.topics, if its topic exists or may be created.
func (c *catalog) resolve(records []change.Record) error {
	var due map[string]bool
	now, last := time.Now(), ""
	for i := range records {
		if route := records[i].Route.Topic; route != last {
			last = route
			if t := c.topics[route]; t == nil || now.Sub(t.checked) > topics.MaxAge {
				if due == nil {
					due = map[string]bool{}
				}
				due[route] = true
			}
		}
	}
	for routes := range slices.Chunk(slices.Collect(maps.Keys(due)), broker.TopicsPerRequest) {
		if err := c.learn(routes); err != nil {
			return err
		}
		c.link.Progress()
	}
	return nil
}

func (c *catalog) learn(routes []string) error {
	located, err := c.options.Topics.Locate(c.link, routes...)
	if err != nil {
		return err
	}
	names := map[string]string{} // by route
	described := map[string]*broker.Topic{}
	var missing []string
	for route, t := range located {
		switch {
		case !t.Missing():
			names[route], described[t.Name] = t.Name, t
		case c.topics[route] != nil || c.wasWritten(route) || c.wasWritten(routing.Alternative(route)):
			return fmt.Errorf("%w: %s no longer exists", ErrTopicChanged, route)
		case c.options.Topics.Create:
			missing = append(missing, route)
		}
	}
	if err := c.options.Topics.CreateFor(c.link, missing, names); err != nil {
		return err
	}
	described, err = c.link.Complete(described, slices.Collect(maps.Values(names))...)
	if err != nil {
		return err
	}
	for route, name := range names {
		shape := c.shape(described[name])
		if old := c.topics[route]; old != nil && old.shape != shape {
			return fmt.Errorf("%w: %s", ErrTopicChanged, name)
		}
		c.topics[route] = c.producer.register(route, shape, described[name].Leaders)
	}
	return nil
}

// produce writes records whose topics are resolved. Records for the topic suspect are
// sent one by one, so that the error can name the one that Kafka refuses.
func (c *catalog) produce(records []change.Record, suspect string) error {
	if err := c.add(records, suspect); err != nil {
		return err
	}
	return c.producer.flush()
}

func (c *catalog) add(records []change.Record, suspect string) error {
	var t *topic
	var route string
	for i := range records {
		r := &records[i]
		if t == nil || r.Route.Topic != route {
			route, t = r.Route.Topic, c.topics[r.Route.Topic]
		}
		alone := t.name == suspect
		if alone {
			if err := c.producer.flush(); err != nil {
				return err
			}
		}
		first := r.Route.Hash % t.partitions
		last := first
		if r.Route.Broadcast {
			first, last = 0, t.partitions-1
		}
		for number := first; number <= last; number++ {
			if err := c.producer.add(t, number, r); err != nil {
				return err
			}
		}
		if alone {
			if err := c.producer.flush(); err != nil {
				return c.options.refusedByBroker(records, i, err)
			}
		}
	}
	return nil
}
