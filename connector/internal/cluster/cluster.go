// Package cluster spreads streams over workers with a Kafka consumer group.
//
// A stream's state topic has one partition, and whoever is assigned that partition
// runs the stream. Nothing is fetched or committed through the group. A worker
// subscribes to the streams that it has files for, so Kafka's stock
// cooperative-sticky balancer, run by any member, gives each stream to exactly one
// of the workers that know it, and leaves alone those that need not move.
//
// The group only says who should run a stream. What keeps two owners from both
// writing is the fence of the sink's transactions.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

const (
	// sessionTimeout is most of the time that a takeover takes. Brokers refuse
	// less than six seconds.
	sessionTimeout = 8 * time.Second
	heartbeat      = time.Second
	// rebalanceTimeout leaves a stream that moves time to finish its batch.
	rebalanceTimeout = 30 * time.Second

	firstRetryWait = time.Second
	maxRetryWait   = time.Minute
)

// Stream is a stream that this worker could run.
type Stream struct {
	Name string
	// Sink is the one whose state topic stands for the stream.
	Sink *kafka.Config
	// Run runs the stream until ctx ends or it fails.
	Run func(ctx context.Context, whileOwner Guard) error
	// Idle is called, never during Run, with the trouble that keeps this worker
	// from running the stream, or with nil if it is merely standing by.
	Idle func(trouble error)
}

// member is a worker's place in the group.
type member struct {
	group string
	log   *slog.Logger

	// mu is held through each of the client's callbacks. Running streams never take it.
	mu       sync.Mutex
	slots    map[string]*slot // by state topic
	troubled bool
	leaving  bool
}

// slot is a stream whose state topic exists.
type slot struct {
	Stream
	// stop is nil unless the stream is ours, and then done is closed when it has stopped.
	stop context.CancelFunc
	done chan struct{}
}

// Run is a member of a cluster until ctx ends, and waits out every outage. It
// reaches Kafka as the first stream's sink does.
func Run(ctx context.Context, name string, streams []Stream, log *slog.Logger) error {
	m := &member{group: "millrace." + name, log: log.With("cluster", name), slots: map[string]*slot{}}

	// All that can be are subscribed to at once, or each would cause a rebalance.
	topics, errs := make([]string, len(streams)), make([]error, len(streams))
	var preparing sync.WaitGroup
	turns := make(chan struct{}, 16)
	for i, stream := range streams {
		preparing.Go(func() {
			turns <- struct{}{}
			topics[i], errs[i] = m.prepare(ctx, stream)
			<-turns
		})
	}
	if preparing.Wait(); ctx.Err() != nil {
		return nil
	}
	for i, stream := range streams {
		// A topic's name is known even while Kafka is away.
		if first := slices.Index(topics, topics[i]); first < i && topics[i] != "" {
			return fmt.Errorf("streams %s and %s share state topic %s: give each its own", streams[first].Name, stream.Name, topics[i])
		}
		if errs[i] == nil {
			m.slots[topics[i]] = &slot{Stream: stream}
		}
	}

	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	client, err := streams[0].Sink.NewClient(streams[0].Name, m.options(connected)...)
	if err != nil {
		return err
	}
	client.PauseFetchTopics(topics...)
	for i, stream := range streams {
		if errs[i] != nil {
			preparing.Go(func() { m.addLate(ctx, client, stream) })
		}
	}
	for ctx.Err() == nil {
		client.PollFetches(ctx) // takes only errors, which OnGroupManageError has seen
	}
	preparing.Wait()
	m.leave(connected, client)
	disconnect()
	client.Close()
	return nil
}

func (m *member) options(ctx context.Context) []kgo.Opt {
	return []kgo.Opt{
		kgo.WithContext(ctx),
		kgo.ConsumerGroup(m.group),
		kgo.ConsumeTopics(slices.Collect(maps.Keys(m.slots))...),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(heartbeat),
		kgo.RebalanceTimeout(rebalanceTimeout),
		kgo.RequestTimeoutOverhead(sessionTimeout / 2),
		kgo.RetryTimeout(sessionTimeout),
		kgo.MetadataMinAge(heartbeat),
		kgo.MetadataMaxAge(30 * time.Second),
		kgo.OnPartitionsAssigned(m.assigned),
		kgo.OnPartitionsRevoked(m.revoked),
		kgo.OnPartitionsLost(m.revoked),
		kgo.WithHooks(m),
	}
}

