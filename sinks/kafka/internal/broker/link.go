// Package broker connects the Kafka sink to the brokers. It provides an authenticated
// client with a watchdog, and the sink's requests about topics and partitions.
package broker

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/sinks"
)

// Network makes connections, as a *net.Dialer does.
type Network interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Options say how to reach the brokers.
type Options struct {
	Seeds []string
	TLS   sinks.TLS
	SASL  SASL
	// Network defaults to TCP.
	Network Network
	// SendTimeout is how long work may go without progress.
	SendTimeout time.Duration
	// MaxRecordSize is the size of the largest record that a client is to write.
	MaxRecordSize int
	// MaxRequestSize is the brokers' limit on a request, or 0 if they have none that matters.
	MaxRequestSize int
	Log            *slog.Logger
	Throttle       *Throttle
}

// requestFraming is an upper bound on what a request adds to one batch, including the topic name and
// the transactional id.
const requestFraming = 2 << 10

// RequestRoom is the maximum total size of the batches in one request.
func (o Options) RequestRoom() int {
	return cmp.Or(o.MaxRequestSize, o.MaxRecordSize+12<<20) - requestFraming
}

// Link is a Kafka client with a watchdog. franz-go cannot reliably cancel a request
// that a broker is holding, so the watchdog closes the whole client. A Link that has
// failed must be closed and replaced.
type Link struct {
	options Options
	login   []kgo.Opt
	client  *kgo.Client
	ctx     context.Context
	kill    context.CancelCauseFunc

	fetching  atomic.Bool
	roundTrip atomic.Int64

	mu        sync.Mutex
	watchdog  *time.Timer   // nil between two calls of Do
	stepped   time.Time     // when Progress was last called
	allowance time.Duration // how long the step since then may take
	excused   time.Time     // if later than stepped, the step is timed from here
	trouble   error         // the last error that the client retried

	loggedIn atomic.Bool // some connection has been set up
}

// Dial returns a Link that has not connected yet.
func (o Options) Dial(options ...kgo.Opt) (*Link, error) {
	l := &Link{options: o}
	l.login = append(o.SASL.login(), kgo.WithHooks(loginHook{l}))
	l.ctx, l.kill = context.WithCancelCause(context.Background())
	var err error
	if l.client, err = l.NewClient(options...); err != nil {
		l.kill(err)
		return nil, err
	}
	return l, nil
}

// Client returns the link's client, whose requests take Context.
func (l *Link) Client() *kgo.Client { return l.client }

// Context ends with the link.
func (l *Link) Context() context.Context { return l.ctx }

// Options returns what the link was dialled with.
func (l *Link) Options() Options { return l.options }

// NewClient returns an additional client, which is closed with the link.
func (l *Link) NewClient(options ...kgo.Opt) (*kgo.Client, error) {
	seeds := slices.Clone(l.options.Seeds) // shuffled, so that one frozen broker cannot fail every attempt
	rand.Shuffle(len(seeds), func(i, j int) { seeds[i], seeds[j] = seeds[j], seeds[i] })
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID("millrace"),
		kgo.WithContext(l.ctx),
		kgo.Dialer(l.dial),
		kgo.WithLogger(troubleLog{l}),
		kgo.WithHooks(throttleHook{l}, distanceHook{l}),
		kgo.DisableClientMetrics(),
		kgo.RequestTimeoutOverhead(l.options.LongestWait()),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(backoff),
		kgo.RetryTimeoutFn(func(key int16) time.Duration {
			// Before Kafka 4, a retried EndTxn can end the next transaction. DescribeTransactions is only an
			// optimization.
			if key == kmsg.EndTxn.Int16() || key == kmsg.DescribeTransactions.Int16() {
				return time.Nanosecond
			}
			return l.options.LongestWait()
		}),
		kgo.BrokerMaxWriteBytes(int32(l.options.RequestRoom() + requestFraming)),
		kgo.ProducerBatchMaxBytes(int32(min(l.options.RequestRoom(), 1_000_000))),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
	}, l.login, options)...)
	return client, sinks.Fatal(err)
}

// LongestWait is the request timeout. It is also the transaction timeout, unless the link is slow.
func (o Options) LongestWait() time.Duration {
	return min(max(time.Minute, 4*min(o.SendTimeout, time.Hour)), MaxWait)
}

// MarkerPatience is how long to wait for the marker of a commit that has returned.
func (o Options) MarkerPatience() time.Duration { return min(time.Second, o.SendTimeout/2) }

func backoff(tries int) time.Duration {
	wait := 10 * time.Millisecond << min(tries, 5)
	return wait/2 + rand.N(wait/2)
}

// Close closes the link and fails every record in flight.
func (l *Link) Close() {
	l.kill(kgo.ErrClientClosed)
	l.client.Close()
}

func (l *Link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := cmp.Or[Network](l.options.Network, &net.Dialer{Timeout: l.options.SendTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	encrypted, err := l.options.encrypt(ctx, conn, address)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return meteredConn{encrypted, l}, nil
}
