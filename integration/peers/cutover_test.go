//go:build peers

package peers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

const (
	cutoverRows       = 40
	cutoverPartitions = 5
	xidEventSize      = 31
	// A transaction of write changes every third row, and then all.
	firstStatementRows = (cutoverRows + 2) / 3
	rowsPerTransaction = firstStatementRows + cutoverRows
)

// A cutover is a table whose rows count their own changes, and the topic that
// first a peer feeds and then Millrace.
type cutover struct {
	t          *testing.T
	server     *harness.MySQL
	conn       *harness.Conn
	kafka      *harness.Kafka
	dir, topic string
	// parse returns the ids and versions of a message's rows.
	parse func(value []byte) []countedRow
}

type countedRow struct{ ID, Version json.Number }

func newCutover(t *testing.T, server *harness.MySQL, topic string, parse func([]byte) []countedRow) *cutover {
	c := &cutover{t: t, server: server, conn: server.Connect(t, ""), kafka: harness.SharedKafka(t), dir: t.TempDir(), topic: topic, parse: parse}
	c.conn.Exec("CREATE DATABASE shop")
	c.conn.Exec("CREATE TABLE shop.items (id INT PRIMARY KEY, version INT NOT NULL, filler CHAR(200) NOT NULL DEFAULT '')")
	for id := range cutoverRows { // wide enough for a statement to take several events
		c.conn.Exec("INSERT INTO shop.items VALUES (?, 0, REPEAT('x', 200))", id)
	}
	admin := kadm.NewClient(c.kafka.Client(t))
	_, err := admin.CreateTopic(t.Context(), cutoverPartitions, 1, nil, topic)
	noError(t, err)
	t.Cleanup(func() { _, _ = admin.DeleteTopics(context.Background(), topic) })
	return c
}

// write keeps committing transactions of several statements until stop is called.
func (c *cutover) write() (stop func()) {
	conn := c.server.Connect(c.t, "shop")
	ctx, cancel := context.WithCancel(c.t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			for _, statement := range []string{
				"BEGIN", "UPDATE items SET version = version + 1 WHERE id % 3 = 0", "UPDATE items SET version = version + 1", "COMMIT",
			} {
				if err := conn.Try(statement); err != nil {
					c.t.Error(err)
					return
				}
			}
		}
	})
	stop = func() { cancel(); writer.Wait() }
	c.t.Cleanup(stop)
	return stop
}

func (c *cutover) sent() (rows int) {
	for _, record := range c.kafka.ReadTopic(c.t, c.topic) {
		rows += len(c.parse(record.Value))
	}
	return rows
}

func (c *cutover) awaitRows(count int) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprint(count, " rows on the topic"), func() bool { return c.sent() >= count })
}

