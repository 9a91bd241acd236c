package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/sinks"
)

// link is a Kafka client under a watchdog. The client has no dependable way to
// give up on a request that a broker holds, so the watchdog kills the client as a
// whole. A link that has failed is closed and replaced, never used again.
type link struct {
	*sink
	client *kgo.Client
	ctx    context.Context // the client's life
	kill   context.CancelCauseFunc

	mu       sync.Mutex
	watchdog *time.Timer // nil between two calls of watch
	unsent   int         // how many more bytes written count as progress
	trouble  error       // what the client last ran into and retried
}

var errSilent = errors.New("no progress")

// open returns a link that has not connected yet.
func (s *sink) open(options ...kgo.Opt) (*link, error) {
	l := &link{sink: s}
	l.ctx, l.kill = context.WithCancelCause(context.Background())
	var err error
	if l.client, err = l.newClient(options...); err != nil {
		l.kill(err)
		return nil, err
	}
	return l, nil
}

// newClient is the one place that says how to reach the brokers.
func (l *link) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	seeds := l.seeds() // shuffled, so that one frozen broker cannot fail every attempt
	rand.Shuffle(len(seeds), func(i, j int) { seeds[i], seeds[j] = seeds[j], seeds[i] })
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID("millrace"),
		kgo.WithContext(l.ctx),
		kgo.Dialer(l.dial),
		kgo.WithLogger(troubleLog{l}),
		kgo.DisableClientMetrics(),
		kgo.RequestTimeoutOverhead(l.longestWait()),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(backoff),
		kgo.RetryTimeoutFn(func(key int16) time.Duration {
			if key == kmsg.EndTxn.Int16() {
				// Before Kafka 4, a repeated EndTxn can end the next transaction.
				return time.Nanosecond
			}
			return l.longestWait()
		}),
		kgo.BrokerMaxWriteBytes(int32(max(l.MaxRecordSize, windowBytes) + 8*sinks.MiB)),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
	}, options...)...)
	return client, sinks.Fatal(err)
}

// longestWait bounds a request or transaction that is slow but gets on. Brokers
// refuse a transaction timeout above 15 minutes unless told otherwise.
func (s *sink) longestWait() time.Duration {
	return min(max(time.Minute, 4*min(s.SendTimeout, time.Hour)), 15*time.Minute)
}

func backoff(tries int) time.Duration {
	wait := 10 * time.Millisecond << min(tries, 5)
	return wait/2 + rand.N(wait/2)
}

func (l *link) close() {
	l.kill(kgo.ErrClientClosed)
	l.client.Close()
}

// watch runs work, and kills the link if ctx ends or if send_timeout passes
// without a call of progress. Work uses the link's context.
func (l *link) watch(ctx context.Context, work func() error) error {
	defer context.AfterFunc(ctx, func() { l.kill(ctx.Err()) })()
	watchdog := time.AfterFunc(l.SendTimeout, func() { l.kill(errSilent) })
	l.mu.Lock()
	l.watchdog, l.trouble = watchdog, nil
	l.mu.Unlock()

	err := work()

	l.mu.Lock()
	defer l.mu.Unlock()
	watchdog.Stop()
	l.watchdog = nil
	cause := context.Cause(l.ctx)
	switch {
	case !errors.Is(err, context.Canceled) && !errors.Is(err, kgo.ErrClientClosed) || cause == nil:
		return err
	case errors.Is(cause, errSilent) && l.trouble != nil:
		return fmt.Errorf("%w with Kafka at %v for %v (send_timeout): %w", cause, l.seeds(), l.SendTimeout, l.trouble)
	case errors.Is(cause, errSilent):
		return fmt.Errorf("%w with Kafka at %v for %v (send_timeout)", cause, l.seeds(), l.SendTimeout)
	}
	return cause
}

// progress says that a step is done, and that the next has so many bytes to
// write. Counting only those keeps a client that sends the same records over and
// over from looking as if it got on.
func (l *link) progress(unsent int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsent = unsent
	if l.watchdog != nil {
		l.watchdog.Reset(l.SendTimeout)
	}
}

func (l *link) wrote(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unsent -= n; l.unsent > 0 && l.watchdog != nil {
		l.watchdog.Reset(l.SendTimeout)
	}
}

// pause waits before a request is made again because of cause. That is no progress.
func (l *link) pause(tries int, cause error) error {
	l.note(cause)
	select {
	case <-time.After(backoff(tries)):
		return nil
	case <-l.ctx.Done():
		return l.ctx.Err()
	}
}

func (l *link) note(trouble error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() == nil {
		l.trouble = trouble
	}
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: l.SendTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return meteredConn{conn, l}, nil
}

// meteredConn reports the progress of large writes, so that a large record on a
// slow network is not taken for a broker that does not answer.
type meteredConn struct {
	net.Conn
	link *link
}

func (c meteredConn) Write(p []byte) (int, error) {
	const step = 256 << 10
	written := 0
	for ; len(p)-written > step; c.link.wrote(step) {
		n, err := c.Conn.Write(p[written : written+step])
		if written += n; err != nil {
			return written, err
		}
	}
	n, err := c.Conn.Write(p[written:])
	return written + n, err
}

// troubleLog keeps the errors that the client retries without telling, so that a
// timeout can name its cause.
type troubleLog struct{ link *link }

func (troubleLog) Level() kgo.LogLevel { return kgo.LogLevelInfo }

func (t troubleLog) Log(_ kgo.LogLevel, _ string, attributes ...any) {
	for _, attribute := range attributes {
		if err, ok := attribute.(error); ok {
			t.link.note(err)
		}
	}
}
