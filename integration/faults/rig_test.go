package faults_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A rig is a stream of a new database, which has the tables accounts and orders.
type rig struct {
	*harness.Stream
	t        *testing.T
	server   *harness.MySQL
	database string
	sql      *harness.Conn

	// kafka is where the Kafka sink writes, if there is one, and sink its keys.
	kafka *harness.Kafka
	sink  harness.Keys
	// dumps is true if there is a file sink.
	dumps bool
	// banks are further tables, if withBanks has made them.
	banks []string

	marks int
}

// Every update raises a row's version, so that no two changes look alike.
const columns = "(id INT PRIMARY KEY, version INT NOT NULL, note MEDIUMTEXT NOT NULL)"

var tables = []string{"accounts", "orders"}

func newRig(t *testing.T, server *harness.MySQL) *rig {
	t.Helper()
	r := &rig{t: t, database: server.NewDatabase(t)}
	r.Stream = harness.NewStream(t, server, r.database+".*")
	r.use(server)
	for _, table := range tables {
		r.sql.Exec("CREATE TABLE " + table + " " + columns)
	}
	return r
}

// use makes the test's own SQL go to a server, in a new session.
func (r *rig) use(server *harness.MySQL) {
	r.t.Helper()
	r.server, r.sql = server, server.Connect(r.t, r.database)
}

func (r *rig) toFile() *rig {
	r.ToFile()
	r.dumps = true
	return r
}

// toKafka adds a sink that does not mistake a busy broker for one that is down.
func (r *rig) toKafka(kafka *harness.Kafka) *rig {
	r.kafka = kafka
	r.sink = r.AddSink(harness.Keys{
		"type": "kafka", "brokers": kafka.Addrs, "topic": r.Name, "partitions": 3, "ddl": "none",
		"send_timeout": "1m", "max_try_times": 0, "compression": "none",
	})
	return r
}

// impatient makes the sink time out an attempt quickly, and switch to the fallback after the
// second. On a busy machine that can happen with nothing broken, and the test must tolerate it.
func (r *rig) impatient() *rig {
	r.sink["send_timeout"] = "2s"
	return r
}

// toKafkaByLink adds an impatient sink on the shared broker, behind a link that the test can break.
func (r *rig) toKafkaByLink() *link {
	r.t.Helper()
	kafka := harness.SharedKafka(r.t)
	l := linksToKafka(r.t, kafka)[0]
	r.toKafka(kafka).impatient().sink["brokers"] = []string{l.addr}
	return l
}

func (r *rig) withoutFallback() { r.sink["fallback"] = harness.Keys{"max_size": 0} }

// withSmallBatches makes a few hundred rows more than a batch.
func (r *rig) withSmallBatches() { r.Pipeline["buffer"] = "256KiB" }

func (r *rig) stateFolder(path ...string) string {
	return filepath.Join(append([]string{r.StateDir, r.Name}, path...)...)
}

func (r *rig) fallbackDir() string { return r.stateFolder("sinks", "kafka", "fallback") }

func (r *rig) wipeState() { must(r.t, os.RemoveAll(r.StateDir)) }

// run starts the stream and waits until it reads the binlog.
func (r *rig) run() *harness.Process {
	r.t.Helper()
	process := r.Start()
	process.AwaitLog(r.t, "streaming")
	return process
}

// refuses runs the stream, which must stop with an error that has all the parts.
func (r *rig) refuses(parts ...string) {
	r.t.Helper()
	fails(r.t, r.Start("--until", "caught-up"), parts...)
}

func fails(t *testing.T, process *harness.Process, parts ...string) {
	t.Helper()
	if code := process.Wait(); code != 1 {
		t.Fatalf("exit code %d, want 1:\n%s", code, process.Log())
	}
	mentions(t, process.Log(), parts...)
	t.Logf("the operator sees: %s", lastLine(process.Log()))
}

func lastLine(log string) string {
	log = strings.TrimSpace(log)
	return log[strings.LastIndex(log, "\nmillrace: ")+1:]
}

