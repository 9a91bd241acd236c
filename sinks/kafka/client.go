package kafka

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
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
	login  []kgo.Opt
	client *kgo.Client
	ctx    context.Context // the client's life
	kill   context.CancelCauseFunc

	mu       sync.Mutex
	watchdog *time.Timer // nil between two calls of watch
	stepped  time.Time   // when progress was last called
	unsent   int         // how many more bytes written count as progress
	trouble  error       // what the client last ran into and retried
}

// open returns a link that has not connected yet.
func (s *sink) open(options ...kgo.Opt) (*link, error) {
	l := &link{sink: s, login: s.SASL.login()}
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
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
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
			// Before Kafka 4, a repeated EndTxn can end the next transaction. A description only saves time.
			if key == kmsg.EndTxn.Int16() || key == kmsg.DescribeTransactions.Int16() {
				return time.Nanosecond
			}
			return l.longestWait()
		}),
		kgo.BrokerMaxWriteBytes(int32(max(l.MaxRecordSize, windowBytes) + 8*sinks.MiB)),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
	}, l.login, options)...)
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

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: l.SendTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	encrypted, err := l.encrypt(ctx, conn, address)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return meteredConn{encrypted, l}, nil
}
