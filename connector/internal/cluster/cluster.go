// Package cluster spreads streams over workers with a Kafka consumer group.
//
// A stream's state topic has one partition, and whoever is assigned that partition
// runs the stream. Nothing is fetched or committed through the group. A worker
// subscribes to the streams that it has files for, so a cooperative-sticky
// balancer, run by any member, gives each stream to exactly one of the workers that
// know it, and leaves alone those that need not move.
//
// The group only says who should run a stream. What keeps two owners from both
// writing is the fence of the sink's transactions.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
)

// Stream is a stream that this worker could run.
type Stream struct {
	Name string
	// Topic is the state topic of Sink, and stands for the stream.
	Topic string
	Sink  *kafka.Config
	// Run runs the stream until ctx ends, or until it gives up.
	Run func(ctx context.Context, whileOwner Guard)
	// Idle is called, never during Run, with the trouble that keeps this worker
	// from running the stream, or with nil if it is merely standing by.
	Idle func(trouble error)
}

// Member is a worker's place in the group. It waits out every outage. Its methods are
// for one goroutine.
//
// A stream runs while it has a slot and its topic is owned. Withdraw and Offer change the
// first, and the group the second. So a stream that is withdrawn and offered again
// restarts where it is, and the group does not hear of it.
type Member struct {
	group string
	log   *slog.Logger
	// running ends all streams, and connected outlasts it to take leave.
	running, connected context.Context
	stop, disconnect   context.CancelFunc
	background         sync.WaitGroup

	// subscribing is held while the subscription changes, and is taken before mu.
	subscribing sync.Mutex
	subscribed  map[string]bool

	// mu is held through each of the client's callbacks. Running streams never take it.
	mu sync.Mutex
	// client is nil until a state topic has been found. It is set under both locks.
	client *kgo.Client
	slots  map[string]*slot // by state topic
	owned  map[string]bool
	// trouble is why the worker is out of the group.
	trouble error
}

// slot is a stream that has been offered.
type slot struct {
	Stream
	// offered ends when it is withdrawn.
	offered  context.Context
	withdraw context.CancelFunc
	// ready says that the state topic exists.
	ready bool
	// stop is nil unless the stream is ours, and then done is closed when it has stopped.
	stop context.CancelFunc
	done chan struct{}
}

// NewMember returns a member whose streams end with ctx. It joins with its first stream,
// and reaches Kafka as that one's sink does. The caller must call Leave.
func NewMember(ctx context.Context, cluster string, log *slog.Logger) *Member {
	m := &Member{
		group: "millrace." + cluster, log: log.With("cluster", cluster),
		subscribed: map[string]bool{}, slots: map[string]*slot{}, owned: map[string]bool{},
	}
	m.running, m.stop = context.WithCancel(ctx)
	m.connected, m.disconnect = context.WithCancel(context.WithoutCancel(ctx))
	return m
}

// Withdraw returns once the streams of these names have stopped. Offer or Leave must follow.
func (m *Member) Withdraw(names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(func(s *slot) bool { return slices.Contains(names, s.Name) })
}

func (m *Member) remove(chosen func(*slot) bool) {
	m.release(chosen)
	for topic, s := range m.slots {
		if chosen(s) {
			s.withdraw()
			s.Idle(nil)
			delete(m.slots, topic)
		}
	}
}

// Offer adds streams, and gives up those that were withdrawn and are not among them.
// It does not wait for Kafka.
func (m *Member) Offer(streams []Stream) {
	m.subscribing.Lock()
	defer m.subscribing.Unlock()
	var unknown []*slot
	m.mu.Lock()
	for _, stream := range streams {
		s := &slot{Stream: stream, ready: m.subscribed[stream.Topic]}
		s.offered, s.withdraw = context.WithCancel(m.running)
		m.slots[s.Topic] = s
		if s.ready {
			m.settle(s)
		} else {
			unknown = append(unknown, s)
		}
	}
	var gone []string
	for topic := range m.subscribed {
		if m.slots[topic] == nil {
			gone = append(gone, topic)
			delete(m.subscribed, topic)
		}
	}
	m.mu.Unlock()
	if gone != nil {
		m.client.PurgeTopicsFromConsuming(gone...)
	}
	m.background.Go(func() { m.prepareAll(unknown) })
}

// prepareAll subscribes at once to all that it can, or each would cause a rebalance.
func (m *Member) prepareAll(slots []*slot) {
	errs := make([]error, len(slots))
	var preparing sync.WaitGroup
	turns := make(chan struct{}, 16)
	for i, s := range slots {
		preparing.Go(func() {
			turns <- struct{}{}
			errs[i] = m.prepare(s)
			<-turns
		})
	}
	preparing.Wait()
	var found []*slot
	for i, s := range slots {
		if errs[i] == nil {
			found = append(found, s)
		} else {
			preparing.Go(func() { m.addLate(s) })
		}
	}
	if err := m.subscribe(found...); err != nil {
		for _, s := range found {
			m.cannotOffer(s, err)
			preparing.Go(func() { m.addLate(s) })
		}
	}
	preparing.Wait()
}

func (m *Member) prepare(s *slot) error {
	_, err := s.Sink.PrepareStateTopic(s.offered, sinks.Env{Stream: s.Name, Log: m.log.With("stream", s.Name)})
	m.cannotOffer(s, err)
	return err
}