func (m *member) prepare(ctx context.Context, stream Stream) (topic string, err error) {
	log := m.log.With("stream", stream.Name)
	if topic, err = stream.Sink.PrepareStateTopic(ctx, sinks.Env{Stream: stream.Name, Log: log}); err != nil && ctx.Err() == nil {
		log.Error("cannot offer to run the stream, and will try again", "error", err)
		stream.Idle(err)
	}
	return topic, err
}

// addLate subscribes to a stream as soon as its state topic can be had.
func (m *member) addLate(ctx context.Context, client *kgo.Client, stream Stream) {
	for wait := firstRetryWait; pause(ctx, wait); wait = min(2*wait, sessionTimeout) {
		if topic, err := m.prepare(ctx, stream); err == nil {
			m.mu.Lock()
			m.slots[topic] = &slot{Stream: stream}
			m.mu.Unlock()
			client.AddConsumeTopics(topic)
			return
		}
	}
}

// assigned ends each rebalance, also one that has brought nothing.
func (m *member) assigned(ctx context.Context, client *kgo.Client, added map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leaving {
		return
	}
	m.troubled = false
	ours := []string{}
	for topic, s := range m.slots {
		if s.stop == nil {
			s.Idle(nil)
			if !slices.Contains(added[topic], 0) {
				continue
			}
			var owned context.Context
			owned, s.stop = context.WithCancel(ctx)
			s.done = make(chan struct{})
			go func() {
				defer close(s.done)
				m.keepRunning(owned, s.Stream, lease{client, m.group}.guard)
			}()
		}
		ours = append(ours, s.Name)
	}
	slices.Sort(ours)
	m.log.Info("the cluster has assigned streams", "streams", ours, "standing_by_for", len(m.slots)-len(ours))
}

// revoked returns once the streams have stopped. Only then does the client let
// the group give them to others.
func (m *member) revoked(_ context.Context, _ *kgo.Client, taken map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.release(func(topic string) bool { return slices.Contains(taken[topic], 0) })
}

func (m *member) release(chosen func(topic string) bool) {
	var stopping []*slot
	for topic, s := range m.slots {
		if s.stop != nil && chosen(topic) {
			s.stop()
			stopping = append(stopping, s)
		}
	}
	for _, s := range stopping {
		<-s.done
		s.stop = nil
		s.Idle(nil)
		m.log.Info("gave the stream up", "stream", s.Name)
	}
}

// OnGroupManageError implements kgo.HookGroupManageError. The client has taken all
// streams away by now, and goes on trying to join.
func (m *member) OnGroupManageError(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.troubled || m.leaving {
		return
	}
	m.troubled = true
	if err = fmt.Errorf("consumer group %s: %w", m.group, err); errors.Is(err, kerr.GroupAuthorizationFailed) {
		err = fmt.Errorf("%w Workers need the ACL Read on it", err)
	}
	m.log.Warn("out of the cluster, and trying to join it", "error", err)
	for _, s := range m.slots {
		if s.stop == nil {
			s.Idle(err)
		}
	}
}

// leave stops the streams and then tells the coordinator, so that successors
// neither cut a batch short nor wait for the session to run out.
func (m *member) leave(ctx context.Context, client *kgo.Client) {
	m.mu.Lock()
	m.leaving = true
	m.release(func(string) bool { return true })
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout/2)
	defer cancel()
	if err := client.LeaveGroupContext(ctx); err != nil {
		m.log.Warn("could not take leave of the cluster, which will notice by itself", "error", err)
	}
}

// keepRunning runs a stream for as long as it is ours.
func (m *member) keepRunning(ctx context.Context, stream Stream, whileOwner Guard) {
	log := m.log.With("stream", stream.Name)
	for wait := firstRetryWait; ; wait = min(2*wait, maxRetryWait) {
		began := time.Now()
		err := stream.Run(ctx, whileOwner)
		switch {
		case ctx.Err() != nil:
			if err != nil {
				log.Warn("the stream did not stop cleanly", "error", err)
			}
			return
		case errors.Is(err, kafka.ErrReplaced):
			log.Error("a process outside the cluster has taken the stream; restart this worker to take it back", "error", err)
			return
		case time.Since(began) > maxRetryWait:
			wait = firstRetryWait
		}
		log.Error("the stream has failed, and will be started again", "error", err, "wait", wait)
		if !pause(ctx, wait) {
			return
		}
	}
}

// pause waits for about so long, and reports whether ctx is still alive.
func pause(ctx context.Context, about time.Duration) bool {
	select {
	case <-time.After(about*3/4 + rand.N(about/2)):
		return true
	case <-ctx.Done():
		return false
	}
}