func stops(t *testing.T, process *harness.Process) {
	t.Helper()
	if code := process.Stop(); code != 0 {
		t.Fatalf("exit code %d after SIGTERM:\n%s", code, process.Log())
	}
}

// command runs a command that must succeed, and returns its output.
func (r *rig) command(args ...string) string {
	r.t.Helper()
	result := harness.Run(r.t, r.Dir, slices.Concat(args, []string{"-c", r.patientConfig()})...)
	if result.Code != 0 {
		r.t.Fatalf("millrace %s: exit code %d\n%s", strings.Join(args, " "), result.Code, result.Stderr)
	}
	return result.Stdout
}

// patientConfig writes the configuration for a command, which may make a single attempt at
// Kafka. The file is not the stream's, which a process that is starting may have yet to read.
func (r *rig) patientConfig() (path string) {
	r.t.Helper()
	if r.sink != nil {
		defer func(timeout any) { r.sink["send_timeout"] = timeout }(r.sink["send_timeout"])
		r.sink["send_timeout"] = "1m"
	}
	config, source := maps.Clone(r.Config), maps.Clone(r.Source)
	delete(source, "heartbeat") // it sets the source's timeout
	config["source"] = source
	text, err := json.Marshal(config)
	must(r.t, err)
	path = filepath.Join(r.Dir, "command.yaml")
	must(r.t, os.WriteFile(path, text, 0o600))
	return path
}

type checkpoint struct {
	Position struct {
		File   string
		Offset uint64
	}
	Seq      uint64
	Partial  json.RawMessage
	Prepared []json.RawMessage
}

func (c checkpoint) position() string {
	return fmt.Sprintf("%s:%d", c.Position.File, c.Position.Offset)
}

// checkpoint returns the first sink's.
func (r *rig) checkpoint() checkpoint {
	r.t.Helper()
	var report struct {
		Sinks []struct{ Checkpoint checkpoint }
	}
	must(r.t, json.Unmarshal([]byte(r.command("position", "--json")), &report))
	return report.Sinks[0].Checkpoint
}

// seqs returns, by the sink's name, a seq above all messages that the sink has and below all future ones.
func (r *rig) seqs() map[string]uint64 {
	r.t.Helper()
	var report struct {
		Sinks []struct {
			Name       string
			Checkpoint checkpoint
		}
	}
	must(r.t, json.Unmarshal([]byte(r.command("position", "--json")), &report))
	seqs := map[string]uint64{}
	for _, sink := range report.Sinks {
		seqs[sink.Name] = sink.Checkpoint.Seq
	}
	return seqs
}

// noteOf returns a text that only one row has.
func noteOf(table string, id int) string { return fmt.Sprintf("note-%s-%d.", table, id) }

// inserts returns a statement that inserts the ids from first up to, but not including, end.
func inserts(table string, first, end int) string {
	var rows []string
	for id := first; id < end; id++ {
		rows = append(rows, fmt.Sprintf("(%d, 0, '%s%s')", id, noteOf(table, id), strings.Repeat("x", 100)))
	}
	return "INSERT INTO " + table + " (id, version, note) VALUES " + strings.Join(rows, ", ")
}

// nextMark returns a note that no row has had, and a statement that inserts it.
func (r *rig) nextMark() (note, insert string) {
	r.marks++
	return noteOf("accounts", -r.marks), inserts("accounts", -r.marks, -r.marks+1)
}

// mark commits one new row and returns its note.
func (r *rig) mark() string {
	r.t.Helper()
	note, insert := r.nextMark()
	r.sql.Exec(insert)
	return note
}

// await waits until a running stream has brought a note to every sink.
func (r *rig) await(process *harness.Process, note string) {
	r.t.Helper()
	if r.kafka != nil {
		r.awaitInKafka(process, note)
	}
	if r.dumps {
		r.awaitInDump(process, r.DumpDir, note)
	}
}

