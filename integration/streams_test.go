package integration_test

import (
	"encoding/json"
	"net/http"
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

	response, err := http.Get(loggedURL.FindString(process.Log()) + "/status.json")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var status struct {
		Streams []struct{ Name, State string }
	}
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil {
		t.Fatal(err)
	}
	var states []string
	for _, stream := range status.Streams {
		states = append(states, stream.Name+" "+stream.State)
	}
	if got := strings.Join(states, ", "); got != "one streaming, refused failed, two streaming" {
		t.Errorf("the status says: %s", got)
	}

	if code := process.Stop(); code != 1 || !strings.Contains(process.Log(), "millrace: stream refused: ") {
		t.Errorf("exit code %d:\n%s", code, process.Log())
	}
}
