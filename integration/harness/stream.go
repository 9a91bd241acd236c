package harness

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Keys is a section of a configuration file.
type Keys map[string]any

// A Stream is a configuration and the folder that millrace runs it in. The file
// is written anew for each command, so a test may change keys between runs.
type Stream struct {
	Name string
	// Dir is the working folder. StateDir and DumpDir lie in it.
	Dir, StateDir, DumpDir string
	// Config is the whole file, and Source and Pipeline are sections of it.
	Config, Source, Pipeline Keys
	// Binary, if set, is what Start and CatchUp run instead of this checkout's millrace.
	Binary string
	// Env has variables, as NAME=VALUE, that Start and CatchUp add to the environment.
	Env []string

	t     testing.TB
	sinks []Keys
	last  *Process
}

// NewStream returns a stream of the given tables that has no sink yet.
func NewStream(t testing.TB, source *MySQL, tables ...string) *Stream {
	t.Helper()
	dir := t.TempDir()
	s := &Stream{
		Name: Name("stream"), Dir: dir, StateDir: filepath.Join(dir, "state"), DumpDir: filepath.Join(dir, "dump"),
		Source: Keys{"url": source.URL()}, Pipeline: Keys{}, t: t,
	}
	if len(tables) > 0 {
		s.Source["tables"] = tables
	}
	s.Config = Keys{"name": s.Name, "state_dir": s.StateDir, "source": s.Source, "pipeline": s.Pipeline}
	t.Cleanup(func() {
		if t.Failed() && s.last != nil {
			t.Logf("log of the last run of %s:\n%s", s.Name, tail(s.last.Log()))
		}
	})
	return s
}

// AddSink adds a sink and returns its keys.
func (s *Stream) AddSink(keys Keys) Keys {
	if producer := os.Getenv(envProducer); producer != "" && keys["type"] == "kafka" && keys["producer"] == nil {
		keys["producer"] = producer
	}
	s.sinks = append(s.sinks, keys)
	s.Config["sinks"] = s.sinks
	return keys
}

// ToKafka adds a sink that puts all rows and DDL on the one partition of a
// topic named as the stream, and returns its keys.
func (s *Stream) ToKafka(kafka *Kafka) Keys {
	return s.AddSink(Keys{"type": "kafka", "brokers": kafka.Addrs, "topic": s.Name, "partitions": 1, "ddl": "inline"})
}

// ToFile adds a sink that writes to DumpDir, and returns its keys.
func (s *Stream) ToFile() Keys { return s.AddSink(Keys{"type": "file", "dir": s.DumpDir}) }

// Start starts `millrace run`. It does not wait for the stream to connect:
// CatchUp first, so that a checkpoint lies before the test's changes.
func (s *Stream) Start(flags ...string) *Process {
	s.t.Helper()
	binary := s.Binary
	if binary == "" {
		binary = Binary(s.t)
	}
	cmd := exec.Command(binary, append([]string{"run", "-c", s.writeConfig()}, flags...)...)
	cmd.Env = append(os.Environ(), s.Env...)
	s.last = startMillrace(s.t, cmd, s.Dir)
	return s.last
}

// CatchUp runs the stream until it has delivered all that is committed now.
func (s *Stream) CatchUp() {
	s.t.Helper()
	if code := s.Start("--until", "caught-up").Wait(); code != 0 {
		s.t.Fatalf("millrace run --until caught-up: exit code %d", code)
	}
}

// Run runs any command that takes the configuration, such as "position", to its end.
func (s *Stream) Run(args ...string) Result {
	s.t.Helper()
	return Run(s.t, s.Dir, append(args[:len(args):len(args)], "-c", s.writeConfig())...)
}

// Dumped returns the messages in DumpDir, as `millrace dump cat` prints them.
func (s *Stream) Dumped() [][]byte {
	s.t.Helper()
	result := Run(s.t, s.Dir, "dump", "cat", s.DumpDir)
	if result.Code != 0 {
		s.t.Fatalf("millrace dump cat: exit code %d\n%s", result.Code, tail(result.Stderr))
	}
	var messages [][]byte
	for line := range strings.Lines(result.Stdout) {
		messages = append(messages, []byte(strings.TrimSuffix(line, "\n")))
	}
	return messages
}

// Produced returns the committed values on the topic of ToKafka.
func (s *Stream) Produced(kafka *Kafka) [][]byte {
	s.t.Helper()
	var values [][]byte
	for _, record := range kafka.ReadTopic(s.t, s.Name) {
		values = append(values, record.Value)
	}
	return values
}

func (s *Stream) writeConfig() string {
	s.t.Helper()
	text, err := json.MarshalIndent(s.Config, "", "  ") // JSON is YAML.
	must(s.t, err)
	// A process started a moment ago may be reading the earlier file.
	draft, path := filepath.Join(s.Dir, "millrace.yaml.new"), filepath.Join(s.Dir, "millrace.yaml")
	must(s.t, os.WriteFile(draft, text, 0o600))
	must(s.t, os.Rename(draft, path))
	return path
}
