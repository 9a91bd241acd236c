package peers_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// TestDebeziumRecording compares Millrace with what Debezium sent for a binlog. It needs no server.
func TestDebeziumRecording(t *testing.T) { compareWithDebezium(t, debeziumRecording) }

func compareWithDebezium(t *testing.T, recording string) {
	explained := map[*knownDifference]bool{}
	for _, mode := range debeziumModes {
		t.Run(mode.name, func(t *testing.T) {
			theirs := loadCaptured(t, recording, mode.name)
			ours := mode.replay(t, recording, harness.Keys{"format": "debezium-json"})
			for _, d := range differences(t, theirs, ours) {
				if known := explain(knownDifferences, d); known != nil {
					explained[known] = true
				} else {
					t.Errorf("%.300s", d)
				}
			}
		})
	}
	for i := range knownDifferences {
		if known := &knownDifferences[i]; !explained[known] && !t.Failed() {
			t.Errorf("no longer a difference, unless -run left out its mode: %s", known.reason)
		}
	}
}

// replay has Millrace read a recording's binlog in this mode, and returns its
// records under the names that Debezium's topics have. Sink adds keys to the sink.
func (m debeziumMode) replay(t *testing.T, recording string, sink harness.Keys) []captured {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	noError(t, err)
	defer cluster.Close()
	kafka := &harness.Kafka{Addrs: cluster.ListenAddrs()}
	binlog, err := filepath.Abs(filepath.Join(recording, "binlog"))
	noError(t, err)

	stream := harness.NewStream(t, &harness.MySQL{})
	stream.Config["name"], stream.Source["url"], stream.Source["start"] = m.name, "file://"+binlog, "earliest"
	if !m.allCases {
		stream.Source["tables"] = []string{"modes.*", "done.*"}
	}
	maps.Copy(stream.AddSink(harness.Keys{
		"type": "kafka", "brokers": kafka.Addrs, "topic": "ours.{name}.{database}", "partitions": debeziumPartitions, "debezium": m.ours,
	}), sink)
	stream.CatchUp()

	ddl := captureTopics(t, kafka, m.name+".ddl")
	for i := range ddl {
		ddl[i].Topic = m.name
	}
	return append(ddl, captureTopics(t, kafka, "ours.")...)
}

// A difference is one place where two records differ, or a record that one side lacks.
type difference struct {
	// database is followed by " ddl" for a schema change.
	database string
	// path is "record", "topic", "partition", "header.NAME", or one that begins with "key" or "value".
	path         string
	theirs, ours string
}

const nothing = "(nothing)"

func (d difference) String() string {
	return fmt.Sprintf("%s %s: Debezium %.110s, Millrace %.110s", d.database, d.path, d.theirs, d.ours)
}

func differences(t *testing.T, theirs, ours []captured) []difference {
	t.Helper()
	var found []difference
	unmatched := identify(t, ours)
	for _, their := range identify(t, theirs) {
		i := slices.IndexFunc(unmatched, func(our identified) bool { return our.id == their.id })
		if i < 0 {
			found = append(found, difference{their.database, "record", their.summary, nothing})
			continue
		}
		found = append(found, compareLeaves(their.database, their.leaves, unmatched[i].leaves)...)
		unmatched = slices.Delete(unmatched, i, i+1)
	}
	for _, our := range unmatched {
		found = append(found, difference{our.database, "record", nothing, our.summary})
	}
	return found
}

// A leaf is a literal of a record, in the very bytes that it was written with.
type leaf struct{ path, text string }

type identified struct {
	id, database, summary string
	leaves                []leaf
}

var clocks = regexp.MustCompile(`^(value(\.payload)?\.(__)?ts_[mun]s|header\.__debezium\.context\.runId)$`)

