package integration_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestClusterThroughKillsFreezesAndJoins(t *testing.T) {
	t.Parallel()
	f := newFleet(t, harness.SharedKafka(t), 6)
	a, b, c := f.join("a", f.streams...), f.join("b", f.streams...), f.join("c", f.streams...)
	f.settle(a, b, c)

	f.takeOver("kill -9", a, a.Kill, b, c)

	// It comes back with local copies of checkpoints that are now stale.
	f.rebalance("a join", 2, func() { a = f.join("a", f.streams...) }, func() []*worker { return []*worker{a, b, c} })

	f.takeOver("a freeze", b, b.Pause, a, c)
	f.rebalance("waking", 2, b.Resume, func() []*worker { return []*worker{a, b, c} })

	began := time.Now()
	f.rebalance("a clean stop", 2, func() {
		if code := c.Stop(); code != 0 {
			t.Errorf("exit code %d", code)
		}
		if members := f.members(); members != 2 {
			t.Errorf("the group has %d members after one of three has stopped", members)
		}
	}, func() []*worker { return []*worker{a, b} })
	t.Logf("handover after SIGTERM: %v", time.Since(began).Round(100*time.Millisecond))

	// The worker that woke up may have been fenced. It must not have fenced the new owner.
	for _, w := range []*worker{a, c} {
		if strings.Contains(w.Log(), `"level":"ERROR"`) || strings.Contains(w.Log(), "FENCED") {
			t.Errorf("worker %s was disturbed", w.name)
		}
	}
	f.audit()
}

func TestClusterOfWorkersWithDifferentFiles(t *testing.T) {
	f := newFleet(t, harness.SharedKafka(t), 3)
	onlyA, both, onlyB := f.streams[0], f.streams[1], f.streams[2]
	a, b := f.join("a", onlyA, both), f.join("b", both, onlyB)
	f.settle(a, b)

	// A worker whose only stream has another owner stands by, and gets the stream when no other
	// worker can run it.
	standby := f.join("standby", onlyB)
	f.settle(a, b, standby)
	b.Stop()
	f.settle(a, standby)
	if f.owners[onlyB] != standby || f.owners[both] != a {
		t.Errorf("worker a has %v, and the standby %v", a.assigned(), standby.assigned())
	}

	// The cluster does not fight a process outside it for a stream.
	outsider := harness.Start(t, t.TempDir(), "run", "-c", filepath.Join(standby.dir, "streams", onlyB+".json"))
	standby.AwaitLog(t, "a process outside the cluster has taken over the stream")
	f.awaitFresh(onlyB)
	if code := outsider.Stop(); code != 0 {
		t.Errorf("the outsider's exit code is %d:\n%s", code, outsider.Log())
	}
	standby.Stop()
	f.settle(a, f.join("standby", onlyB))
	f.audit()
}

func TestClusterWaitsOutKafka(t *testing.T) {
	t.Parallel()
	kafka := harness.StartKafka(t, harness.KafkaOptions{})
	f := newFleet(t, kafka.Kafka, 1)
	a, b, c := f.join("a", f.streams...), f.join("b", f.streams...), f.join("c", f.streams...)
	f.settle(a, b, c)
	for _, w := range []*worker{a, b, c} {
		harness.Eventually(t, "the owner and the standbys to be ready", func() bool { return w.answers("/readyz") })
	}

	kafka.Brokers[0].Kill()
	for _, w := range []*worker{a, b, c} {
		w.AwaitLog(t, "not a member of the cluster")
		harness.Eventually(t, "a worker without Kafka not to be ready", func() bool { return !w.answers("/readyz") })
		if !w.answers("/healthz") {
			t.Errorf("worker %s is not healthy", w.name)
		}
	}
	if code := c.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	late := f.join("late", f.streams...)
	kafka.Brokers[0].Restart(t)
	f.settle(a, b, late)
	for _, w := range []*worker{a, b, late} {
		harness.Eventually(t, "the workers to be ready again", func() bool { return w.answers("/readyz") })
	}
	f.audit()
}

// fleet is a cluster, a table and a topic for each of its streams, and a load that
// inserts the rows 1, 2, 3... into every table.
type fleet struct {
	t        *testing.T
	name     string
	root     string
	mysql    *harness.MySQL
	kafka    *harness.Kafka
	admin    *kadm.Client
	database string
	start    string
	streams  []string
	owners   map[string]*worker // as of the last settle

	written  atomic.Int64
	stopLoad func()

	mu        sync.Mutex
	delivered map[string][]int64
}

