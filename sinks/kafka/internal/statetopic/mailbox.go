package statetopic

import (
	"bytes"
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

const (
	pollInterval = time.Second
	// pollRest is the delay after a failed poll, to reduce the load on struggling brokers.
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

// Mailbox follows the requests in the state topic. They are written outside
// transactions, so it reads past open transactions. It has its own client, so it never
// delays a commit.
type Mailbox struct {
	topic   Topic
	brokers broker.Options
	running context.Context
	polling sync.WaitGroup

	mu       sync.Mutex
	started  bool
	requests requests // replaced, never changed
	next     int64    // requests is current up to this offset
}

// NewMailbox returns a Mailbox that polls from Start until running ends.
func (t Topic) NewMailbox(running context.Context, brokers broker.Options) *Mailbox {
	return &Mailbox{topic: t, brokers: brokers, running: running}
}

// Post stores a request, or removes it if the body is nil. It makes one attempt,
// and creates the state topic if the stream has never run.
func (m *Mailbox) Post(ctx context.Context, id string, body []byte) error {
	return m.brokers.Once(ctx, func(l *broker.Link) error {
		log, err := m.topic.Open(l, m.topic.Create && body != nil)
		switch {
		case err != nil || log == nil && body == nil:
			return err
		case log == nil:
			return m.topic.Missing()
		}
		return log.write([]Entry{{requestKey + id, body}})
	})
}

// Requests returns the stored requests by id.
func (m *Mailbox) Requests() map[string][]byte {
	held, _ := m.current()
	return held
}

// Adopt takes over the requests that a Log has read.
func (m *Mailbox) Adopt(log *Log) { m.adopt(log.requests, log.next) }

// current returns a copy of the requests, and the offset up to which they are current.
func (m *Mailbox) current() (requests, int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	held := make(requests, len(m.requests))
	maps.Copy(held, m.requests)
	return held, m.next
}

// adopt stores requests that were read up to next, unless the Mailbox already has newer ones.
func (m *Mailbox) adopt(read requests, next int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if next >= m.next {
		m.requests, m.next = maps.Clone(read), next
	}
}

// Start begins polling, unless that has begun.
func (m *Mailbox) Start() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.started || m.running.Err() != nil {
		return
	}
	m.started = true
	m.polling.Go(func() {
		for wait := pollInterval; backoff.Sleep(m.running, wait); wait = pollRest {
			if err := m.follow(); err != nil && m.running.Err() == nil {
				m.brokers.Log.Debug("cannot check the state topic for requests", "error", err) // the sender reports outages
			}
		}
	})
}

// follow polls with one link until that fails. A poll that finds the topic
// unchanged is one ListOffsets request.
func (m *Mailbox) follow() error {
	l, err := m.brokers.Dial()
	if err != nil {
		return err
	}
	defer l.Close()
	var log *Log
	poll := func() (err error) {
		if log == nil {
			if log, err = m.topic.Open(l, false); log == nil {
				return err
			}
		}
		held, next := m.current()
		next, err = log.partition.Scan(next, kgo.ReadUncommitted(), 0, func(r *kgo.Record) error {
			held.take(r)
			return nil
		})
		if err == nil {
			m.adopt(held, next)
		}
		return err
	}
	for {
		if err := l.Do(m.running, poll); err != nil || !backoff.Sleep(m.running, pollInterval) {
			return err
		}
	}
}

// Wait returns when polling has ended. The caller must have cancelled m.running.
func (m *Mailbox) Wait() {
	m.mu.Lock() // a concurrent Start has either seen the cancellation or added to the group
	polling := &m.polling
	m.mu.Unlock()
	polling.Wait()
}
