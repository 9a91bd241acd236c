package integration_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

var loggedURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

func TestOneStreamFailsAndTheOthersGoOn(t *testing.T) {
	server, dir := harness.SharedMySQL(t, harness.MySQL84), t.TempDir()
	database := server.NewDatabase(t)
	conn := server.Connect(t, database)
	conn.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	for name, url := range map[string]string{"one": server.URL(), "two": server.URL(), "refused": "mysql://nobody:wrong@" + server.Addr} {
		writeStreamFile(t, filepath.Join(dir, "streams"), harness.Keys{
			"name": name, "http": "127.0.0.1:0",
			"source": harness.Keys{"url": url, "tables": database + ".*"}, "sinks": harness.Keys{"type": "file", "dir": name},
		})
	}
	process := harness.Start(t, dir, "run", "-c", "streams")
	process.AwaitLog(t, `msg="the stream has failed" stream=refused`)
	process.AwaitLog(t, "msg=streaming stream=one")
	process.AwaitLog(t, "msg=streaming stream=two")

	conn.Exec("INSERT INTO t VALUES (7)")
	for _, dump := range []string{"one", "two"} {
		harness.Eventually(t, "the row in dump "+dump, func() bool {
			return strings.Contains(harness.Run(t, dir, "dump", "cat", dump).Stdout, `"after":{"id":7}`)
		})
	}

	awaitServed(t, process, "/readyz", "503 one: streaming\nrefused: failed\ntwo: streaming\n")

	if code := process.Stop(); code != 1 || !strings.Contains(process.Log(), "millrace: stream refused: ") {
		t.Errorf("exit code %d:\n%s", code, process.Log())
	}
}
