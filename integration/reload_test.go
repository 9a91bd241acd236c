package integration_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// estate is a directory of streams that all read one table, each into a dump named after it.
type estate struct {
	t        *testing.T
	dir      string
	server   *harness.MySQL
	database string
	conn     *harness.Conn
	start    string
}

func newEstate(t *testing.T) *estate {
	t.Parallel()
	e := &estate{t: t, dir: t.TempDir(), server: harness.SharedMySQL(t, harness.MySQL84)}
	e.database = e.server.NewDatabase(t)
	e.conn = e.server.Connect(t, e.database)
	e.conn.Exec("CREATE TABLE t (id INT PRIMARY KEY, note TEXT)")
	e.start = binlogEnd(e.conn)
	e.must(os.WriteFile(filepath.Join(e.dir, "wrong-password"), []byte("wrong"), 0o600))
	return e
}

// wrongPassword extends a source's configuration so that it loads, but fails to connect.
const wrongPassword = "  password_file: wrong-password\n"

func (e *estate) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// write replaces a stream's file by a rename, as editors do. more is appended to its source section.
func (e *estate) write(folder, name, more string) {
	text := fmt.Sprintf("name: %s\nsinks: {type: file, dir: %[1]s}\nsource:\n  url: %s\n  tables: %s.*\n  start: %s\n%s",
		name, e.server.URL(), e.database, e.start, more)
	draft := filepath.Join(e.dir, folder, "."+name)
	e.must(os.MkdirAll(filepath.Dir(draft), 0o700))
	e.must(os.WriteFile(draft, []byte(text), 0o600))
	e.must(os.Rename(draft, filepath.Join(e.dir, folder, name+".yaml")))
}

func (e *estate) run(flags ...string) *harness.Process {
	process := harness.Start(e.t, e.dir, append([]string{"run", "-c", "streams", "--http", "127.0.0.1:0"}, flags...)...)
	e.t.Cleanup(func() {
		if e.t.Failed() {
			e.t.Log(process.Log())
		}
	})
	return process
}

func (e *estate) await(dump, text string) {
	e.t.Helper()
	harness.Eventually(e.t, text+" in dump "+dump, func() bool { return strings.Contains(harness.Run(e.t, e.dir, "dump", "cat", dump).Stdout, text) })
}

func TestReloadTouchesOnlyWhatHasChanged(t *testing.T) {
	e := newEstate(t)
	for _, name := range []string{"kept", "changed", "removed"} {
		e.write("streams", name, "")
	}
	process := e.run()
	awaitServed(t, process, "/readyz", "200 changed: streaming\nkept: streaming\nremoved: streaming\n")

	e.write("streams", "kept", "# only a comment\n")
	e.write("streams", "changed", "  mask_columns: [{columns: '*.note', with: fixed, value: hidden}]\n")
	e.write("streams", "added", "  no_such_key: 1\n")
	e.must(os.Remove(filepath.Join(e.dir, "streams", "removed.yaml")))
	process.Signal(syscall.SIGHUP)
	process.AwaitLog(t, "the new configuration was rejected")
	awaitServed(t, process, "/metrics", "millrace_reload_failed 1")
	succeed(t, harness.Run(t, e.dir, "status", loggedURL.FindString(process.Log())), "added.yaml:7: ")
	e.conn.Exec("INSERT INTO t VALUES (1, 'plain')")
	e.await("changed", `{"id":1,"note":"plain"}`)
	e.await("removed", `{"id":1,"note":"plain"}`)

	e.write("streams", "added", "")
	process.Signal(syscall.SIGHUP)
	process.AwaitLog(t, "msg=reloaded added=[added] restarted=[changed] removed=[removed] unchanged=1")
	awaitServed(t, process, "/metrics", "millrace_reload_failed 0")
	e.conn.Exec("INSERT INTO t VALUES (2, 'plain')")
	e.await("changed", `{"id":2,"note":"hidden"}`)
	e.await("added", `{"id":2,"note":"plain"}`)
	e.await("kept", `{"id":2,"note":"plain"}`)
	awaitServed(t, process, "/readyz", "200 added: streaming\nchanged: streaming\nkept: streaming\n")
	if starts := strings.Count(process.Log(), "msg=streaming stream=kept"); starts != 1 {
		t.Errorf("the unchanged stream has started %d times", starts)
	}
	if code := process.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestWatchFollowsAConfigMap(t *testing.T) {
	e := newEstate(t)
	// The kubelet links each file through ..data, and swaps that link.
	publish := func(version, more string) {
		e.write("streams/"+version, "shop", more)
		e.must(os.Symlink(version, filepath.Join(e.dir, "streams", "..data_tmp")))
		e.must(os.Rename(filepath.Join(e.dir, "streams", "..data_tmp"), filepath.Join(e.dir, "streams", "..data")))
	}
	publish("..1", wrongPassword)
	e.must(os.Symlink("..data/shop.yaml", filepath.Join(e.dir, "streams", "shop.yaml")))
	process := e.run("--watch")
	process.AwaitLog(t, `msg="the stream has failed" stream=shop`)

	publish("..2", "  exclude_columns: "+e.database+".t.note\n")
	e.conn.Exec("INSERT INTO t VALUES (1, 'plain')")
	e.await("shop", `"after":{"id":1}`)
	if code := process.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestFailedStreamIsStartedAgainAndCanBePaused(t *testing.T) {
	e := newEstate(t)
	e.write("streams", "good", "")
	e.write("streams", "failing", "")
	if result := harness.Run(t, e.dir, "run", "-c", "streams", "--until", "caught-up"); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	e.write("streams", "failing", wrongPassword)
	refused(t, harness.Run(t, e.dir, "run", "-c", "streams", "--until", "caught-up"), "millrace: stream failing: ")
	refused(t, harness.Run(t, e.dir, "run", "-c", "streams/failing.yaml"), "Access denied")

	process := e.run()
	harness.Eventually(t, "a second failure", func() bool { return strings.Count(process.Log(), `msg="the stream has failed" stream=failing`) >= 2 })
	succeed(t, harness.Run(t, e.dir, "pause", "-c", "streams/failing.yaml"), "paused on ")
	awaitServed(t, process, "/readyz", "200 failing: paused\ngood: streaming\n")

	e.write("streams", "failing", "")
	process.Signal(syscall.SIGHUP)
	process.AwaitLog(t, "restarted=[failing]")
	succeed(t, harness.Run(t, e.dir, "resume", "-c", "streams"), "stream failing: resumed\nstream good: was not paused\n")
	e.conn.Exec("INSERT INTO t VALUES (1, 'plain')")
	e.await("failing", `{"id":1,"note":"plain"}`)
	if code := process.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestProcessEndsWhenEveryStreamHasFailed(t *testing.T) {
	e := newEstate(t)
	for _, name := range []string{"one", "two"} {
		e.write("streams", name, wrongPassword)
	}
	result := harness.Run(t, e.dir, "run", "-c", "streams")
	refused(t, result, "stream one: ")
	refused(t, result, "stream two: ")
}
