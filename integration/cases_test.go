package integration_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/internal/oracle"
)

// TestCases reads only after all cases have run, so that the server's table
// definitions are no longer those of the events. To save time one stream to
// Kafka and one to a dump serve all cases; -run narrows them to the cases named.
func TestCases(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		kafka, recorder := harness.SharedKafka(t), oracle.NewRecorder(t, server)
		toKafka, toFile := harness.NewStream(t, server, recorder.Tables()), harness.NewStream(t, server, recorder.Tables())
		toKafka.ToKafka(kafka)
		toFile.ToFile()
		toKafka.CatchUp()
		toFile.CatchUp()

		streams := map[string]oracle.Stream{}
		for _, c := range loadCases(t, server.Version) {
			t.Run(c.name, func(t *testing.T) {
				script := c.run(t, recorder, func() {})
				t.Parallel() // Continues once the streams below have been read.
				for mode, stream := range streams {
					if err := script.Check(stream); err != nil {
						t.Errorf("%s: %v", mode, err)
					}
				}
			})
		}

		// A stream that fails is still read, to tell which case stopped it.
		for _, stream := range []*harness.Stream{toKafka, toFile} {
			if code := stream.Start("--until", "caught-up").Wait(); code != 0 {
				t.Errorf("%s: exit code %d", stream.Name, code)
			}
		}
		for mode, records := range map[string][]oracle.Record{"behind": oracle.Produced(t, kafka, toKafka), "file": oracle.Dumped(toFile)} {
			var err error
			if streams[mode], err = recorder.Split(records); err != nil {
				t.Errorf("%s: %v", mode, err)
			}
		}
	})
}

// TestCasesStepwise restarts the stream after every statement, so that all it
// knows has to pass through the checkpoint.
func TestCasesStepwise(t *testing.T) {
	if !harness.Exhaustive() {
		t.Skip("a process for each statement is for make test-all")
	}
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		kafka := harness.SharedKafka(t)
		for _, c := range loadCases(t, server.Version) {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				recorder := oracle.NewRecorder(t, server)
				stream := harness.NewStream(t, server, recorder.Tables())
				stream.ToKafka(kafka)
				stream.CatchUp()
				script := c.run(t, recorder, stream.CatchUp)

				steps, err := recorder.Split(oracle.Produced(t, kafka, stream))
				if err != nil {
					t.Error(err)
				}
				if err := script.Check(steps); err != nil {
					t.Error(err)
				}
			})
		}
	})
}

// An sqlCase is a file of testdata/cases.
type sqlCase struct{ name, text string }

var caseServers = regexp.MustCompile(`(?m)^-- servers:(.+)`)

func loadCases(t *testing.T, version harness.Version) []sqlCase {
	t.Helper()
	paths, err := filepath.Glob("testdata/cases/*.sql")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	odd, err := filepath.Glob("testdata/cases/odd/*.sql") // peers are not compared on these
	if err != nil {
		t.Fatal(err)
	}
	var cases []sqlCase
	for _, path := range append(paths, odd...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		servers := caseServers.FindSubmatch(text)
		if servers == nil {
			t.Fatalf(`%s has no "-- servers:" line`, path)
		}
		if slices.Contains(strings.Fields(string(servers[1])), string(version)) {
			cases = append(cases, sqlCase{strings.TrimSuffix(filepath.Base(path), ".sql"), string(text)})
		}
	}
	return cases
}

func (c sqlCase) run(t *testing.T, recorder *oracle.Recorder, afterStep func()) *oracle.Script {
	t.Helper()
	script := recorder.NewScript(t)
	for _, sql := range c.steps(t) {
		// Give the case's additional databases names that are unique to this run.
		sql = strings.ReplaceAll(sql, "aux_", script.Database+"_")
		harness.Eventually(t, "InnoDB's background threads to let go of the table", func() bool {
			err := script.Step(sql, strings.Contains(c.text, "binlog_row_image"))
			if err != nil && (!strings.Contains(sql, "NOWAIT") || !strings.Contains(err.Error(), "Lock wait timeout")) {
				t.Fatal(err)
			}
			return err == nil
		})
		afterStep()
	}
	return script
}

// steps splits the file where a line ends in the delimiter.
func (c sqlCase) steps(t *testing.T) []string {
	t.Helper()
	var steps []string
	pending, delimiter := "", ";"
	for line := range strings.Lines(c.text) {
		trimmed := strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(strings.ToUpper(trimmed), "DELIMITER "):
			delimiter = strings.Fields(trimmed)[1]
		case pending == "" && (trimmed == "" || strings.HasPrefix(trimmed, "-- ")):
		case strings.HasSuffix(trimmed, delimiter):
			steps, pending = append(steps, strings.TrimSuffix(strings.TrimSpace(pending+line), delimiter)), ""
		default:
			pending += line
		}
	}
	if pending != "" {
		t.Fatalf("the last statement lacks its %s", delimiter)
	}
	return steps
}
