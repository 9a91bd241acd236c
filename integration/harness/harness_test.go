package harness

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestPrivateMySQLReplicatesAndSurvivesKill(t *testing.T) {
	for _, version := range Versions() {
		t.Run(string(version), func(t *testing.T) {
			source := StartMySQL(t, version, MySQLOptions{})
			replica := StartMySQL(t, version, MySQLOptions{ReplicaOf: source})
			database := source.NewDatabase(t)
			source.Connect(t, database).Exec("CREATE TABLE t (s VARCHAR(9)); INSERT INTO t VALUES (?)", "it's")
			replica.AwaitReplication(t, source)
			replica.Promote(t)

			replica.Kill()
			replica.Restart(t)
			if got := replica.Connect(t, database).Value("SELECT s FROM t"); got != "it's" {
				t.Errorf("the replica holds %q", got)
			}
		})
	}
}

func TestMySQLOptions(t *testing.T) {
	for _, version := range Versions() {
		t.Run(string(version), func(t *testing.T) {
			options := MySQLOptions{NoGTIDs: true, SemiSync: true, Flags: []string{"--lower-case-table-names=1"}}
			conn := StartMySQL(t, version, options).Connect(t, "")
			settings := conn.Rows(`SHOW GLOBAL VARIABLES WHERE value IN ('ON', '1') AND variable_name IN
				('gtid_mode', 'lower_case_table_names', 'rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled')`)
			if len(settings) != 2 || settings[0][0].String != "lower_case_table_names" {
				t.Errorf("in force: %v, want lower_case_table_names and semi-sync", settings)
			}
			for _, name := range []string{"mysql", "mysqldump"} {
				must(t, runConfined(exec.Command(version.Program(t, name), "--no-defaults", "--version")))
			}
		})
	}
}

func TestReadTopicSeesOnlyCommittedRecords(t *testing.T) {
	kafka, topic := SharedKafka(t), Name("topic")
	if records := kafka.ReadTopic(t, topic); len(records) != 0 {
		t.Fatalf("%d records in a topic that does not exist", len(records))
	}
	transact(t, kafka, topic, "kept", kgo.TryCommit)
	transact(t, kafka, topic, "undone", kgo.TryAbort)
	wantValues(t, kafka, topic, "kept")
}

func TestClusterSurvivesABroker(t *testing.T) {
	if !Exhaustive() {
		t.Skip("three brokers are for make test-all")
	}
	cluster, topic := StartKafka(t, KafkaOptions{Brokers: 3, Proxied: true}), Name("topic")
	transact(t, cluster.Kafka, topic, "before", kgo.TryCommit)
	cluster.Brokers[0].Kill()
	transact(t, cluster.Kafka, topic, "during", kgo.TryCommit)
	cluster.Brokers[0].Restart(t)
	wantValues(t, cluster.Kafka, topic, "before", "during")
}

func transact(t *testing.T, kafka *Kafka, topic, value string, end kgo.TransactionEndTry) {
	t.Helper()
	client := kafka.Client(t, kgo.TransactionalID(topic), kgo.AllowAutoTopicCreation(), kgo.RetryTimeout(patience), kgo.RequestRetries(100))
	must(t, client.BeginTransaction())
	must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	must(t, client.EndTransaction(t.Context(), end))
}

func wantValues(t *testing.T, kafka *Kafka, topic string, want ...string) {
	t.Helper()
	var got []string
	for _, record := range kafka.ReadTopic(t, topic) {
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("read %q, want %q", got, want)
	}
}

func TestProxyFaults(t *testing.T) {
	silence := os.ErrDeadlineExceeded
	for name, c := range map[string]struct {
		fault                  func(*Proxy)
		serverSees, clientSees error
	}{
		"none":         {func(*Proxy) {}, nil, nil},
		"cut":          {(*Proxy).Cut, io.EOF, io.EOF},
		"half-open":    {(*Proxy).HalfOpen, silence, silence},
		"drop replies": {(*Proxy).DropReplies, nil, silence},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", loopback(0))
			must(t, err)
			defer listener.Close()
			proxy := StartProxy(t, listener.Addr().String())
			client, err := net.Dial("tcp", proxy.Addr)
			must(t, err)
			server, err := listener.Accept()
			must(t, err)

			expect := func(to, from net.Conn, want error) {
				t.Helper()
				wait := patience
				if errors.Is(want, silence) {
					wait = 100 * time.Millisecond
				}
				must(t, to.SetReadDeadline(time.Now().Add(wait)))
				if !errors.Is(want, io.EOF) {
					_, err := from.Write([]byte{1})
					must(t, err)
				}
				if _, err := to.Read(make([]byte, 1)); !errors.Is(err, want) {
					t.Fatalf("read: %v, want %v", err, want)
				}
			}
			expect(server, client, nil)
			c.fault(proxy)
			expect(server, client, c.serverSees)
			expect(client, server, c.clientSees)
		})
	}
}

