package topics

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// Limits tells encoders the largest record that each topic accepts. Encoders run ahead
// of the sender, so Limits queries Kafka itself.
type Limits struct {
	policy  *Policy
	brokers broker.Options
	ctx     context.Context

	mu     sync.Mutex
	topics map[string]knownLimit
	quiet  time.Time // after a failed query, Kafka is not asked again until this time
}

type knownLimit struct {
	size    int
	expires time.Time
}

// ConfiguredLimit returns the largest record that fits every topic as it is created.
func (p *Policy) ConfiguredLimit() int {
	limit := p.limitUnder(p.Config)
	for _, group := range p.Groups {
		limit = min(limit, p.limitUnder(group.Config))
	}
	return limit
}

func (p *Policy) limitUnder(config map[string]string) int {
	largest := min(int(p.MaxRecordSize), p.RequestRoom-layout.Framing)
	if limit, err := strconv.Atoi(config[broker.MaxMessageBytes]); err == nil {
		return min(largest, limit-layout.Framing)
	}
	return largest
}

// NewLimits returns Limits that ask Kafka until ctx ends.
func (p *Policy) NewLimits(ctx context.Context, brokers broker.Options) *Limits {
	return &Limits{policy: p, brokers: brokers, ctx: ctx, topics: map[string]knownLimit{}}
}

// Of returns the largest record that fits the topic of a route. While Kafka is
// unavailable, it returns the last known limit, or the one that the topic would be
// created with. It fails only if the pipeline ends while e waits for Kafka.
func (l *Limits) Of(e *change.Event, route string) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known, asked := l.topics[route]
	if !asked {
		known.size = l.policy.limitUnder(l.policy.groupOf(route).Config)
	}
	now := time.Now()
	if now.Before(known.expires) || now.Before(l.quiet) {
		return known.size, nil
	}
	var topic *broker.Topic
	var unanswered error
	err := e.Wait("Kafka", func(ctx context.Context, _ func(error)) error {
		topic, unanswered = l.ask(ctx, route)
		return ctx.Err()
	})
	switch {
	case err != nil:
		return 0, err
	case unanswered != nil:
		l.quiet = time.Now().Add(MaxAge)
	case topic.Missing(): // about to be created, perhaps with a lower limit than we request
		known.expires = now.Add(time.Second)
	default:
		known = knownLimit{min(int(l.policy.MaxRecordSize), l.policy.MessageLimit(topic)-layout.Framing), now.Add(MaxAge)}
	}
	l.topics[route] = known
	return known.size, nil
}

func (l *Limits) ask(ctx context.Context, route string) (topic *broker.Topic, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	err = l.brokers.Once(ctx, func(link *broker.Link) error {
		located, err := l.policy.Locate(link, route)
		topic = located[route]
		if err != nil || topic.Missing() {
			return err
		}
		return link.Configure(topic)
	})
	return topic, err
}
