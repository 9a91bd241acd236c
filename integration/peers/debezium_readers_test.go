//go:build peers

package peers_test

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// runReader gives lines to a program in testdata/readers and returns those that it prints.
func runReader(t *testing.T, classPath, program string, lines []string) []string {
	t.Helper()
	var stderr bytes.Buffer
	java := peers.Java(t, classPath, "testdata/readers/"+program)
	java.Stdin, java.Stderr = strings.NewReader(strings.Join(lines, "\n")+"\n"), &stderr
	output, err := java.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
}

// TestFlinkReadsEnvelopes expects what modes.sql does to the table kinds.
func TestFlinkReadsEnvelopes(t *testing.T) {
	formats := []struct {
		format  string
		options harness.Keys
		// created is the type of the column dt, and its two values as Flink prints them.
		created [3]string
	}{
		{"json", harness.Keys{}, [3]string{"TIMESTAMP(3)", "2024-03-05T10:20:30", "1000-01-01T00:00"}},
		{"debezium-json", harness.Keys{"decimal_mode": "string"}, [3]string{"BIGINT", "1709634030000", "-30610224000000"}},
		{"debezium-json", harness.Keys{"decimal_mode": "double", "value_schema": true}, [3]string{"BIGINT", "1709634030000", "-30610224000000"}},
	}
	var messages, want []string
	for _, f := range formats {
		rowType := "ROW<id INT, u4 BIGINT, money DECIMAL(12,2), c STRING, e STRING, dt " + f.created[0] + ">"
		for _, r := range (debeziumMode{name: "flink", ours: f.options}).replay(t, debeziumRecording, harness.Keys{"format": f.format, "partitions": 1}) {
			if r.Topic == "flink.modes" && r.Value == nil {
				messages = append(messages, rowType+"\tfalse\t")
			} else if r.Topic == "flink.modes" && strings.Contains(*r.Value, `"table":"kinds"`) {
				messages = append(messages, fmt.Sprintf("%s\t%t\t%s", rowType, f.options["value_schema"] != nil, *r.Value))
			}
		}
		first, rest := "(1,4294967295,12.34,é,b,"+f.created[1]+")", ",,a,"+f.created[2]+")"
		const nulls = ",null,null,null,null,null)"
		want = append(want, "+I"+first, "+I(2,0,-1.28"+rest, "+I(3"+nulls, "-U(2,0,-1.28"+rest, "+U(2,0,1.28"+rest, "-D(3"+nulls, "+I(4"+nulls, "-D"+first)
	}
	flink := peers.ClassPath(t, "org.apache.flink:flink-json:2.1.0", "org.apache.flink:flink-table-runtime:2.1.0",
		"org.apache.flink:flink-table-common:2.1.0", "org.apache.flink:flink-core:2.1.0")
	if got := runReader(t, flink, "ReadDebeziumJson.java", messages); !slices.Equal(got, want) {
		t.Errorf("Flink read\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// TestAvroReadsAsDebezium has Apache Avro read our Avro. Schemas and values must
// be those that Debezium sent as JSON, and the schemas' texts as Apache Avro writes them.
func TestAvroReadsAsDebezium(t *testing.T) {
	classPath := peers.ClassPath(t, "org.apache.avro:avro:1.12.0")
	for _, mode := range debeziumModes {
		if mode.name != "schemas" && mode.name != "connect" && mode.name != "rewrite" {
			continue
		}
		t.Run(mode.name, func(t *testing.T) {
			registry := srfake.New(srfake.WithGlobalCompat(sr.CompatNone))
			defer registry.Close()
			mode.allCases = false
			ours := mode.replay(t, debeziumRecording, harness.Keys{"format": "avro", "avro": harness.Keys{"registry_url": registry.URL()}})
			avroToJSON(t, classPath, registry.URL(), ours)
			for i, r := range ours {
				if r.Key != nil && mode.ours["key_schema"] == nil {
					ours[i].Key = new(withoutSchema(r.Key))
				}
			}

			theirs := slices.DeleteFunc(loadCaptured(t, debeziumRecording, mode.name), func(r captured) bool {
				about := r.Topic
				if about == mode.name {
					about = withoutSchema(r.Key)
				}
				return !strings.Contains(about, "modes") && !strings.Contains(about, "done")
			})
			for _, d := range differences(t, theirs, ours) {
				// The bytes of a key decide its partition, and those are Avro's here.
				if d.path != "partition" && explain(knownDifferences, d) == nil {
					t.Errorf("%.300s", d)
				}
			}
		})
	}
}

// avroToJSON replaces keys and values in place.
func avroToJSON(t *testing.T, classPath, registryURL string, records []captured) {
	t.Helper()
	registry, err := sr.NewClient(sr.URLs(registryURL))
	noError(t, err)
	var texts []*string
	var lines, schemas []string
	for _, r := range records {
		for _, text := range []*string{r.Key, r.Value} {
			if text == nil {
				continue
			}
			data := []byte(*text)
			if data[0] != 0 {
				t.Fatalf("a record of %s begins with %#x", r.Topic, data[0])
			}
			schema, err := registry.SchemaByID(t.Context(), int(binary.BigEndian.Uint32(data[1:])))
			noError(t, err)
			texts, schemas = append(texts, text), append(schemas, schema.Schema)
			lines = append(lines, base64.StdEncoding.EncodeToString(data[5:])+" "+schema.Schema)
		}
	}
	output := runReader(t, classPath, "ReadAvro.java", lines)
	if len(output) != 2*len(texts) {
		t.Fatalf("%d lines for %d keys and values", len(output), len(texts))
	}
	for i, text := range texts {
		*text = output[2*i]
		for _, d := range compareLeaves("Avro schema", flatten(t, nil, "", &output[2*i+1]), flatten(t, nil, "", &schemas[i])) {
			t.Errorf("%.300s", d)
		}
	}
}