func TestProxyLimitIsSharedByItsConnections(t *testing.T) {
	const rate, connections = 200_000, 2
	listener, err := net.Listen("tcp", loopback(0))
	must(t, err)
	defer listener.Close()
	proxy := StartProxy(t, listener.Addr().String())
	proxy.Limit(rate)

	began := time.Now()
	var received []io.Reader
	for range connections {
		client, err := net.Dial("tcp", proxy.Addr)
		must(t, err)
		defer client.Close()
		server, err := listener.Accept()
		must(t, err)
		defer server.Close()
		_, err = client.Write(make([]byte, rate/10))
		must(t, err)
		received = append(received, io.LimitReader(server, rate/10))
	}
	n, err := io.Copy(io.Discard, io.MultiReader(received...))
	must(t, err)
	if took := time.Since(began); n != connections*rate/10 || took < connections*time.Second/10 {
		t.Errorf("%d bytes passed in %v, at %d a second", n, took, rate)
	}
}

func TestProxyDelaysEachDirection(t *testing.T) {
	const roundTrip = 100 * time.Millisecond
	listener, err := net.Listen("tcp", loopback(0))
	must(t, err)
	defer listener.Close()
	proxy := StartProxy(t, listener.Addr().String())
	proxy.Delay(roundTrip)
	client, err := net.Dial("tcp", proxy.Addr)
	must(t, err)
	server, err := listener.Accept()
	must(t, err)
	defer server.Close()

	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		began := time.Now()
		_, err = ends[0].Write([]byte("far"))
		must(t, err)
		got, err := io.ReadAll(io.LimitReader(ends[1], 3))
		if took := time.Since(began); err != nil || string(got) != "far" || took < roundTrip/2 {
			t.Errorf("read %q, %v after %v", got, err, took)
		}
	}
	client.Close()
	if _, err := server.Read(make([]byte, 1)); err == nil {
		t.Error("the connection's end did not pass")
	}
}

// throttles counts the answers in which a broker tells a client to wait.
type throttles struct{ atomic.Int32 }

func (n *throttles) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { n.Add(1) }

func TestQuotasThrottleAllButTheHarness(t *testing.T) {
	cluster, topic := StartKafka(t, KafkaOptions{}), Name("topic")
	// Each use has a client id, and so a quota, of its own, and moves a little more than that allows at once.
	const rate = 10_000
	isThrottled := func(quota Quota, id string) bool {
		var seen throttles
		client := cluster.Client(t, kgo.ClientID(id), kgo.WithHooks(&seen), kgo.AllowAutoTopicCreation(),
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.FetchMaxBytes(1))
		defer client.Close()
		if quota == ProduceQuota {
			must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: make([]byte, 12*rate)}).FirstErr())
			return seen.Load() > 0
		}
		client.AddConsumeTopics(topic)
		var fetched int
		Eventually(t, "a record or a throttle", func() bool {
			fetched += client.PollFetches(nil).NumRecords() //nolint:staticcheck // With nil it does not wait.
			return fetched > 0 || seen.Load() > 0
		})
		return seen.Load() > 0
	}
	for _, quota := range []Quota{ProduceQuota, FetchQuota} {
		cluster.SetQuota(t, quota, rate)
		Eventually(t, "a throttle", func() bool { return isThrottled(quota, Name("client")) })
		if isThrottled(quota, clientID) {
			t.Errorf("%s throttles the harness", quota)
		}
		cluster.RemoveQuota(t, quota)
		Eventually(t, "no throttle", func() bool { return !isThrottled(quota, Name("client")) })
	}
}

func TestNothingOutlivesAKilledTestBinary(t *testing.T) {
	const envVictim = "MILLRACE_TEST_VICTIM"
	if os.Getenv(envVictim) != "" {
		box, err := theSandbox()
		must(t, err)
		child := exec.Command("sleep", "600")
		child.Stdout = os.Stdout
		must(t, startConfined(child))
		fmt.Println(box.dir)
		must(t, child.Wait())
		return
	}
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), envVictim+"=1")
	pipe, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	output := bufio.NewReader(pipe)
	dir, err := output.ReadString('\n')
	must(t, err)
	dir = strings.TrimSpace(dir)
	_, err = os.Stat(dir)
	must(t, err)

	must(t, victim.Process.Kill())
	// The pipe ends only when the child, which holds it too, is gone.
	must(t, pipe.(*os.File).SetReadDeadline(time.Now().Add(patience)))
	_, err = io.ReadAll(output)
	must(t, err)
	Eventually(t, "the folder's removal", func() bool {
		_, err := os.Stat(dir)
		return errors.Is(err, os.ErrNotExist)
	})
}

func TestMissingToolsAreNamed(t *testing.T) {
	_, err := theSandbox() // It needs PATH.
	must(t, err)
	for _, variable := range []string{"PATH", "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(variable, t.TempDir())
	}
	t.Setenv(envVersions, "8.4")
	errs := Fetch()
	if len(errs) != 2 {
		t.Fatalf("got %v, want an error each for MySQL and Kafka", errs)
	}
	for _, err := range errs {
		if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "install micromamba") {
			t.Errorf("got %q, want the advice to install micromamba", err)
		}
	}
}