func (r *rig) awaitInKafka(process *harness.Process, note string) {
	r.t.Helper()
	client := r.kafka.Client(r.t, kgo.ConsumeTopics(r.Name), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.MetadataMaxAge(time.Second))
	defer client.Close()
	whileRunning(r.t, process, note+" in Kafka", func() bool {
		for {
			ctx, cancel := context.WithTimeout(r.t.Context(), 200*time.Millisecond)
			records := client.PollFetches(ctx).Records()
			cancel()
			if found := slices.ContainsFunc(records, func(r *kgo.Record) bool { return bytes.Contains(r.Value, []byte(note)) }); found || len(records) == 0 {
				return found
			}
		}
	})
}

// awaitInDump waits until the checkpoint of a dump or a fallback has passed a note.
func (r *rig) awaitInDump(process *harness.Process, dir, note string) {
	r.t.Helper()
	whileRunning(r.t, process, note+" in "+dir, func() bool {
		return segmentWith(dir, note) != "" && strings.Contains(r.cat(dir), note) // the first is the cheaper
	})
}

func (r *rig) cat(dir string) string {
	r.t.Helper()
	result := harness.Run(r.t, r.Dir, "dump", "cat", dir)
	if result.Code != 0 {
		r.t.Fatalf("millrace dump cat %s: exit code %d\n%s", dir, result.Code, result.Stderr)
	}
	return result.Stdout
}

// segmentWith returns the path of a file in a dump that holds a text, or "".
func segmentWith(dir, text string) (found string) {
	// Files come and go under a running stream, so errors mean nothing here.
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Ext(path) == ".jsonl" {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
				found = path
			}
		}
		return nil
	})
	return found
}

// whileRunning is harness.Eventually, cut short if the stream exits.
func whileRunning(t *testing.T, process *harness.Process, what string, holds func() bool) {
	t.Helper()
	harness.Eventually(t, what, func() bool {
		if !process.Running() {
			t.Fatalf("the stream ended while the test waited for %s:\n%s", what, process.Log())
		}
		return holds()
	})
}

// rotate begins a new binlog file and returns its name.
func (r *rig) rotate() string {
	r.t.Helper()
	r.sql.Exec("FLUSH BINARY LOGS")
	file, _ := r.sql.BinlogEnd()
	return file
}

// purgeTo removes the files before one. A server silently keeps the files that a reader or its own
// recovery still needs.
func (r *rig) purgeTo(file string) {
	r.t.Helper()
	harness.Eventually(r.t, "the binlog to be purged", func() bool {
		r.sql.Exec("PURGE BINARY LOGS TO ?", file)
		return r.sql.Value("SHOW BINARY LOGS") == file
	})
}

// binlogEnd returns FILE:POS.
func (r *rig) binlogEnd() string {
	r.t.Helper()
	file, offset := r.sql.BinlogEnd()
	return fmt.Sprintf("%s:%d", file, offset)
}

// nextSecond waits until the server's clock is in another second, which is the resolution of binlog
// timestamps, and returns that second.
func (r *rig) nextSecond() (now string) {
	r.t.Helper()
	const clock = "SELECT DATE_FORMAT(UTC_TIMESTAMP(), '%Y-%m-%dT%H:%i:%sZ')"
	before := r.sql.Value(clock)
	harness.Eventually(r.t, "the next second", func() bool {
		now = r.sql.Value(clock)
		return now != before
	})
	return now
}

// prepareXA leaves statements prepared by a session that has ended, and returns the id.
func (r *rig) prepareXA(statements string) string {
	r.t.Helper()
	xid, session := "'"+harness.Name("xa")+"'", r.server.Connect(r.t, r.database)
	session.Exec(fmt.Sprintf("XA START %[1]s; %[2]s; XA END %[1]s; XA PREPARE %[1]s", xid, statements))
	id := session.Value("SELECT CONNECTION_ID()")
	session.Close()
	harness.Eventually(r.t, "the session to end", func() bool {
		return r.sql.Value("SELECT COUNT(*) FROM information_schema.processlist WHERE id = ?", id) == "0"
	})
	return xid
}