func newFleet(t *testing.T, kafka *harness.Kafka, streams int) *fleet {
	f := &fleet{
		t: t, name: harness.Name("cluster"), root: t.TempDir(), delivered: map[string][]int64{},
		mysql: harness.SharedMySQL(t, harness.MySQL84), kafka: kafka,
	}
	f.admin, f.database = kadm.NewClient(f.kafka.Client(t)), f.mysql.NewDatabase(t)
	conn := f.mysql.Connect(t, f.database)
	for i := range streams {
		f.streams = append(f.streams, fmt.Sprintf("%s_%d", f.name, i))
		conn.Exec("CREATE TABLE " + f.streams[i] + " (id BIGINT PRIMARY KEY)")
	}
	file, offset := conn.BinlogEnd()
	f.start = fmt.Sprintf("%s:%d", file, offset)
	if _, err := f.admin.CreateTopics(t.Context(), 1, 1, nil, f.streams...); err != nil {
		t.Fatal(err)
	}

	var background sync.WaitGroup
	consumer := f.kafka.Client(t, kgo.ConsumeTopics(f.streams...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	background.Go(func() { f.consume(consumer) })
	loading, cancel := context.WithCancel(t.Context())
	loaded := make(chan struct{})
	f.stopLoad = func() { cancel(); <-loaded }
	tables := f.streams // which a test may narrow
	background.Go(func() { defer close(loaded); f.load(loading, conn, tables) })
	t.Cleanup(background.Wait)
	return f
}

func (f *fleet) load(ctx context.Context, conn *harness.Conn, tables []string) {
	for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
		for _, table := range tables {
			if err := conn.Try(fmt.Sprintf("INSERT INTO %s VALUES (%d)", table, f.written.Load()+1)); err != nil {
				if ctx.Err() == nil {
					f.t.Error(err)
				}
				return
			}
		}
		f.written.Add(1)
	}
}

func (f *fleet) consume(client *kgo.Client) {
	for f.t.Context().Err() == nil {
		for record := range client.PollFetches(f.t.Context()).RecordsAll() {
			var message struct{ After struct{ ID int64 } }
			if err := json.Unmarshal(record.Value, &message); err != nil {
				f.t.Error(err)
			}
			f.mu.Lock()
			f.delivered[record.Topic] = append(f.delivered[record.Topic], message.After.ID)
			f.mu.Unlock()
		}
	}
}

// holds reports whether a row has been delivered.
func (f *fleet) holds(stream string, id int64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.delivered[stream], id)
}

// unwritten returns a row that the load has not begun to insert.
func (f *fleet) unwritten() int64 { return f.written.Load() + 2 }

func (f *fleet) awaitRow(id int64, streams ...string) {
	f.t.Helper()
	for _, stream := range streams {
		harness.Eventually(f.t, fmt.Sprintf("row %d of %s", id, stream), func() bool { return f.holds(stream, id) })
	}
}

func (f *fleet) awaitFresh(streams ...string) {
	f.t.Helper()
	f.awaitRow(f.unwritten(), streams...)
}

// audit requires every row once and in order.
func (f *fleet) audit() {
	f.stopLoad()
	last := f.written.Load()
	f.awaitRow(last, f.streams...)
	for _, stream := range f.streams {
		records := f.kafka.ReadTopic(f.t, stream)
		for i, record := range records {
			if want := fmt.Sprintf(`{"id":%d}`, i+1); string(record.Key) != want {
				f.t.Fatalf("%s: message %d has the key %s", stream, i+1, record.Key)
			}
		}
		if int64(len(records)) != last {
			f.t.Errorf("%s has %d messages for %d rows", stream, len(records), last)
		}
	}
}

type worker struct {
	*harness.Process
	name, dir string
}

// writeStreams gives the worker in a directory the files of these streams.
func (f *fleet) writeStreams(dir string, streams ...string) {
	for _, stream := range streams {
		writeStreamFile(f.t, filepath.Join(dir, "streams"), harness.Keys{
			"name":   stream,
			"http":   "127.0.0.1:0",
			"source": harness.Keys{"url": f.mysql.URL(), "tables": f.database + "." + stream, "start": f.start},
			"sinks":  harness.Keys{"type": "kafka", "brokers": f.kafka.Addrs, "topic": stream, "ddl": "none", "send_timeout": "30s"},
		})
	}
}

