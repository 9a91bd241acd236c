//go:build peers

package canalmaxwell_test

import (
	"archive/zip"
	"bytes"
	"flag"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

var update = flag.Bool("update", false, "store the new recording in "+storedRecording)

// TestLive makes a new recording with the real programs and compares with that.
// The server is MySQL 5.7, because this Maxwell is older than 8.0's DDL.
func TestLive(t *testing.T) {
	server := harness.StartMySQL(t, harness.MySQL57, harness.MySQLOptions{NoGTIDs: true, Flags: []string{"--character-set-server=utf8mb4"}})
	host, port, err := net.SplitHostPort(server.Addr)
	must(t, err)
	args := append([]string{host, port, strconv.Itoa(partitionCount)}, runScripts(t, server.MySQL)...)

	r := recording(t.TempDir())
	must(t, os.Mkdir(r.path("binlog"), 0o700))
	files, err := filepath.Glob(filepath.Join(server.DataDir, "binlog.0*"))
	must(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		must(t, os.WriteFile(r.path("binlog/"+filepath.Base(file)), data, 0o600))
	}
	runJava(t, peers.MaxwellClassPath(t), append([]string{"testdata/MaxwellRecorder.java", r.path("maxwell.jsonl")}, args...)...)
	runJava(t, peers.CanalClassPath(t),
		append([]string{"-Duser.timezone=" + canalZone, "testdata/CanalRecorder.java", r.path("canal.jsonl")}, args...)...)

	if *update {
		var packed bytes.Buffer
		archive := zip.NewWriter(&packed)
		must(t, archive.AddFS(os.DirFS(string(r))))
		must(t, archive.Close())
		must(t, os.WriteFile(storedRecording, packed.Bytes(), 0o600))
	}
	compareAll(t, r)
}

var forMySQL57 = regexp.MustCompile(`(?m)^-- servers:.* 5\.7\b`)

// runScripts runs each script in a database of its own, and marks its end by
// creating another. It returns the name, file and offset at which each begins.
func runScripts(t *testing.T, server *harness.MySQL) (starts []string) {
	t.Helper()
	paths, err := filepath.Glob("../../testdata/cases/*.sql")
	must(t, err)
	admin := server.Connect(t, "")
	for _, path := range append(paths, "testdata/keys.sql") {
		text, err := os.ReadFile(path)
		must(t, err)
		name := strings.TrimSuffix(filepath.Base(path), ".sql")
		if !forMySQL57.Match(text) || name == "event-over-16-mib" { // too large to keep
			continue
		}
		database := "c_" + strings.ReplaceAll(name, "-", "_")
		file, offset := admin.BinlogEnd()
		starts = append(starts, name, file, strconv.FormatUint(offset, 10))
		admin.Exec("CREATE DATABASE " + database)
		session := server.Connect(t, database)
		for _, statement := range statements(strings.ReplaceAll(string(text), "aux_", database+"__")) {
			session.Exec(statement)
		}
		session.Close()
		admin.Exec("CREATE DATABASE end_" + database + "_") // Canal treats any statement that ends in "commit" as a COMMIT.
	}
	return starts
}

// statements splits a script where a line ends in the delimiter.
func statements(script string) (list []string) {
	pending, delimiter := "", ";"
	for line := range strings.Lines(script) {
		switch trimmed := strings.TrimSpace(line); {
		case strings.HasPrefix(strings.ToUpper(trimmed), "DELIMITER "):
			delimiter = strings.Fields(trimmed)[1]
		case pending == "" && (trimmed == "" || strings.HasPrefix(trimmed, "-- ")):
		case strings.HasSuffix(trimmed, delimiter):
			list, pending = append(list, strings.TrimSuffix(strings.TrimSpace(pending+line), delimiter)), ""
		default:
			pending += line
		}
	}
	return list
}

func runJava(t *testing.T, classPath string, args ...string) {
	t.Helper()
	if output, err := peers.Java(t, classPath, args...).CombinedOutput(); err != nil {
		t.Fatalf("java: %v\n%s", err, output[max(0, len(output)-4000):])
	}
}
