package kafka

import (
	"context"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// cluster is an in-process Kafka whose connections can be made to fail.
type cluster struct {
	*kfake.Cluster
	t testing.TB

	mu     sync.Mutex
	thawed chan struct{} // not nil while frozen
	// onCommit, if set, runs once in place of the reply to a commit that has been
	// applied. The connection is then cut.
	onCommit atomic.Pointer[func()]
	// readDelay slows each read of a request.
	readDelay atomic.Int64
}

func newCluster(t testing.TB, options ...kfake.Opt) *cluster {
	c := &cluster{t: t}
	c.Cluster = kfake.MustCluster(append(options, kfake.NumBrokers(1), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return faultyListener{listener, c}, err
	}))...)
	t.Cleanup(func() {
		c.thaw()
		c.Close()
	})
	return c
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
	if delay := c.cluster.readDelay.Load(); delay > 0 && len(p) > 64<<10 {
		// Or the kernel may take in megabytes, and the client sees no progress while they are read.
		_ = c.Conn.(*net.TCPConn).SetReadBuffer(256 << 10)
		p = p[:64<<10]
		time.Sleep(time.Duration(delay))
	}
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
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.ListenAddrs()...), kgo.DisableClientMetrics())...)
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
				if next[r.Partition] = r.Offset + 1; !r.Attrs.IsControl() {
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
