package connector

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
)

func TestStreamsLoad(t *testing.T) {
	const source, toKafka = "source: {url: 'mysql://u@db'}\n", "sinks: {type: kafka, brokers: k}\n"
	for name, test := range map[string]struct {
		cluster  string
		files    map[string]string
		problems []string // the start of each line
	}{
		"a directory with strays": {files: map[string]string{
			"a.yaml": "name: a\n" + source + toKafka, "b.YML": "name: b\n" + source + toKafka, ".b.yaml": "x",
			"millrace.schema.json": "x", "notes.txt": "x", "old.yaml/c.yaml": "x",
		}},
		"an empty directory": {files: map[string]string{"notes.txt": ""}, problems: []string{".: the directory holds no"}},
		"all problems at once": {
			files:    map[string]string{"a.yaml": "name: a\nstray: x\n" + source + toKafka, "b.yaml": "name: A\nhttp: x\n" + source + toKafka},
			problems: []string{"a.yaml:2: unknown", "b.yaml:2: http: ", `b.yaml: name: shares the name "a" with a.yaml`},
		},
		"one name twice": {
			files:    map[string]string{"a.yaml": source + toKafka, "b.yaml": source + toKafka},
			problems: []string{`b.yaml: name: shares the name "millrace" with a.yaml`},
		},
		"directories": {
			files: map[string]string{
				"a.yaml": "name: a\n" + source + "sinks: {type: file, dir: dump}",
				"b.yaml": "name: b\n" + source + "sinks: {type: kafka, brokers: k, fallback: {dir: ./dump/../dump/b}}",
				"c.yaml": "name: c\n" + source + "sinks: {type: file, dir: dump2}",
				"d.yaml": "name: d\n" + source + "sinks: {type: file, dir: millrace-state/a/}",
			},
			problems: []string{"b.yaml: sinks[0].fallback.dir: shares the directory", "d.yaml: sinks[0].dir: shares the directory"},
		},
		"identities": {
			files: map[string]string{
				"a.yaml": "name: a\nsource: {url: 'mysql://u@db', server_id: 7}\nsinks: {type: kafka, brokers: [j, k], state_topic: s, transactional_id: t}",
				"b.yaml": "name: b\nsource: {url: 'mysql://v@db', server_id: 7}\nsinks: {type: kafka, brokers: [k, j], state_topic: s, transactional_id: t}",
				"c.yaml": "name: c\nsource: {url: 'mysql://u@other', server_id: 7}\nsinks: {type: kafka, brokers: other, state_topic: s}",
			},
			problems: []string{"b.yaml: source.server_id: ", "b.yaml: sinks[0].state_topic: ", "b.yaml: sinks[0].transactional_id: "},
		},
		"standard output": {
			files:    map[string]string{"a.yaml": "name: a\n" + source, "b.yaml": "name: b\n" + source},
			problems: []string{"b.yaml: sinks: shares standard output"},
		},
		"a cluster": {cluster: "c", files: map[string]string{
			"a.yaml": "name: a\n" + source + toKafka, "b.yaml": "name: b\n" + source + "sinks: {type: kafka, brokers: k, fallback: {max_size: 0}}",
		}},
		"not for a cluster": {
			cluster: "no spaces",
			files: map[string]string{
				"a.yaml": "name: a\nsource: {url: 'file:///binlogs'}",
				"b.yaml": "name: b\n" + source + "sinks: [{type: kafka, brokers: k, delivery: at-least-once, fallback: {max_size: 1G}}, {type: file, dir: d}]",
			},
			problems: []string{
				"cluster: must be", "a.yaml: source.url: ", "a.yaml: sinks: ",
				"b.yaml: sinks[0].delivery: ", "b.yaml: sinks[0].fallback: ", "b.yaml: sinks[1].type: ",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			for path, text := range test.files {
				if err := problem.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
					t.Fatal(err)
				}
			}
			streams := Streams{Cluster: test.cluster}
			err := streams.Load([]string{"."})
			if test.problems == nil {
				if err != nil || len(streams.Configs) != 2 {
					t.Fatalf("%d streams, and: %v", len(streams.Configs), err)
				}
				return
			}
			if err == nil {
				t.Fatal("no error")
			}
			lines := strings.Split(err.Error(), "\n")
			if len(lines) != len(test.problems) {
				t.Fatalf("want %d problems, got:\n%v", len(test.problems), err)
			}
			for i, line := range lines {
				if !strings.HasPrefix(line, test.problems[i]) {
					t.Errorf("got %s\nwant %s...", line, test.problems[i])
				}
			}
		})
	}
}
