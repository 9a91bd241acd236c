package integration_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func succeed(t *testing.T, result harness.Result, says string) {
	t.Helper()
	if result.Code != 0 || !strings.Contains(result.Stdout, says) {
		t.Fatalf("want exit code 0 and %q, got %d:\n%s%s", says, result.Code, result.Stdout, result.Stderr)
	}
}

func refused(t *testing.T, result harness.Result, says string) {
	t.Helper()
	if result.Code != 1 || !strings.Contains(result.Stderr, says) {
		t.Fatalf("want exit code 1 and %q, got %d:\n%s%s", says, result.Code, result.Stdout, result.Stderr)
	}
}

// served returns what a process answers at a path, after the status code.
func served(t *testing.T, process *harness.Process, path string) string {
	t.Helper()
	process.AwaitLog(t, "serving metrics")
	response, err := http.Get(loggedURL.FindString(process.Log()) + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func awaitServed(t *testing.T, process *harness.Process, path, text string) {
	t.Helper()
	harness.Eventually(t, path+" to have "+text, func() bool { return strings.Contains(served(t, process, path), text) })
}

func insertedIDs(t *testing.T, messages [][]byte) (ids []int) {
	t.Helper()
	for _, text := range messages {
		var message struct{ After *struct{ ID int } }
		if err := json.Unmarshal(text, &message); err != nil {
			t.Fatal(err)
		}
		if message.After != nil {
			ids = append(ids, message.After.ID)
		}
	}
	return ids
}

func binlogEnd(conn *harness.Conn) string {
	file, offset := conn.BinlogEnd()
	return fmt.Sprintf("%s:%d", file, offset)
}

func TestPauseMoveAndResume(t *testing.T) {
	t.Parallel()
	for _, sink := range []string{"kafka", "file"} {
		t.Run(sink, func(t *testing.T) {
			t.Parallel()
			server := harness.SharedMySQL(t, harness.MySQL84)
			database := server.NewDatabase(t)
			conn := server.Connect(t, database)
			conn.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
			stream := harness.NewStream(t, server, database+".*")
			delivered := stream.Dumped
			if sink == "kafka" {
				kafka := harness.SharedKafka(t)
				stream.ToKafka(kafka)
				delivered = func() [][]byte { return stream.Produced(kafka) }
			} else {
				stream.ToFile()
			}
			await := func(ids ...int) {
				t.Helper()
				harness.Eventually(t, fmt.Sprint("the rows ", ids), func() bool { return slices.Equal(insertedIDs(t, delivered()), ids) })
			}
			refused(t, stream.Run("pause"), "has never run")
			process := stream.Start("--http", "127.0.0.1:0")
			process.AwaitLog(t, "msg=streaming")
			conn.Exec("INSERT INTO t VALUES (1)")
			await(1)

			succeed(t, stream.Run("pause"), "paused on ")
			succeed(t, stream.Run("pause"), "paused on ")
			conn.Exec("INSERT INTO t VALUES (2)")
			if got, want := served(t, process, "/readyz"), "200 "+stream.Name+": paused\n"; got != want {
				t.Errorf("/readyz answers %q", got)
			}
			awaitServed(t, process, "/metrics", `millrace_paused{stream="`+stream.Name+`"} 1`)
			awaitServed(t, process, "/metrics", "millrace_binlog_headroom_seconds{")
			succeed(t, stream.Run("status", loggedURL.FindString(process.Log())), "until `millrace resume`")
			succeed(t, stream.Run("snapshot", "status"), "No snapshot is running.\n")

			process.Kill()
			refused(t, stream.Run("run", "--until", "caught-up"), "the stream is paused")
			process = stream.Start()
			process.AwaitLog(t, "msg=paused")
			skipping := binlogEnd(conn)
			conn.Exec("INSERT INTO t VALUES (3)")
			succeed(t, stream.Run("position", "set", skipping, "--yes"), "SKIPS")
			await(1)
			succeed(t, stream.Run("resume"), "resumed")
			await(1, 3)

			succeed(t, stream.Run("pause"), "paused on ")
			succeed(t, stream.Run("position", "set", skipping, "--yes"), "REPEATS")
			succeed(t, stream.Run("resume"), "resumed")
			await(1, 3, 3)
			succeed(t, stream.Run("resume"), "was not paused")
			if code := process.Stop(); code != 0 || strings.Contains(process.Log(), "level=ERROR") {
				t.Errorf("exit code %d:\n%s", code, process.Log())
			}

			// With no process there is no confirmation, and the pause still applies.
			refused(t, stream.Run("pause", "--timeout", "100ms"), "no process has confirmed the pause")
			conn.Exec("INSERT INTO t VALUES (4)")
			refused(t, stream.Run("run", "--until", "caught-up"), "the stream is paused")
			await(1, 3, 3)

			stream.Source["semi_sync"] = true
			refused(t, stream.Run("pause"), "--force")
		})
	}
}

func TestPauseOutlivesTheFirstSink(t *testing.T) {
	t.Parallel()
	server, kafka := harness.SharedMySQL(t, harness.MySQL84), harness.SharedKafka(t)
	stream := harness.NewStream(t, server, server.NewDatabase(t)+".*")
	stream.ToKafka(kafka)
	second := stream.ToKafka(kafka)
	second["name"], second["topic"] = "second", stream.Name+"-second"
	stream.CatchUp()
	succeed(t, stream.Run("pause", "--no-wait"), "the pause is stored")
	succeed(t, stream.Run("resume"), "resumed")
	stream.CatchUp()

	succeed(t, stream.Run("pause", "--no-wait"), "the pause is stored")
	stream.Config["sinks"] = []harness.Keys{second}
	refused(t, stream.Run("run", "--until", "caught-up"), "the stream is paused")
	succeed(t, stream.Run("resume"), "resumed")
	stream.CatchUp()
}

func TestPauseAndReloadInACluster(t *testing.T) {
	t.Parallel()
	f := newFleet(t, harness.SharedKafka(t), 4)
	all := f.streams
	added := all[3]
	f.streams = all[:3]
	workers := []*worker{f.join("a", f.streams...), f.join("b", f.streams...)}
	f.settle(workers...)

	// The worker with more streams reloads first, which tempts a balancer to move one of them.
	slices.SortFunc(workers, func(a, b *worker) int { return len(b.assigned()) - len(a.assigned()) })
	owners, starts := f.owners, map[string]int{}
	for stream, owner := range owners {
		starts[stream] = owner.starts(stream)
	}
	f.streams = all
	for _, w := range workers {
		f.writeStreams(w.dir, added)
		w.Signal(syscall.SIGHUP)
		harness.Eventually(t, "worker "+w.name+" to get the new stream", func() bool { return slices.Contains(w.assigned(), added) })
		f.settle(workers...)
	}
	for stream, owner := range owners {
		if f.owners[stream] != owner || owner.starts(stream) != starts[stream] {
			t.Errorf("%s was moved or restarted", stream)
		}
	}

	// A pause moves with its stream, to a worker that has never seen it.
	leaver, stayer := workers[0], workers[1]
	paused := leaver.assigned()[0]
	command := func(args ...string) harness.Result {
		return harness.Run(t, t.TempDir(), append(args, "-c", filepath.Join(stayer.dir, "streams", paused+".json"))...)
	}
	succeed(t, command("pause"), "paused on ")
	unsent := f.unwritten()
	leaver.Stop()
	awaitServed(t, stayer.Process, "/readyz", paused+": paused")
	f.awaitFresh(slices.DeleteFunc(slices.Clone(all), func(stream string) bool { return stream == paused })...)
	if f.holds(paused, unsent) {
		t.Error("the paused stream has gone on")
	}
	succeed(t, command("position", "set", "--reread", f.database+"."+paused, "--yes"), "Done.")
	succeed(t, command("resume"), "resumed")
	f.audit()
	if log := stayer.Log(); strings.Contains(log, `"level":"ERROR"`) {
		t.Errorf("the worker was disturbed:\n%s", log)
	}
}
