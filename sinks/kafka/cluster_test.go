package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// simulated runs a test once with each producer, which newRig takes from the subtest's name.
func simulated(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	for _, producer := range []string{pipelinedProducer, standardProducer} {
		t.Run(producer, func(t *testing.T) { simulatedOnce(t, test) })
	}
}

// simulatedOnce runs a test on a clock that moves only while everything waits, so no
// stall of the machine can be mistaken for an outage.
func simulatedOnce(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))) // a broker refuses records from its future
		test(t)
	})
}

// cluster is an in-process Kafka, on a network in memory whose connections can be made to fail.
type cluster struct {
	*kfake.Cluster
	t testing.TB

	mu     sync.Mutex
	thawed chan struct{} // not nil while frozen
	// onCommit, if set, runs once in place of the reply to a commit that has been
	// applied. The connection is then cut.
	onCommit atomic.Pointer[func()]
	// bytesPerSecond, if set, limits each connection in each direction.
	bytesPerSecond atomic.Int64
	// delay is the nanoseconds that bytes take in each direction.
	delay   atomic.Int64
	network kfake.VirtualNetwork
	relays  sync.WaitGroup
}

func newCluster(t testing.TB, options ...kfake.Opt) *cluster {
	c := &cluster{t: t}
	c.Cluster = kfake.MustCluster(append(options, kfake.Ports(9092), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := c.network.Listen(network, address)
		return faultyListener{listener, c}, err
	}))...)
	t.Cleanup(func() {
		c.thaw()
		c.Close()
		c.relays.Wait()
	})
	return c
}

// DialContext connects to the broker. As with TCP, megabytes can be written that the
// other side has not read yet, and they are still delivered after a Close.
func (c *cluster) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	server, err := c.network.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	client, near := net.Pipe()
	c.relay(near, server)
	c.relay(server, near)
	return client, nil
}

func (c *cluster) relay(from, to net.Conn) {
	type piece struct {
		bytes []byte
		due   time.Time
	}
	buffered := make(chan piece, 128)
	c.relays.Go(func() {
		defer close(buffered)
		for chunk := make([]byte, 32<<10); ; {
			n, err := from.Read(chunk)
			if err != nil {
				return
			}
			buffered <- piece{bytes.Clone(chunk[:n]), time.Now().Add(time.Duration(c.delay.Load()))}
		}
	})
	c.relays.Go(func() {
		defer to.Close()
		for next := range buffered {
			chunk := next.bytes
			time.Sleep(time.Until(next.due))
			if rate := c.bytesPerSecond.Load(); rate > 0 {
				time.Sleep(time.Duration(len(chunk)) * time.Second / time.Duration(rate))
			}
			_, _ = to.Write(chunk) // a failure shows in the other direction
		}
	})
}

// freeze is SIGSTOP: connections stay open, and what was sent is handled on thaw.
func (c *cluster) freeze() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.thawed = make(chan struct{})
}

func (c *cluster) thaw() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.thawed != nil {
		close(c.thawed)
		c.thawed = nil
	}
}

func (c *cluster) loseCommitReply(then func()) { c.onCommit.Store(&then) }

type faultyListener struct {
	net.Listener
	cluster *cluster
}

func (l faultyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &faultyConn{Conn: conn, cluster: l.cluster}, nil
}

type faultyConn struct {
	net.Conn
	cluster    *cluster
	sized      bool // the last read was of a request's length
	committing atomic.Bool
}

func (c *faultyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.sized && n >= 2 {
		c.committing.Store(kmsg.Key(binary.BigEndian.Uint16(p)) == kmsg.EndTxn)
	}
	c.sized = len(p) == 4
	c.cluster.mu.Lock()
	thawed := c.cluster.thawed
	c.cluster.mu.Unlock()
	if thawed != nil {
		<-thawed
	}
	return n, err
}

func (c *faultyConn) Write(p []byte) (int, error) {
	if c.committing.Load() {
		if then := c.cluster.onCommit.Swap(nil); then != nil {
			(*then)()
			return 0, c.Close()
		}
	}
	return c.Conn.Write(p)
}

func (c *cluster) client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.ListenAddrs()...), kgo.Dialer(c.DialContext), kgo.DisableClientMetrics())...)
	must(c.t, err)
	return client
}

func (c *cluster) admin() *kadm.Client {
	client := c.client()
	c.t.Cleanup(client.Close)
	return kadm.NewClient(client)
}

func (c *cluster) setConfig(topic, name, value string) {
	c.t.Helper()
	_, err := c.admin().AlterTopicConfigs(c.t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	must(c.t, err)
}

// put writes records as some other program would.
func (c *cluster) put(topic string, entries ...entry) {
	c.t.Helper()
	client := c.client()
	defer client.Close()
	for _, e := range entries {
		must(c.t, client.ProduceSync(c.t.Context(), &kgo.Record{Topic: topic, Key: []byte(e.key), Value: e.value}).FirstErr())
	}
}

// read returns what a read_committed consumer gets, partition by partition.
func (c *cluster) read(topic string) []*kgo.Record {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	client := c.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(10*time.Millisecond), kgo.DisableFetchSessions())
	defer client.Close()
	infos := c.PartitionInfos(topic)
	partitions, next := make([][]*kgo.Record, len(infos)), make([]int64, len(infos))
	var all []*kgo.Record
	for i, info := range infos {
		for next[i] < info.LastStableOffset {
			fetches := client.PollFetches(ctx)
			must(c.t, fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) {
				next[r.Partition] = r.Offset + 1
				if !r.Attrs.IsControl() {
					partitions[r.Partition] = append(partitions[r.Partition], r)
				}
			})
		}
		all = append(all, partitions[i]...)
	}
	return all
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// entry is a record that a test writes itself. A nil value deletes its key.
type entry struct {
	key   string
	value []byte
}
