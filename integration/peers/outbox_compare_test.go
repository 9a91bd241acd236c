package peers_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

const outboxRecording = "testdata/outbox"

// outboxDifferences are those that docs/routing.md lists. In place of a database they have a mode and an event's id.
var outboxDifferences = []knownDifference{
	{"an update of the primary key sends the event again", `\w+ renumbered`, "", "", none},
	{"NULL becomes the default", "bytes bnVsbA==|modes 6e756c6c", "header.preset", "preset", none},
	{"a date before 1970 becomes a time of day", "modes 70617374", "header.day", "00:00:00.000Z", "1969-07-20"},
	{"expansion drops nulls and empty arrays", "(expanded|wrapped) nulls", "value", "", `(\{"payload":)?\{"a":null,"b":\[\],"c":1\}.*`},
	{"expansion fails where Connect has no schema", "(expanded|wrapped) numbers", "value", "", `(\{"payload":)?\{"a":18446744073709551615,"b":\[1,2.5\]\}.*`},
	{"expansion spells numbers anew", "expanded spelling", "value", "", `\{"a":1.50,"b":"\\u00e9"\}`},
	{"expansion escapes emoji", "(expanded|wrapped) escapes", "value", "", `(\{"payload":)?\{"t":"é😀 \\"q\\" \\\\ \\n\\u0001 </>"\}.*`},
}

// TestEventRouterRecording compares `import debezium` and the outbox with what EventRouter sent for
// a binlog. It needs no server.
func TestEventRouterRecording(t *testing.T) { compareWithEventRouter(t, outboxRecording) }

func compareWithEventRouter(t *testing.T, recording string) {
	explained := map[*knownDifference]bool{}
	for _, mode := range outboxModes {
		t.Run(mode.name, func(t *testing.T) {
			theirs, ours := eventsOf(loadCaptured(t, recording, mode.name)), eventsOf(replayImported(t, recording, mode.properties()))
			for id := range ours {
				if theirs[id] == nil {
					t.Errorf("only Millrace sends event %s", id)
				}
			}
			for id := range theirs {
				for _, d := range compareLeaves(mode.name+" "+id, theirs[id], ours[id]) {
					if known := explain(outboxDifferences, d); known != nil {
						explained[known] = true
					} else {
						t.Errorf("%s %s: Debezium %s, Millrace %s", d.database, d.path, d.theirs, d.ours)
					}
				}
			}
		})
	}
	for i := range outboxDifferences {
		if known := &outboxDifferences[i]; !explained[known] && !t.Failed() {
			t.Errorf("no longer a difference, unless -run left out its mode: %s", known.reason)
		}
	}
}

// replayImported imports a connector, and has Millrace read a recording's binlog with the result.
func replayImported(t *testing.T, recording string, properties peers.Properties) []captured {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	noError(t, err)
	defer cluster.Close()
	binlog, err := filepath.Abs(filepath.Join(recording, "binlog"))
	noError(t, err)
	dir := t.TempDir()
	millrace := func(args ...string) string {
		result := harness.Run(t, dir, args...)
		if result.Code != 0 {
			t.Fatalf("%s: exit code %d\n%s", args[0], result.Code, result.Stderr)
		}
		return result.Stdout
	}

	properties["database.hostname"], properties["database.user"] = "127.0.0.1", "root"
	properties["producer.override.bootstrap.servers"] = cluster.ListenAddrs()[0]
	connector, err := json.Marshal(properties)
	noError(t, err)
	noError(t, os.WriteFile(filepath.Join(dir, "connector.json"), connector, 0o600))
	noError(t, os.WriteFile(filepath.Join(dir, "millrace.yaml"), []byte(millrace("import", "debezium", "connector.json")), 0o600))
	millrace("run", "-c", "millrace.yaml", "--source", "file://"+binlog, "--start", "earliest", "--until", "caught-up")
	return slices.DeleteFunc(captureTopics(t, &harness.Kafka{Addrs: cluster.ListenAddrs()}, ""), func(r captured) bool {
		return strings.HasPrefix(r.Topic, "_millrace.")
	})
}

// sentAfter is later than every date in outbox.sql.
var sentAfter = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

// eventsOf returns the records by their header "id". Those that share one have their leaves joined.
func eventsOf(records []captured) map[string][]leaf {
	events, earlier := map[string][]leaf{}, map[string]int{}
	text := func(s *string) string { return cmp.Or(*cmp.Or(s, new(nothing)), "(empty)") }
	for _, r := range records {
		id, leaves := "", []leaf{{"topic", r.Topic}, {"key", text(r.Key)}, {"value", text(r.Value)}}
		if r.Key != nil { // Java's client puts the others anywhere.
			earlier[r.Topic+*r.Key]++
			leaves = append(leaves, leaf{"partition", fmt.Sprint(r.Partition)}, leaf{"place in the key's order", strconv.Itoa(earlier[r.Topic+*r.Key])})
		}
		if r.Time.Before(sentAfter) {
			leaves = append(leaves, leaf{"time", r.Time.UTC().String()})
		}
		for _, header := range r.Headers {
			value := text(header.Value)
			if header.Name == "id" {
				id = value
			} else if clocks.MatchString("header." + header.Name) {
				value = fmt.Sprint(len(value), " characters")
			}
			leaves = append(leaves, leaf{"header." + header.Name, value})
		}
		events[id] = append(events[id], leaves...)
	}
	return events
}
