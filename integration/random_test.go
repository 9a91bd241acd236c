package integration_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/internal/oracle"
	"github.com/millrace-cdc/millrace/integration/internal/workload"
)

var (
	randomSeed  = flag.Uint64("random.seed", 1, "seed of TestRandomWorkload; 0 draws a new one")
	randomSteps = flag.Int("random.steps", 300, "length of TestRandomWorkload")
)

// TestRandomWorkload has three streams follow the same random workload: one from far behind, and
// two that are stopped, killed and retuned along the way.
func TestRandomWorkload(t *testing.T) {
	seed := *randomSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	for _, version := range harness.Versions() {
		t.Run(string(version), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			// The server is private because its settings vary with the seed.
			options := randomServerOptions(random, version)
			t.Logf("-random.seed=%d -random.steps=%d; NoGTIDs %t, flags %s", seed, *randomSteps, options.NoGTIDs, options.Flags)
			server, kafka := harness.StartMySQL(t, version, options).MySQL, harness.SharedKafka(t)
			recorder := oracle.NewRecorder(t, server)
			work := newRandomScript(t, seed, server, recorder)

			// The streams must read these first tables' definitions from the server.
			for range 20 {
				work.step()
			}
			recorder.Forget()
			behind := harness.NewStream(t, server, recorder.Tables())
			toKafka := &restlessStream{Stream: harness.NewStream(t, server, recorder.Tables())}
			toFile := &restlessStream{Stream: harness.NewStream(t, server, recorder.Tables())}
			behind.ToKafka(kafka)
			toKafka.ToKafka(kafka)
			toFile.ToFile()
			streams := []*harness.Stream{behind, toKafka.Stream, toFile.Stream}
			for _, stream := range streams {
				stream.CatchUp()
			}

			for range *randomSteps {
				work.step()
				toKafka.disturb(t, random)
				toFile.disturb(t, random)
			}
			toKafka.halt(t, random)
			toFile.halt(t, random)
			for _, stream := range streams {
				stream.CatchUp()
			}

			work.check("behind", oracle.Produced(t, kafka, behind))
			work.check("restarted, to Kafka", oracle.Produced(t, kafka, toKafka.Stream))
			work.check("restarted, to a dump", oracle.Dumped(toFile.Stream))
			work.checkSchemas(toFile.Stream, harness.NewStream(t, server, recorder.Tables()))
		})
	}
}

func randomServerOptions(random *rand.Rand, version harness.Version) harness.MySQLOptions {
	flags := []string{"--binlog-checksum=NONE", "--binlog-row-event-max-size=256", "--max-binlog-size=256K"}
	if version != harness.MySQL57 {
		flags = append(flags, "--binlog-row-metadata=FULL")
	}
	if version == harness.MariaDB {
		flags = append(flags, "--log-bin-compress", "--mysql56-temporal-format=OFF")
	}
	options := harness.MySQLOptions{NoGTIDs: random.IntN(2) == 0}
	for _, flag := range flags {
		if random.IntN(4) == 0 {
			options.Flags = append(options.Flags, flag)
		}
	}
	return options
}

// A randomScript feeds a generator's steps to the oracle, and keeps their SQL if the test fails.
type randomScript struct {
	t              *testing.T
	generator      *workload.Generator
	recorder       *oracle.Recorder
	script         *oracle.Script
	transcript     strings.Builder
	steps, refused int
}

func newRandomScript(t *testing.T, seed uint64, server *harness.MySQL, recorder *oracle.Recorder) *randomScript {
	s := &randomScript{t: t, recorder: recorder, script: recorder.NewScript(t)}
	s.generator = workload.New(seed, server.Version, server.Connect(t, ""))
	s.run(workload.Step{SQL: workload.Setup})
	t.Cleanup(func() {
		if s.refused > 5+s.steps/10 {
			t.Errorf("the server refused %d of %d steps, which leaves too little to check", s.refused, s.steps)
		}
		if t.Failed() {
			s.keep(filepath.Join("failures", fmt.Sprintf("random-%s-%d.sql", server.Version, seed)))
		}
	})
	return s
}

