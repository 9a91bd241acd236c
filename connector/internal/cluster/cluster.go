// Package cluster distributes streams over workers with a Kafka consumer group.
//
// A stream's state topic has one partition, and the worker that is assigned that partition runs the
// stream. Nothing is fetched or committed through the group. A worker subscribes to the streams
// that it has files for. A cooperative-sticky balancer, run by any member, then gives each stream
// to exactly one of its subscribers, and leaves in place the streams that need not move.
//
// The group only decides who should run a stream. It is the sink's transactional fencing that keeps
// two owners from writing at once.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

const (
	// sessionTimeout accounts for most of the time of a takeover. Brokers reject less than six seconds.
	sessionTimeout = 8 * time.Second
	heartbeat      = time.Second
	// rebalanceTimeout gives a moving stream time to finish its batch.
	rebalanceTimeout = 30 * time.Second

	firstRetryWait = time.Second
)

// Stream is a stream that this worker could run.
type Stream struct {
	Name string
	// Topic is the state topic of Sink. It represents the stream in the group.
	Topic string
	Sink  *kafka.Config
	// Run runs the stream until ctx ends, or until it gives up.
	Run func(ctx context.Context, whileOwner Guard)
	// Idle is called with the error that keeps this worker from running the stream, or with nil if
	// the worker is only standing by. It is never called during Run.
	Idle func(trouble error)
}

// Member is a worker's membership in the group. It retries through every outage. Its methods must
// be called from one goroutine.
//
// A stream runs while it has a slot and the member owns its topic. Withdraw and Offer change the
// slots, and the group changes ownership. So a stream that is withdrawn and offered again restarts
// on the same worker, without a rebalance.
type Member struct {
	group string
	log   *slog.Logger
	// Cancelling running stops all streams. connected outlives it, so that the member can leave the group.
	running, connected context.Context
	stop, disconnect   context.CancelFunc
	background         sync.WaitGroup

	// subscribing is held while the subscription changes, and is taken before mu.
	subscribing sync.Mutex
	subscribed  map[string]bool

	// mu is held during each of the client's callbacks. Running streams never take it.
	mu sync.Mutex
	// client is nil until a state topic has been found. It is set under both locks.
	client *kgo.Client
	slots  map[string]*slot // by state topic
	owned  map[string]bool
	// trouble is the error that keeps the worker out of the group.
	trouble error
}

// slot is a stream that has been offered.
type slot struct {
	Stream
	// offered is cancelled when the stream is withdrawn.
	offered  context.Context
	withdraw context.CancelFunc
	// ready is true once the state topic exists.
	ready bool
	// stop is nil unless this worker runs the stream. In that case, done is closed once the stream
	// has stopped.
	stop context.CancelFunc
	done chan struct{}
}

// NewMember returns a member whose streams end with ctx. It joins the group with its first stream,
// and connects to Kafka with the settings of that stream's sink. The caller must call Leave.
func NewMember(ctx context.Context, cluster string, log *slog.Logger) *Member {
	m := &Member{
		group: "millrace." + cluster, log: log.With("cluster", cluster),
		subscribed: map[string]bool{}, slots: map[string]*slot{}, owned: map[string]bool{},
	}
	m.running, m.stop = context.WithCancel(ctx)
	m.connected, m.disconnect = context.WithCancel(context.WithoutCancel(ctx))
	return m
}

// Withdraw stops the named streams and waits for them. Offer or Leave must follow.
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

// Offer adds streams, and unsubscribes from withdrawn streams that are not offered again. It does
// not wait for Kafka.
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

// prepareAll subscribes to as many streams as it can in one step. Otherwise each would cause a rebalance.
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

// addLate retries until a stream's state topic is available, and then subscribes to it.
func (m *Member) addLate(s *slot) {
	waits := backoff.Doubling{First: firstRetryWait, Max: sessionTimeout}
	for pause(s.offered, waits.Next()) {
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

// subscribe skips the slots that have been withdrawn in the meantime.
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

// poll discards fetches. They hold only errors, which OnGroupManageError has already seen.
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

// settle starts a stream that this worker owns and is not running yet. For a stream that it does
// not own, it reports through Idle.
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

// assigned is called at the end of every rebalance, even one that assigns nothing.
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

// OnGroupManageError implements kgo.HookGroupManageError. By now the client has revoked all
// streams. It keeps trying to rejoin.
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

// Leave stops the streams and then leaves the group. That way the next owners neither interrupt a
// batch nor wait for the session to time out.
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

// pause waits for the given time, with jitter, and reports whether ctx is still alive.
func pause(ctx context.Context, about time.Duration) bool {
	return backoff.Sleep(ctx, backoff.Jitter(about))
}
