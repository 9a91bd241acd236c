//go:build peers

package recipes_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A recipe is a page's MySQL table and its running stream.
type recipe struct {
	t     *testing.T
	page  *page
	kafka *harness.Kafka
	mysql *harness.Conn
	// name stands for "shop", as the database and as the stream.
	name, topic, dir string
	stream           *harness.Process
}

// A consumer is the system that a page feeds.
type consumer struct {
	// query answers a statement under "Reading", as a shell does.
	query func(statement string) string
	// inMySQL translates such a statement. It is nil if MySQL takes them as they are.
	inMySQL func(statement string) string
	// addColumn runs the first block under "Adding a column". It is nil if the only block is MySQL's.
	addColumn func(script string)
}

// startRecipe creates and fills a page's table and starts its stream.
// The addresses are pairs: one that the page has, and one to use in its place.
func startRecipe(t *testing.T, file string, addresses ...string) *recipe {
	server, kafka := harness.SharedMySQL(t, harness.MySQL84), harness.SharedKafka(t)
	name := server.NewDatabase(t)
	names := append(addresses, "shop", name, "mysql://millrace@mysql:3306", server.URL(), "kafka:9092", kafka.Addrs[0])
	r := &recipe{
		t: t, page: readPage(t, file, strings.NewReplacer(names...)), kafka: kafka, mysql: server.Connect(t, name),
		name: name, topic: name + "." + name + ".orders", dir: t.TempDir(),
	}
	admin := kadm.NewClient(kafka.Client(t))
	t.Cleanup(func() {
		topics, err := admin.ListTopics(context.Background())
		must(t, err)
		ours := slices.DeleteFunc(topics.Names(), func(topic string) bool { return !strings.Contains(topic, name) })
		_, err = admin.DeleteTopics(context.Background(), ours...)
		must(t, err)
	})

	r.mysql.Exec(r.page.take("MySQL"))
	r.insert(1, 600)
	r.save("millrace.yaml", r.page.take("Millrace"))
	r.millrace("check")
	r.millrace("run", "--until", "caught-up")
	r.startStream()
	return r
}

// runWorkload demands MySQL's results of the consumer after each step.
func (r *recipe) runWorkload(c consumer) {
	queries := statements(r.page.take("Reading"))
	check := func(step string) {
		for _, query := range queries {
			r.awaitEqual(c, query, step)
		}
	}
	check("the first snapshot")

	r.abortTransaction()
	r.insert(601, 1000)
	r.mysql.Exec(`UPDATE orders SET total = total + 7.01, note = NULL WHERE id % 3 = 0; DELETE FROM orders WHERE id % 7 = 0`)
	check("an aborted Kafka transaction, inserts, updates and deletes")

	r.mysql.Exec(`UPDATE orders SET id = id + 5000 WHERE id % 5 = 0; UPDATE orders SET id = id - 5000 WHERE id > 5500;
		UPDATE orders SET id = id - 1 WHERE id < 100 ORDER BY id`)
	check("key updates")

	if c.addColumn != nil {
		c.addColumn(r.page.take("Adding a column"))
	}
	r.mysql.Exec(r.page.take("Adding a column"))
	r.mysql.Exec(`UPDATE orders SET status = IF(id % 2, 'paid', NULL) WHERE id % 11 = 0`)
	check("ADD COLUMN")

	r.mysql.Exec(`TRUNCATE orders`)
	r.insert(901, 1100) // Half of these keys are new.
	check("TRUNCATE and a refill")

	// A snapshot changes no result. The updates after it, on every partition, show that the consumer has read it.
	r.snapshot()
	r.mysql.Exec(`UPDATE orders SET total = total + 1, status = NULL WHERE id % 4 = 0; DELETE FROM orders WHERE id % 9 = 0`)
	check("a second snapshot")
}

func (r *recipe) insert(first, last int) {
	r.mysql.Exec(`INSERT INTO orders (id, customer, total, placed, note)
		WITH RECURSIVE ids (n) AS (SELECT ? UNION ALL SELECT n + 1 FROM ids WHERE n < ?)
		SELECT n, CONCAT('customer ', n % 13), IF(n % 50 = 1, 9999999000.99, (n % 40) * 1.05 - 3),
			TIMESTAMP '2024-03-05 10:20:30' + INTERVAL n * 86400000125 MICROSECOND, ELT(n % 4, '', 'é😀', ?)
		FROM ids`, first, last, "'a', \"b\"\n\\c")
}

var idMember = regexp.MustCompile(`"id":\d+`)

// abortTransaction leaves a row on the topic that MySQL never had, and that only read_uncommitted shows.
func (r *recipe) abortTransaction() {
	t, model, id := r.t, r.kafka.ReadTopic(r.t, r.topic)[0], []byte(`"id":999999`)
	producer := r.kafka.Client(t, kgo.TransactionalID(harness.Name("aborted")))
	must(t, producer.BeginTransaction())
	record := &kgo.Record{Topic: r.topic, Key: idMember.ReplaceAll(model.Key, id), Value: idMember.ReplaceAll(model.Value, id)}
	must(t, producer.ProduceSync(t.Context(), record).FirstErr())
	must(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
}

// snapshot returns once the table's rows are on the topic again.
func (r *recipe) snapshot() {
	want := len(r.kafka.ReadTopic(r.t, r.topic)) + len(r.mysql.Rows("SELECT id FROM orders"))
	r.millrace("snapshot", r.name+".orders")
	r.stream.Stop()
	r.millrace("run", "--until", "caught-up")
	if got := len(r.kafka.ReadTopic(r.t, r.topic)); got < want {
		r.t.Fatalf("the topic has %d records after the snapshot, want at least %d", got, want)
	}
	r.startStream()
}

func (r *recipe) awaitEqual(c consumer, query, step string) {
	inMySQL := query
	if c.inMySQL != nil {
		inMySQL = c.inMySQL(query)
	}
	want := rowsOfMySQL(r.mysql, inMySQL)
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			r.t.Logf("after %s: %s\n%s\nMillrace's log:\n%s", step, query, difference(got, want), r.stream.Log())
		}
	}()
	harness.Eventually(r.t, "MySQL's result", func() bool {
		if !r.stream.Running() {
			r.t.Fatal("millrace has exited")
		}
		got = rowsOfCSV(r.t, c.query(query))
		return slices.Equal(got, want)
	})
	r.t.Logf("after %s: %d rows, as in MySQL", step, len(got))
}

func (r *recipe) startStream() { r.stream = harness.Start(r.t, r.dir, "run", "-c", "millrace.yaml") }

func (r *recipe) millrace(args ...string) {
	r.t.Helper()
	if result := harness.Run(r.t, r.dir, append(args, "-c", "millrace.yaml")...); result.Code != 0 {
		r.t.Fatalf("millrace %s: exit code %d\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
}

func (r *recipe) save(file, text string) (path string) {
	path = filepath.Join(r.dir, file)
	must(r.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