func (s *randomScript) step() { s.run(s.generator.Next()) }

func (s *randomScript) run(step workload.Step) {
	s.steps++
	fmt.Fprintf(&s.transcript, "-- step %d\n%s;\n", s.steps, step.SQL)
	err := s.script.Step(step.SQL, step.Partial)
	if err == nil {
		step.Accepted()
		return
	}
	s.refused++
	reason, _, _ := strings.Cut(err.Error(), "\n")
	fmt.Fprintf(&s.transcript, "-- refused: %s\n", reason)
	if step.Partial { // It stopped short of restoring the setting.
		s.run(workload.Step{SQL: "SET binlog_row_image = FULL"})
	}
}

func (s *randomScript) check(name string, records []oracle.Record) {
	s.t.Helper()
	stream, err := s.recorder.Split(records)
	if err == nil {
		err = s.script.Check(stream)
	}
	if err != nil {
		s.t.Errorf("%s: %v", name, err)
	}
}

// checkSchemas requires the same schemas, and so the same defaults, of a stream that has followed
// the DDL and of one that reads the tables from the server.
func (s *randomScript) checkSchemas(followed, fresh *harness.Stream) {
	s.t.Helper()
	streams := []*harness.Stream{followed, fresh}
	for _, stream := range streams {
		stream.DumpDir = filepath.Join(stream.Dir, "schemas")
		sink := stream.ToFile()
		sink["name"], sink["format"], sink["operations"] = "schemas", "debezium-json", []string{"insert"}
		sink["debezium"] = harness.Keys{"value_schema": true}
		stream.CatchUp()
	}
	inserts := s.generator.InsertDefaults()
	for _, insert := range inserts {
		s.run(workload.Step{SQL: insert})
	}
	var fields [2][]string
	for i, stream := range streams {
		stream.CatchUp()
		for _, message := range stream.Dumped() {
			var m struct {
				Schema struct {
					Fields []struct{ Fields []json.RawMessage }
				}
			}
			if err := json.Unmarshal(message, &m); err != nil {
				s.t.Fatal(err)
			}
			for _, field := range m.Schema.Fields[1].Fields {
				fields[i] = append(fields[i], string(field))
			}
		}
	}
	if len(fields[0]) != len(fields[1]) || len(fields[0]) < len(inserts) {
		s.t.Fatalf("%d tables have %d fields from the DDL and %d from the server", len(inserts), len(fields[0]), len(fields[1]))
	}
	for i, field := range fields[0] {
		if field != fields[1][i] {
			s.t.Errorf("from the DDL:    %s\nfrom the server: %s", field, fields[1][i])
		}
	}
}

func (s *randomScript) keep(path string) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		s.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(s.transcript.String()), 0o600); err != nil {
		s.t.Fatal(err)
	}
	s.t.Logf("the SQL is in integration/%s", path)
}

// A restlessStream runs during the workload, each time with other settings.
type restlessStream struct {
	*harness.Stream
	process *harness.Process
}

func (s *restlessStream) disturb(t *testing.T, random *rand.Rand) {
	t.Helper()
	switch {
	case s.process == nil && random.IntN(10) == 0:
		s.Pipeline["workers"] = []int{1, 2, 3, 8}[random.IntN(4)]
		s.Pipeline["buffer"] = []string{"64KiB", "1MiB", "32MiB"}[random.IntN(3)]
		s.process = s.Start()
	case s.process != nil && random.IntN(40) == 0:
		s.halt(t, random)
	}
}

func (s *restlessStream) halt(t *testing.T, random *rand.Rand) {
	t.Helper()
	if s.process == nil {
		return
	}
	if !s.process.Running() {
		t.Fatalf("%s ended by itself, with exit code %d", s.Name, s.process.Wait())
	}
	if random.IntN(2) == 0 {
		s.process.Kill()
	} else if code := s.process.Stop(); code > 0 { // -1: the signal came before its handler.
		t.Fatalf("%s: exit code %d after SIGTERM", s.Name, code)
	}
	s.process = nil
}