func (m *Member) cannotOffer(s *slot, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil && s.offered.Err() == nil {
		m.log.Error("cannot offer this worker for the stream; will retry", "stream", s.Name, "error", err)
		s.Idle(err)
	}
}

// addLate subscribes to a stream as soon as its state topic can be had.
func (m *Member) addLate(s *slot) {
	for wait := firstRetryWait; pause(s.offered, wait); wait = min(2*wait, sessionTimeout) {
		if m.prepare(s) != nil {
			continue
		}
		err := m.subscribe(s)
		if err == nil {
			return
		}
		m.cannotOffer(s, err)
	}
}

// subscribe passes over the slots that have been withdrawn meanwhile.
func (m *Member) subscribe(slots ...*slot) error {
	m.subscribing.Lock()
	defer m.subscribing.Unlock()
	topics, err := m.markReady(slots)
	if len(topics) > 0 {
		m.client.PauseFetchTopics(topics...)
		m.client.AddConsumeTopics(topics...)
	}
	return err
}

func (m *Member) markReady(slots []*slot) (topics []string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range slots {
		if s.offered.Err() != nil {
			continue
		}
		if m.client == nil {
			if m.client, err = s.Sink.NewClient(s.Name, m.options()...); err != nil {
				return nil, err
			}
			m.background.Go(m.poll)
		}
		s.ready, m.subscribed[s.Topic], topics = true, true, append(topics, s.Topic)
		if m.owned[s.Topic] || m.trouble != nil { // otherwise a rebalance will decide
			m.settle(s)
		}
	}
	return topics, nil
}

// poll takes only errors, which OnGroupManageError has seen.
func (m *Member) poll() {
	for m.running.Err() == nil {
		m.client.PollFetches(m.running)
	}
}

func (m *Member) options() []kgo.Opt {
	return []kgo.Opt{
		kgo.WithContext(m.connected),
		kgo.ConsumerGroup(m.group),
		kgo.Balancers(newBalancer()),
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

// settle starts a stream that is ours and does not run. Of any other, it shows why not.
func (m *Member) settle(s *slot) {
	if !s.ready || s.stop != nil || m.running.Err() != nil {
		return
	}
	s.Idle(m.trouble)
	if !m.owned[s.Topic] {
		return
	}
	var ours context.Context
	ours, s.stop = context.WithCancel(s.offered)
	s.done = make(chan struct{})
	go func() {
		defer close(s.done)
		s.Run(ours, lease{m.client, m.group}.guard)
	}()
}

// assigned ends each rebalance, also one that has brought nothing.
func (m *Member) assigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running.Err() != nil {
		return
	}
	m.trouble = nil
	for topic, partitions := range added {
		if slices.Contains(partitions, 0) {
			m.owned[topic] = true
		}
	}
	ours, others := []string{}, 0
	for _, s := range m.slots {
		m.settle(s)
		if s.stop != nil {
			ours = append(ours, s.Name)
		} else if s.ready {
			others++
		}
	}
	slices.Sort(ours)
	m.log.Info("the cluster has assigned streams", "streams", ours, "standing_by_for", others)
}

// revoked returns once the streams have stopped. Only then does the client let
// the group give them to others.
func (m *Member) revoked(_ context.Context, _ *kgo.Client, taken map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for topic, partitions := range taken {
		if slices.Contains(partitions, 0) {
			delete(m.owned, topic)
		}
	}
	for _, s := range m.release(func(s *slot) bool { return !m.owned[s.Topic] }) {
		m.log.Info("released the stream", "stream", s.Name)
	}
}

func (m *Member) release(chosen func(*slot) bool) (stopped []*slot) {
	for _, s := range m.slots {
		if s.stop != nil && chosen(s) {
			s.stop()
			stopped = append(stopped, s)
		}
	}
	for _, s := range stopped {
		<-s.done
		s.stop = nil
		s.Idle(nil)
	}
	return stopped
}

// OnGroupManageError implements kgo.HookGroupManageError. The client has taken all
// streams away by now, and goes on trying to join.
func (m *Member) OnGroupManageError(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.trouble != nil || m.running.Err() != nil {
		return
	}
	m.trouble = fmt.Errorf("consumer group %s: %w", m.group, err)
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		m.trouble = fmt.Errorf("%w Workers need the ACL Read on it", m.trouble)
	}
	m.log.Warn("not a member of the cluster; trying to join", "error", m.trouble)
	for _, s := range m.slots {
		m.settle(s)
	}
}

// Leave stops the streams and then tells the coordinator, so that successors
// neither cut a batch short nor wait for the session to run out.
func (m *Member) Leave() {
	defer m.disconnect()
	m.stop()
	m.background.Wait()
	m.mu.Lock()
	m.remove(func(*slot) bool { return true })
	m.mu.Unlock()
	if m.client == nil {
		return
	}
	ctx, cancel := context.WithTimeout(m.connected, sessionTimeout/2)
	defer cancel()
	if err := m.client.LeaveGroupContext(ctx); err != nil {
		m.log.Warn("could not leave the cluster's consumer group; the session will time out instead", "error", err)
	}
	m.disconnect()
	m.client.Close()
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
