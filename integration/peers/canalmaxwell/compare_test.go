package canalmaxwell_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// TestRecorded needs no server and no Java.
func TestRecorded(t *testing.T) { compareAll(t, unpack(t)) }

func compareAll(t *testing.T, r recording) {
	t.Run("canal", func(t *testing.T) { compareCanal(t, r) })
	t.Run("maxwell", func(t *testing.T) { compareMaxwell(t, r) })
}

// replay has Millrace read the recording's binlog into a topic for each sink.
func (r recording) replay(t *testing.T, sinks map[string]harness.Keys) map[string][]*kgo.Record {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(cluster.Close)
	kafka := &harness.Kafka{Addrs: cluster.ListenAddrs()}

	stream := harness.NewStream(t, &harness.MySQL{}, "c_*.*")
	stream.Source["url"], stream.Source["start"] = "file://"+r.path("binlog"), "earliest"
	for name, keys := range sinks {
		sink := stream.ToKafka(kafka)
		sink["name"], sink["topic"], sink["delivery"] = name, name, "at-least-once"
		maps.Copy(sink, keys)
	}
	stream.CatchUp()
	topics := map[string][]*kgo.Record{}
	for name := range sinks {
		topics[name] = kafka.ReadTopic(t, name)
	}
	return topics
}

// A message is a row, statement or transaction mark, as the text at each path.
type message struct {
	database, table string
	// kind is what the two sides' messages are paired by, in order.
	kind   string
	fields map[string]string
}

// script returns the name of the script that wrote to the message's database.
func (m message) script() string {
	name, _, _ := strings.Cut(strings.TrimPrefix(m.database, "c_"), "__")
	return strings.ReplaceAll(name, "_", "-")
}

// flatten stores each leaf of a JSON text under its path. Numbers keep their
// spelling, and each object's order of members is a leaf too.
func flatten(t *testing.T, fields map[string]string, path string, text []byte) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	first, err := decoder.Token()
	must(t, err)
	if _, nested := first.(json.Delim); !nested || !decoder.More() {
		if s, ok := first.(string); ok {
			fields[path] = fmt.Sprintf("%q", s)
		} else {
			fields[path] = string(text)
		}
		return
	}
	var order []string
	for decoder.More() {
		name := fmt.Sprint(len(order))
		if first == json.Delim('{') {
			token, err := decoder.Token()
			must(t, err)
			name = fmt.Sprint(token)
		}
		var value json.RawMessage
		must(t, decoder.Decode(&value))
		flatten(t, fields, path+"/"+name, value)
		order = append(order, name)
	}
	if first == json.Delim('{') {
		fields[path+"#order"] = strings.Join(order, ",")
	}
}

// A difference is one that the docs list. It matches lines of the form
// "SCRIPT TABLE PATH: THEIRS | OURS", where - stands for nothing.
type difference struct{ why, pattern string }

// compare fails for each difference that is not known, and for each known one that does not occur.
// In a script that stopped the peer, Millrace may continue.
func compare(t *testing.T, theirs, ours []message, stopped map[string]bool, known []difference) {
	t.Helper()
	type queue struct{ script, kind string }
	waiting := map[queue][]message{}
	for _, m := range ours {
		q := queue{m.script(), m.kind}
		waiting[q] = append(waiting[q], m)
	}
	var lines []string
	equal := 0
	for _, want := range theirs {
		q := queue{want.script(), want.kind}
		if len(waiting[q]) == 0 {
			lines = append(lines, fmt.Sprintf("%s %s message: %s | -", q.script, want.table, q.kind))
			continue
		}
		found := differences(want, waiting[q][0])
		lines, waiting[q], equal = append(lines, found...), waiting[q][1:], equal+1-min(len(found), 1)
	}
	for q, rest := range waiting {
		for _, m := range rest {
			if !stopped[q.script] {
				lines = append(lines, fmt.Sprintf("%s %s message: - | %s", q.script, m.table, q.kind))
			}
		}
	}
	t.Logf("%d of the peer's %d messages have no difference", equal, len(theirs))

	unexplained := slices.Clone(lines)
	for _, d := range known {
		matches := regexp.MustCompile(`(?s)` + d.pattern).MatchString
		if !slices.ContainsFunc(lines, matches) {
			t.Errorf("no difference of the kind %q", d.why)
		}
		unexplained = slices.DeleteFunc(unexplained, matches)
	}
	slices.Sort(unexplained)
	for _, line := range slices.Compact(unexplained) {
		t.Errorf("%.300s", line)
	}
}

func differences(theirs, ours message) (lines []string) {
	paths := maps.Clone(theirs.fields)
	maps.Copy(paths, ours.fields)
	for path := range paths {
		want, wanted := theirs.fields[path]
		got, gotten := ours.fields[path]
		if !wanted {
			want = "-"
		}
		if !gotten {
			got = "-"
		}
		if got != want {
			lines = append(lines, fmt.Sprintf("%s %s %s: %s | %s", theirs.script(), theirs.table, path, want, got))
		}
	}
	return lines
}

// stoppedIn returns the scripts that a peer failed in, which must be the expected ones.
func stoppedIn(t *testing.T, captures []capture, expected ...string) map[string]bool {
	t.Helper()
	stopped := map[string]bool{}
	for _, c := range captures {
		if c.Failure != "" {
			stopped[c.Script] = true
			if !slices.Contains(expected, c.Script) {
				t.Errorf("the peer failed in %s: %s", c.Script, c.Failure)
			}
		}
	}
	return stopped
}