// identify names each record by its key's bytes and by how many came before it
// with that key, so that records match only if each key's order does. Records
// with no key have no order, and are named by their place in the binlog.
func identify(t *testing.T, records []captured) []identified {
	t.Helper()
	var all []identified
	count := map[string]int{}
	for _, r := range records {
		leaves := flatten(t, flatten(t, nil, "key", r.Key), "value", r.Value)
		for _, header := range r.Headers {
			leaves = append(leaves, leaf{"header." + header.Name, *cmp.Or(header.Value, new("(null)"))})
		}
		for i := range leaves {
			if clocks.MatchString(leaves[i].path) {
				leaves[i].text = fmt.Sprint(len(leaves[i].text), " characters")
			}
		}
		find := func(suffix string) string {
			if i := slices.IndexFunc(leaves, func(l leaf) bool { return strings.HasSuffix(l.path, suffix) }); i >= 0 {
				return leaves[i].text
			}
			return ""
		}

		_, database, _ := strings.Cut(r.Topic, ".")
		name, summary := *cmp.Or(r.Key, new("")), find(".op")+" "+withoutSchema(r.Key)
		switch {
		case find(".ddl") != "":
			database, summary = strings.Trim(find(".databaseName"), `"`)+" ddl", find(".ddl")
			name += find(".source.gtid")
		case find(".op") == `"t"`:
			leaves = append(leaves, leaf{"topic", r.Topic})
			r.Topic, name = "truncates", find(".source.pos")
		case r.Key == nil && find(".source.pos") != "":
			name = find(".source.pos") + " " + find(".source.row")
		case r.Key == nil:
			name = fmt.Sprint(leaves)
		}
		if r.Key != nil {
			leaves = append(leaves, leaf{"partition", fmt.Sprint(r.Partition)})
		}
		count[r.Topic+name]++
		all = append(all, identified{fmt.Sprint(r.Topic, name, count[r.Topic+name]), database, summary, leaves})
	}
	return all
}

func withoutSchema(text *string) string {
	if text == nil {
		return nothing
	}
	if _, payload, found := strings.Cut(*text, `,"payload":`); found {
		return strings.TrimSuffix(payload, "}")
	}
	return *text
}

// flatten appends the literals of a JSON text in order. An item of an array is
// named by its "field" or "name" if it has one.
func flatten(t *testing.T, leaves []leaf, path string, text *string) []leaf {
	t.Helper()
	if text == nil {
		return append(leaves, leaf{path, nothing})
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(*text)); err != nil || compact.String() != *text {
		t.Fatalf("%s is not compact JSON (%v): %s", path, err, *text)
	}
	isObject := (*text)[0] == '{'
	if !isObject && (*text)[0] != '[' || len(*text) == 2 {
		return append(leaves, leaf{path, *text})
	}
	decoder := json.NewDecoder(&compact)
	_, err := decoder.Token()
	noError(t, err)
	for i := 0; decoder.More(); i++ {
		var name any = i
		if isObject {
			name, err = decoder.Token()
			noError(t, err)
		}
		var member json.RawMessage
		noError(t, decoder.Decode(&member))
		var item struct{ Field, Name string }
		if !isObject && json.Unmarshal(member, &item) == nil {
			name = cmp.Or(item.Field, item.Name, fmt.Sprint(i))
		}
		leaves = flatten(t, leaves, fmt.Sprint(path, ".", name), new(string(member)))
	}
	return leaves
}

func compareLeaves(database string, theirs, ours []leaf) []difference {
	if slices.Equal(theirs, ours) {
		return nil
	}
	texts := func(leaves []leaf) map[string]string {
		byPath := map[string]string{}
		for _, l := range leaves {
			byPath[l.path] = l.text
		}
		return byPath
	}
	var found []difference
	theirTexts, ourTexts := texts(theirs), texts(ours)
	var theirOrder, ourOrder []string
	for _, l := range theirs {
		our := cmp.Or(ourTexts[l.path], nothing)
		if our != l.text {
			found = append(found, difference{database, l.path, l.text, our})
		}
		if _, shared := ourTexts[l.path]; shared {
			theirOrder = append(theirOrder, l.path)
		}
	}
	for _, l := range ours {
		if _, shared := theirTexts[l.path]; shared {
			ourOrder = append(ourOrder, l.path)
		} else {
			found = append(found, difference{database, l.path, nothing, l.text})
		}
	}
	if !slices.Equal(theirOrder, ourOrder) {
		found = append(found, difference{database, "order", fmt.Sprint(theirOrder), fmt.Sprint(ourOrder)})
	}
	return found
}
