package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// KafkaOptions say how a private cluster differs from the usual.
type KafkaOptions struct {
	// Brokers is the size of the cluster; default 1. Topics are replicated to
	// three brokers where there are that many, and then survive the loss of one.
	Brokers int
	// Proxied sends all clients through a [Proxy] in front of each broker.
	Proxied bool
	// Detour gives each broker a second listener, behind a [Proxy]. A client that starts
	// at [Broker.Detour] stays on that way, and all others reach the same brokers directly.
	Detour bool
	// Properties are lines for server.properties, and override ours.
	Properties []string
	// FullSpeed gives the JVM its optimizing compiler, and the heap and collector
	// of Kafka's own scripts, for a measurement.
	FullSpeed bool

	// These are for a single broker.
	port      int
	listeners []listener
}

// A PrivateKafka is a cluster that belongs to one test.
type PrivateKafka struct {
	*Kafka
	// Brokers are indexed by their node id.
	Brokers []*Broker

	zooKeeper *zooKeeper // nil in KRaft mode
}

// A Broker is one node of a cluster, and in KRaft mode one of its controllers.
type Broker struct {
	// Process is the current run; Restart replaces it.
	*Process
	// Proxy is nil unless the cluster is Proxied.
	Proxy *Proxy
	// Detour is nil unless the cluster has one.
	Detour *Proxy

	*jvm
	id                                   int
	clientPort, peerPort, controllerPort int
	detourPort                           int
	zooKeeper                            *zooKeeper // nil in KRaft mode
}

// StartKafka starts an empty cluster, which is removed when the test ends.
func StartKafka(t testing.TB, options KafkaOptions) *PrivateKafka {
	t.Helper()
	skipIfShort(t)
	cluster, err := startKafka(options)
	must(t, err)
	t.Cleanup(func() {
		for _, b := range cluster.Brokers {
			b.Kill()
			for _, proxy := range []*Proxy{b.Proxy, b.Detour} {
				if proxy != nil {
					proxy.close()
				}
			}
			must(t, os.RemoveAll(b.dir))
		}
		if z := cluster.zooKeeper; z != nil {
			z.Kill()
			must(t, os.RemoveAll(z.dir))
		}
	})
	return cluster
}

// Dir returns the directory that has the broker's settings, data and logs.
func (b *Broker) Dir() string { return b.dir }

// Restart stops the broker cleanly if it still runs, and starts it on the same
// ports and data. A majority of the cluster must be up for it to become ready.
func (b *Broker) Restart(t testing.TB) {
	t.Helper()
	b.Stop()
	if b.zooKeeper != nil {
		// ZooKeeper refuses the id of a killed broker until its session has expired.
		Eventually(t, "the broker to rejoin", func() bool {
			must(t, b.launch())
			return b.await(func() error { return b.serving(b.id) }) == nil
		})
		return
	}
	must(t, b.launch())
	must(t, b.await(func() error { return b.serving(b.id) }))
}

func startKafka(options KafkaOptions) (*PrivateKafka, error) {
	java, err := kafkaJVM()
	if err != nil {
		return nil, err
	}
	cluster := &PrivateKafka{Kafka: &Kafka{}}
	if KafkaVersion() == Kafka28 {
		if cluster.zooKeeper, err = startZooKeeper(java); err != nil {
			return nil, err
		}
	}
	var ids []int
	for id := range max(options.Brokers, 1) {
		b, err := newBroker(id, java, options)
		if err != nil {
			return nil, err
		}
		b.zooKeeper = cluster.zooKeeper
		ids = append(ids, id)
		cluster.Brokers = append(cluster.Brokers, b)
		cluster.Addrs = append(cluster.Addrs, b.advertised())
	}
	for _, b := range cluster.Brokers {
		properties := slices.Concat(b.properties(cluster.Brokers), b.listeners(options.listeners), options.Properties)
		if err := b.format(properties); err != nil {
			return nil, err
		}
		if err := b.launch(); err != nil {
			return nil, err
		}
	}
	for _, b := range cluster.Brokers {
		if err := b.await(func() error { return b.serving(ids...) }); err != nil {
			return nil, err
		}
	}
	return cluster, nil
}

func newBroker(id int, java jvm, options KafkaOptions) (b *Broker, err error) {
	b = &Broker{id: id, clientPort: options.port, jvm: &java}
	b.fullSpeed = options.FullSpeed
	if b.dir, err = scratchDir(kafkaName); err != nil {
		return nil, err
	}
	for _, port := range []*int{&b.clientPort, &b.peerPort, &b.controllerPort} {
		if *port != 0 {
			continue
		}
		if *port, err = reservePort(); err != nil {
			return nil, err
		}
	}
	if options.Proxied {
		if b.Proxy, err = startProxy(loopback(b.clientPort)); err != nil {
			return nil, err
		}
	}
	if options.Detour {
		if b.detourPort, err = reservePort(); err != nil {
			return nil, err
		}
		if b.Detour, err = startProxy(loopback(b.detourPort)); err != nil {
			return nil, err
		}
	}
	for _, l := range b.forClients(options.listeners) {
		b.ports = append(b.ports, l.port)
	}
	return b, nil
}

