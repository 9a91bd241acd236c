package kafka

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	pollInterval = time.Second
	// pollRest follows a poll that failed, to spare brokers that are in trouble.
	pollRest = 5 * time.Second
)

// requests holds bodies by id.
type requests map[string][]byte

// take applies a record of the state topic, and reports whether it is about a request.
func (q requests) take(r *kgo.Record) bool {
	if !bytes.HasPrefix(r.Key, []byte(requestKey)) {
		return false
	}
	if id := strings.TrimPrefix(string(r.Key), requestKey); r.Value == nil {
		delete(q, id)
	} else {
		q[id] = bytes.Clone(r.Value)
	}
	return true
}

// mailbox follows the requests in the state topic. They are written outside
// transactions, so it reads past those that are open. It has a client of its own,
// and so never holds up a commit.
type mailbox struct {
	*sink
	running context.Context // ends when the sender stops
	polling sync.WaitGroup

	mu       sync.Mutex
	requests requests // replaced, never changed
	next     int64    // the offset that they have reached
}

// Post implements sinks.Mailbox. It makes one attempt, and creates the state topic
// if the stream has never run.
func (s *KafkaSender) Post(ctx context.Context, id string, body []byte) error {
	return s.sink.once(ctx, func(l *link) error {
		log, err := l.openStateLog(l.CreateTopics && body != nil)
		switch {
		case err != nil || log == nil && body == nil:
			return err
		case log == nil:
			return l.noStateTopic()
		}
		record := &kgo.Record{Topic: l.stateTopic, Key: []byte(requestKey + id), Value: body}
		if err := l.client.ProduceSync(l.ctx, record).FirstErr(); err != nil {
			return fmt.Errorf("writing a request to state topic %s: %w", l.stateTopic, err)
		}
		return nil
	}, kgo.DisableIdempotentWrite(), kgo.ProducerBatchMaxBytes(stateRecordLimit))
}

// Requests implements sinks.Mailbox. After Start they are about a second old.
func (s *KafkaSender) Requests() map[string][]byte {
	held, _ := s.mailbox.current()
	return held
}

// current returns a copy of the requests, and the offset that they have reached.
func (m *mailbox) current() (requests, int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	held := make(requests, len(m.requests))
	maps.Copy(held, m.requests)
	return held, m.next
}

// adopt keeps what somebody has read, unless another has read further.
func (m *mailbox) adopt(read requests, next int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if next >= m.next {
		m.requests, m.next = maps.Clone(read), next
	}
}

func (m *mailbox) start() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running.Err() != nil {
		return
	}
	m.polling.Go(func() {
		for wait := pollInterval; m.sleep(wait); wait = pollRest {
			if err := m.follow(); err != nil && m.running.Err() == nil {
				m.env.Log.Debug("cannot look for requests", "error", err) // the writer reports outages
			}
		}
	})
}

// follow polls with one link until that fails. A poll that finds the topic
// unchanged is one ListOffsets request.
func (m *mailbox) follow() error {
	l, err := m.open()
	if err != nil {
		return err
	}
	defer l.close()
	var log *stateLog
	poll := func() (err error) {
		if log == nil {
			if log, err = l.openStateLog(false); log == nil {
				return err
			}
		}
		held, next := m.current()
		next, err = log.scan(next, kgo.ReadUncommitted(), 0, func(r *kgo.Record) error {
			held.take(r)
			return nil
		})
		if err == nil {
			m.adopt(held, next)
		}
		return err
	}
	for {
		if err := l.watch(m.running, poll); err != nil || !m.sleep(pollInterval) {
			return err
		}
	}
}

func (m *mailbox) sleep(d time.Duration) (running bool) {
	select {
	case <-time.After(d):
		return true
	case <-m.running.Done():
		return false
	}
}

// wait returns when polling has ended. The caller has ended m.running.
func (m *mailbox) wait() {
	m.mu.Lock() // a start under way has seen that, or has added to the group
	polling := &m.polling
	m.mu.Unlock()
	polling.Wait()
}
