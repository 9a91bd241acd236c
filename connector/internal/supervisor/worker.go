package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/cluster"
	"github.com/millrace-cdc/millrace/connector/internal/runner"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// worker is the host that runs the streams that its cluster assigns to it. It joins the group once
// for each distinct set of brokers and credentials, because one login may not see another's topics.
type worker struct {
	cluster string
	options runner.Options
	log     *slog.Logger

	seats []*seat
	// topics has the state topics of the streams that were last admitted.
	topics map[*stream.Spec]string
}

// seat is one group membership.
type seat struct {
	access *kafka.Config
	member *cluster.Member
	specs  []*stream.Spec
}

func newWorker(name string, options runner.Options, log *slog.Logger) *worker {
	return &worker{cluster: name, options: options, log: log}
}

func firstSink(spec *stream.Spec) *kafka.Config { return spec.Sinks[0].(*kafka.Config) }

func sameAccess(a, b *kafka.Config) bool {
	return stream.BrokerSet(a) == stream.BrokerSet(b) && reflect.DeepEqual(a.TLS, b.TLS) && reflect.DeepEqual(a.SASL, b.SASL)
}

func (*worker) exhausted() <-chan struct{} { return nil }

func (w *worker) admit(specs []*stream.Spec) error {
	topics := map[*stream.Spec]string{}
	for i, spec := range specs {
		topic, err := firstSink(spec).StateTopicOf(spec.Name)
		if err != nil {
			return named(spec, len(specs), err)
		}
		topics[spec] = topic
		for _, other := range specs[:i] {
			if topics[other] == topic && sameAccess(firstSink(other), firstSink(spec)) {
				return fmt.Errorf("streams %s and %s share state topic %s: give each its own", other.Name, spec.Name, topic)
			}
		}
	}
	w.topics = topics
	return nil
}

func (w *worker) replace(ctx context.Context, gone, added []*stream.Spec) {
	first := w.seats == nil
	var names []string
	for _, spec := range gone {
		names = append(names, spec.Name)
	}
	w.eachSeat(func(s *seat) {
		s.member.Withdraw(names)
		s.specs = without(s.specs, gone)
	})

	offers := map[*seat][]cluster.Stream{}
	for _, spec := range added {
		c := &clusterStream{cluster: w.cluster, spec: spec, options: w.options, absent: !first}
		if first { // a worker that has not joined the cluster yet must not look like a ready standby
			c.show()
		}
		s := w.seatFor(ctx, spec)
		s.specs = append(s.specs, spec)
		offers[s] = append(offers[s], cluster.Stream{Name: spec.Name, Topic: w.topics[spec], Sink: firstSink(spec), Run: c.run, Idle: c.idle})
	}
	w.eachSeat(func(s *seat) {
		if len(s.specs) == 0 {
			s.member.Leave()
		} else {
			s.member.Offer(offers[s])
		}
	})
	w.seats = slices.DeleteFunc(w.seats, func(s *seat) bool { return len(s.specs) == 0 })
}

func (w *worker) seatFor(ctx context.Context, spec *stream.Spec) *seat {
	sink := firstSink(spec)
	if i := slices.IndexFunc(w.seats, func(s *seat) bool { return sameAccess(s.access, sink) }); i >= 0 {
		return w.seats[i]
	}
	s := &seat{access: sink, member: cluster.NewMember(ctx, w.cluster, w.log)}
	w.seats = append(w.seats, s)
	return s
}

func (w *worker) eachSeat(work func(*seat)) {
	var all sync.WaitGroup
	for _, s := range w.seats {
		all.Go(func() { work(s) })
	}
	all.Wait()
}

func (w *worker) close() error {
	w.eachSeat(func(s *seat) { s.member.Leave() })
	return nil
}

// clusterStream is a stream that this worker may own at times.
type clusterStream struct {
	cluster string
	spec    *stream.Spec
	options runner.Options
	// ended is set while the status shows the stream as starting, though it does not run.
	ended func(error)
	// absent is true if the status does not show the stream.
	absent bool
}

func (c *clusterStream) run(ctx context.Context, whileOwner cluster.Guard) {
	c.absent = false
	spec := *c.spec
	spec.Sinks = make([]sinks.Config, len(c.spec.Sinks))
	for i, sink := range c.spec.Sinks {
		spec.Sinks[i] = sink.(*kafka.Config).InCluster(c.cluster, whileOwner)
	}
	log, options := spec.Log.With("cluster", c.cluster), c.options
	options.Restart = func(failure error, wait time.Duration) bool {
		if errors.Is(failure, kafka.ErrReplaced) {
			return false
		}
		log.Error("the stream has failed and will be restarted", "error", failure, "wait", wait)
		return true
	}
	switch err := runner.Run(ctx, &spec, options); {
	case err == nil:
	case ctx.Err() != nil:
		log.Warn("the stream did not stop cleanly", "error", err)
	case !errors.Is(err, kafka.ErrReplaced):
		log.Error("the stream has failed", "error", err)
	default:
		log.Error("a process outside the cluster has taken over the stream; restart this worker to take it back", "error", err)
	}
}

func (c *clusterStream) show() {
	c.ended = func(error) {}
	// Any error here also fails the stream's run, which reports it.
	if ended, err := runner.Show(c.spec); err == nil {
		c.ended = ended
	}
}

// idle shows trouble in the status, or removes the stream from the status if trouble is nil.
func (c *clusterStream) idle(trouble error) {
	if trouble == nil && c.absent {
		return
	}
	if c.ended == nil {
		c.show()
	}
	c.ended(trouble)
	c.ended, c.absent = nil, trouble == nil
}