func (b *Broker) advertised() string {
	if b.Proxy != nil {
		return b.Proxy.Addr
	}
	return loopback(b.clientPort)
}

func (b *Broker) properties(cluster []*Broker) []string {
	replicas := min(len(cluster), 3)
	inSync := replicas/2 + 1
	return append(b.membership(cluster),
		"log.dirs="+filepath.Join(b.dir, "data"),
		"inter.broker.listener.name=PEER",
		fmt.Sprint("default.replication.factor=", replicas),
		fmt.Sprint("min.insync.replicas=", inSync),
		fmt.Sprint("offsets.topic.replication.factor=", replicas),
		fmt.Sprint("transaction.state.log.replication.factor=", replicas),
		fmt.Sprint("transaction.state.log.min.isr=", inSync),
		// The rest only saves time and memory.
		"offsets.topic.num.partitions=2",
		"transaction.state.log.num.partitions=2",
		"group.initial.rebalance.delay.ms=0",
		"broker.heartbeat.interval.ms=500",
		"log.cleaner.dedupe.buffer.size=16777216",
		"log.index.size.max.bytes=1048576",
	)
}

// membership returns the properties by which the broker finds its cluster.
func (b *Broker) membership(cluster []*Broker) []string {
	if b.zooKeeper != nil {
		return []string{
			fmt.Sprint("broker.id=", b.id),
			"zookeeper.connect=" + b.zooKeeper.addr,
			fmt.Sprint("zookeeper.connection.timeout.ms=", patience.Milliseconds()),
		}
	}
	var voters []string
	for _, voter := range cluster {
		voters = append(voters, fmt.Sprintf("%d@%s:%d", voter.id, voter.peerHost(), voter.controllerPort))
	}
	return []string{
		"process.roles=broker,controller",
		fmt.Sprint("node.id=", b.id),
		"controller.quorum.voters=" + strings.Join(voters, ","),
		"controller.listener.names=CONTROLLER",
	}
}

// A listener is one of a broker's entry points for clients.
type listener struct {
	name, protocol string
	port           int
	advertised     string
}

func (b *Broker) forClients(extra []listener) []listener {
	listeners := []listener{{"CLIENT", "PLAINTEXT", b.clientPort, b.advertised()}}
	if b.Detour != nil {
		listeners = append(listeners, listener{"DETOUR", "PLAINTEXT", b.detourPort, b.Detour.Addr})
	}
	return append(listeners, extra...)
}

// listeners returns the properties that say where the broker listens.
func (b *Broker) listeners(extra []listener) []string {
	bound := fmt.Sprintf("PEER://%s:%d", b.peerHost(), b.peerPort)
	advertised, protocols := bound, "PEER:PLAINTEXT,CONTROLLER:PLAINTEXT"
	for _, l := range b.forClients(extra) {
		bound += fmt.Sprintf(",%s://%s:%d", l.name, b.bindHost(), l.port)
		advertised += "," + l.name + "://" + l.advertised
		protocols += "," + l.name + ":" + l.protocol
	}
	if b.zooKeeper == nil {
		bound += fmt.Sprintf(",CONTROLLER://%s:%d", b.peerHost(), b.controllerPort)
	}
	return []string{
		"listeners=" + bound, "advertised.listeners=" + advertised, "listener.security.protocol.map=" + protocols,
	}
}

func (b *Broker) format(properties []string) error {
	const clusterID = "bWlsbHJhY2UtdGVzdHMtMQ"
	if err := writeProperties(b.configPath(), properties); err != nil {
		return err
	}
	if b.zooKeeper != nil {
		return nil
	}
	return b.run(b.command("kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", b.configPath()))
}

func (b *Broker) launch() error {
	process, err := b.spawn(b.command("kafka.Kafka", b.configPath()))
	if err == nil {
		b.Process = process
	}
	return err
}

func (b *Broker) configPath() string { return filepath.Join(b.dir, "server.properties") }

// serving returns nil once this broker answers and knows the given ones to be up.
func (b *Broker) serving(ids ...int) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	direct := Kafka{Addrs: []string{loopback(b.clientPort)}}
	client, err := direct.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if !slices.Contains(metadata.Brokers.NodeIDs(), int32(id)) {
			return errors.New("not every broker has joined")
		}
	}
	return nil
}