// join starts a worker in the directory of its name, with files for these streams.
func (f *fleet) join(name string, streams ...string) *worker {
	dir := filepath.Join(f.root, name)
	f.writeStreams(dir, streams...)
	w := &worker{harness.Start(f.t, dir, "run", "-c", "streams", "--cluster", f.name, "--log-format", "json"), name, dir}
	f.t.Cleanup(func() {
		if f.t.Failed() {
			f.t.Logf("worker %s:\n%s", name, w.Log())
		}
	})
	return w
}

func writeStreamFile(t *testing.T, dir string, config harness.Keys) {
	t.Helper()
	text, err := json.Marshal(config)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, fmt.Sprint(config["name"], ".json")), text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

type workerEvent struct {
	Msg, Stream string
	Streams     []string
}

func (w *worker) events(msg string) (events []workerEvent) {
	for line := range strings.Lines(w.Log()) {
		var event workerEvent
		if json.Unmarshal([]byte(line), &event) == nil && event.Msg == msg {
			events = append(events, event)
		}
	}
	return events
}

func (w *worker) answers(path string) bool {
	response, err := http.Get(loggedURL.FindString(w.Log()) + path)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// assigned is nil until the worker has joined.
func (w *worker) assigned() []string {
	events := w.events("the cluster has assigned streams")
	if len(events) == 0 {
		return nil
	}
	return events[len(events)-1].Streams
}

// starts counts how often the worker has begun to read the binlog for a stream.
func (w *worker) starts(stream string) int {
	return len(slices.DeleteFunc(w.events("streaming"), func(event workerEvent) bool { return event.Stream != stream }))
}

func (f *fleet) describe() kadm.DescribedGroup {
	groups, _ := f.admin.DescribeGroups(f.t.Context(), "millrace."+f.name) // on an error there are no members
	return groups["millrace."+f.name]
}

func (f *fleet) members() int { return len(f.describe().Members) }

// settle waits until the group is these workers, each stream is one worker's, and
// all streams flow.
func (f *fleet) settle(workers ...*worker) {
	f.t.Helper()
	agreed := func() map[string]*worker {
		if group := f.describe(); group.State != "Stable" || len(group.Members) != len(workers) {
			return nil
		}
		owners := map[string]*worker{}
		for _, w := range workers {
			assigned := w.assigned()
			for _, stream := range assigned {
				if owners[stream] != nil {
					return nil
				}
				owners[stream] = w
			}
			if assigned == nil {
				return nil
			}
		}
		return owners
	}
	harness.Eventually(f.t, "the cluster to settle", func() bool {
		f.owners = agreed()
		if len(f.owners) < len(f.streams) {
			return false
		}
		f.awaitFresh(f.streams...)
		return maps.Equal(f.owners, agreed())
	})
}

// rebalance requires that an event moves only so many streams, restarts no other, and leaves the
// same number on each worker.
func (f *fleet) rebalance(what string, moves int, event func(), workers func() []*worker) {
	f.t.Helper()
	before, starts := f.owners, map[string]int{}
	for stream, owner := range before {
		starts[stream] = owner.starts(stream)
	}
	event()
	f.settle(workers()...)
	var moved []string
	for stream, owner := range f.owners {
		if owner != before[stream] {
			moved = append(moved, stream)
		} else if owner.starts(stream) != starts[stream] {
			f.t.Errorf("after %s, %s started anew though it stayed with worker %s", what, stream, owner.name)
		}
	}
	if len(moved) != moves {
		f.t.Errorf("after %s, %d streams should have moved, not %v", what, moves, moved)
	}
	for _, w := range workers() {
		if len(w.assigned()) != len(f.streams)/len(workers()) {
			f.t.Errorf("after %s, worker %s has %v", what, w.name, w.assigned())
		}
	}
}

// takeOver requires that the survivors' streams flow while the victim's have no owner.
func (f *fleet) takeOver(what string, victim *worker, strike func(), survivors ...*worker) {
	f.t.Helper()
	orphans := victim.assigned()
	untouched := slices.DeleteFunc(slices.Clone(f.streams), func(stream string) bool { return slices.Contains(orphans, stream) })
	f.rebalance(what, len(orphans), func() {
		strike()
		began, row := time.Now(), f.unwritten()
		f.awaitRow(row, untouched...)
		if f.holds(orphans[0], row) {
			f.t.Errorf("after %s, the other streams did not flow until the takeover", what)
		}
		f.awaitRow(row, orphans...)
		f.t.Logf("takeover after %s: %v", what, time.Since(began).Round(100*time.Millisecond))
	}, func() []*worker { return survivors })
}