func (c *cutover) save(name, text string) string {
	path := filepath.Join(c.dir, name)
	noError(c.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (c *cutover) saveProperties(name string, properties map[string]string) string {
	var text strings.Builder
	for key, value := range properties {
		fmt.Fprintf(&text, "%s=%s\n", key, strings.ReplaceAll(value, `\`, `\\`))
	}
	return c.save(name, text.String())
}

var startLine = regexp.MustCompile(`start: [^#]*`)

func (c *cutover) imported(args ...string) string {
	c.t.Helper()
	result := harness.Run(c.t, c.dir, append([]string{"import"}, args...)...)
	if result.Code != 0 {
		c.t.Fatalf("import: exit code %d\n%s", result.Code, result.Stderr)
	}
	c.t.Log(startLine.FindString(result.Stdout))
	return result.Stdout
}

// finish runs Millrace while the writes go on, and checks the topic.
func (c *cutover) finish(config string, stopWrites func()) {
	t, byPeer := c.t, c.sent()
	path := c.save("millrace.yaml", config)
	process := harness.Start(t, c.dir, "run", "-c", path)
	harness.Eventually(t, "Millrace to send rows", func() bool {
		if !process.Running() {
			t.Fatalf("millrace has exited:\n%s", process.Log())
		}
		return c.sent() >= byPeer+10*cutoverRows
	})
	stopWrites()
	process.Stop()
	if result := harness.Run(t, c.dir, "run", "-c", path, "--until", "caught-up"); result.Code != 0 {
		t.Fatalf("exit code %d\n%s", result.Code, result.Stderr)
	}
	c.checkVersions()
	t.Logf("the peer sent %d rows and Millrace %d", byPeer, c.sent()-byPeer)
}

// checkVersions requires every change of every row on the topic once, in order, on one partition
// and under one key.
func (c *cutover) checkVersions() {
	t := c.t
	versions, places := map[string]int{}, map[string]string{}
	for _, record := range c.kafka.ReadTopic(t, c.topic) {
		for _, row := range c.parse(record.Value) {
			id, place := row.ID.String(), fmt.Sprintf("partition %d with the key %s", record.Partition, record.Key)
			versions[id]++
			if row.Version.String() != strconv.Itoa(versions[id]) {
				t.Fatalf("change %d of row %s has the version %s", versions[id], id, row.Version)
			}
			if versions[id] > 1 && places[id] != place {
				t.Fatalf("row %s moved from %s to %s", id, places[id], place)
			}
			places[id] = place
		}
	}
	for _, row := range c.conn.Rows("SELECT id, version FROM shop.items") {
		if got := strconv.Itoa(versions[row[0].String]); got != row[1].String {
			t.Errorf("row %s has had %s changes, and the topic has %s", row[0].String, row[1].String, got)
		}
	}
}

// settle lets a peer that cannot be stopped cleanly store all that it has sent. It returns where
// the last transaction's XID event begins.
func (c *cutover) settle() (offset uint64) {
	c.conn.Exec("UPDATE shop.items SET version = version + 1")
	_, end := c.conn.BinlogEnd()
	total, err := strconv.Atoi(c.conn.Value("SELECT SUM(version) FROM shop.items"))
	noError(c.t, err)
	c.awaitRows(total)
	return end - xidEventSize
}

func TestCutoverFromDebezium(t *testing.T) {
	for _, compression := range []string{"OFF", "ON"} {
		t.Run("compression "+compression, func(t *testing.T) { cutOverFromDebezium(t, compression) })
	}
}

func cutOverFromDebezium(t *testing.T, compression string) {
	server, name := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{}), harness.Name("cutover")
	server.Connect(t, "").Exec("SET GLOBAL binlog_transaction_compression = " + compression)
	c := newCutover(t, server.MySQL, name+".shop.items", func(value []byte) []countedRow {
		var message struct{ After countedRow }
		noError(t, json.Unmarshal(value, &message))
		return []countedRow{message.After}
	})
	connect := peers.StartConnect(t, c.kafka, peers.ConnectOptions{Worker: peers.Properties{"key.converter.schemas.enable": "true"}})
	// With small batches and a small queue, it soon stops inside a transaction's second statement.
	connect.StartDebezium(name, server.MySQL, peers.Properties{
		"table.include.list": "shop.items", "include.schema.changes": "false", "max.batch.size": "7", "max.queue.size": "8", "poll.interval.ms": "30",
	})
	stopWrites := c.write()
	c.awaitRows(10 * cutoverRows)
	connect.StopDebezium(name)
	for c.sent()%rowsPerTransaction <= firstStatementRows {
		sent := c.sent()
		connect.ResumeDebezium(name)
		c.awaitRows(sent + 1)
		connect.StopDebezium(name)
	}

	config := c.save("connector.json", string(httpGet(t, connect.URL+"/connectors/"+name)))
	worker := filepath.Join(filepath.Dir(connect.OffsetsFile), "worker.properties")
	offsets := c.save("offsets.json", string(connect.Offsets(name)))
	connect.Stop()
	imported := c.imported("debezium", config, "--worker", worker, "--position", offsets)
	if other := c.imported("debezium", config, "--worker", worker, "--position", connect.OffsetsFile); other != imported {
		t.Errorf("the offsets file gives\n%s\nand the REST interface\n%s", other, imported)
	}
	if !strings.Contains(startLine.FindString(imported), "rows=") {
		t.Errorf("the start is not inside a transaction:\n%s", imported)
	}
	c.finish(imported, stopWrites)
}

func TestCutoverFromMaxwell(t *testing.T) {
	server, name := harness.StartMySQL(t, harness.MySQL57, harness.MySQLOptions{NoGTIDs: true}), harness.Name("cutover")
	c := newCutover(t, server.MySQL, name, func(value []byte) []countedRow {
		var message struct{ Data countedRow }
		noError(t, json.Unmarshal(value, &message))
		return []countedRow{message.Data}
	})
	host, port, _ := strings.Cut(server.Addr, ":")
	properties := map[string]string{
		"host": host, "port": port, "user": "root", "schema_database": "maxwell", "client_id": name, "filter": "exclude: *.*, include: shop.*",
		"producer": "kafka", "kafka.bootstrap.servers": c.kafka.Addrs[0], "kafka_topic": name,
		"producer_partition_by": "primary_key", "kafka_partition_hash": "murmur3",
	}
	file, offset := c.conn.BinlogEnd()
	maxwell := peers.StartMaxwell(t, peers.Feed{Server: server.MySQL, File: file, Offset: offset, Kafka: c.kafka, Properties: properties})
	c.settle() // after which Maxwell has made its own tables
	last := c.settle()
	harness.Eventually(t, "Maxwell to store its position", func() bool {
		return c.conn.Value("SELECT COUNT(*) FROM maxwell.positions WHERE binlog_position >= ?", last) == "1"
	})
	maxwell.Kill()
	stopWrites := c.write()
	c.finish(c.imported("maxwell", c.saveProperties("config.properties", properties), "--position"), stopWrites)
}

func TestCutoverFromCanal(t *testing.T) {
	server, name := harness.StartMySQL(t, harness.MySQL57, harness.MySQLOptions{NoGTIDs: true}), harness.Name("cutover")
	c := newCutover(t, server.MySQL, name, func(value []byte) []countedRow {
		var message struct{ Data []countedRow }
		noError(t, json.Unmarshal(value, &message))
		return message.Data
	})
	file, offset := c.conn.BinlogEnd()
	properties := map[string]string{
		"canal.instance.master.address": server.Addr, "canal.instance.dbUsername": "root", "canal.instance.filter.regex": `shop\..*`,
		"canal.instance.master.journal.name": file, "canal.instance.master.position": fmt.Sprint(offset),
		"canal.serverMode": "kafka", "kafka.bootstrap.servers": c.kafka.Addrs[0], "canal.mq.flatMessage": "true",
		"canal.mq.topic": name, "canal.mq.partitionHash": `.*\..*:$pk$`, "canal.mq.partitionsNum": fmt.Sprint(cutoverPartitions - 1),
	}
	// The launcher keeps its cursor in memory. This one keeps it as file-instance.xml does.
	launcher, err := os.ReadFile("testdata/canal/CanalToKafka.java")
	noError(t, err)
	args := []string{c.save("CanalToKafka.java", strings.Replace(string(launcher), "new MemoryMetaManager()",
		`new com.alibaba.otter.canal.meta.FileMixedMetaManager() {{ setDataDir(`+strconv.Quote(c.dir)+`); }}`, 1))}
	for key, value := range properties {
		args = append(args, key+"="+value)
	}
	canal := peers.Java(t, peers.CanalClassPath(t), args...)
	canal.Dir, canal.Stderr = c.dir, t.Output()
	noError(t, canal.Start())
	kill := func() { _, _ = canal.Process.Kill(), canal.Wait() } // Both fail if it has ended before.
	t.Cleanup(kill)

	last, meta := c.settle(), filepath.Join(c.dir, "peer", "meta.dat")
	harness.Eventually(t, "Canal to store its cursor", func() bool {
		text, _ := os.ReadFile(meta)
		return strings.Contains(string(text), fmt.Sprintf(`"position":%d,`, last))
	})
	kill()
	stopWrites := c.write()
	t.Setenv("CANAL_TIME_ZONE", "UTC")
	noError(t, os.Mkdir(filepath.Join(c.dir, name), 0o700)) // The directory names the stream, whose state outlives the test.
	c.finish(c.imported("canal", c.saveProperties(filepath.Join(name, "instance.properties"), properties), "--position", meta), stopWrites)
}

func httpGet(t *testing.T, url string) []byte {
	response, err := http.Get(url)
	noError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	noError(t, err)
	return body
}
