package integration_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// memoryMargin is well above what a stream takes at the defaults, and far below what
// these cases take unless encoded bytes are bounded.
const memoryMargin = 192

func TestLargeMessagesOfSmallRowsTakeBoundedMemory(t *testing.T) {
	const rows = 12_000
	var columns []string
	for i := range 100 {
		columns = append(columns, fmt.Sprintf("field_%d INT", i))
	}
	kafka := harness.SharedKafka(t)
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		conn := server.Connect(t, database)
		conn.Exec("CREATE TABLE t (id INT PRIMARY KEY, " + strings.Join(columns, ", ") + ")")
		newStream := func(start string) *harness.Stream {
			stream := harness.NewStream(t, server, database+".*")
			stream.Source["start"], stream.Pipeline["workers"] = start, 16
			sink := stream.ToKafka(kafka)
			sink["format"], sink["debezium"] = "debezium-json", harness.Keys{"value_schema": true}
			return stream
		}
		streamed, copied := newStream("latest"), newStream("snapshot")
		streamed.CatchUp()
		conn.Exec("INSERT INTO t (id) VALUES (1)")
		for count := 1; count < rows; count *= 2 {
			conn.Exec(fmt.Sprintf("INSERT INTO t (id) SELECT id + %d FROM t WHERE id + %[1]d <= %d", count, rows))
		}
		for _, stream := range []*harness.Stream{streamed, copied} {
			stream.CatchUpWithin(memoryMargin)
			// Reading the messages would take more memory than sending them. Commit markers have offsets too.
			ends, err := kadm.NewClient(kafka.Client(t)).ListEndOffsets(t.Context(), stream.Name)
			if end, _ := ends.Lookup(stream.Name, 0); err != nil || end.Offset < rows {
				t.Errorf("the topic ends at %d, with %d rows in the table (%v)", end.Offset, rows, err)
			}
		}
	})
}

// Ranges grow while the condition leaves all their rows out, before anything is known of the messages.
func TestSnapshotWhoseFirstRangesAreEmptyTakesBoundedMemory(t *testing.T) {
	const skipped, rows, mib = 12_000, 1 << 14, 96
	var columns []string
	for i := range 100 {
		columns = append(columns, fmt.Sprintf("field_%050d INT", i))
	}
	server, kafka := harness.SharedMySQL(t, harness.MySQL84), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	conn := server.Connect(t, database)
	conn.Exec("CREATE TABLE t (id INT PRIMARY KEY, " + strings.Join(columns, ", ") + "); INSERT INTO t (id) VALUES (1)")
	for count := 1; count < rows; count *= 2 {
		conn.Exec(fmt.Sprintf("INSERT INTO t (id) SELECT id + %d FROM t", count))
	}
	stream := harness.NewStream(t, server, database+".*")
	stream.Source["start"] = "latest"
	sink := stream.ToKafka(kafka)
	sink["format"], sink["debezium"], sink["compression"] = "debezium-json", harness.Keys{"value_schema": true}, "snappy"
	stream.CatchUp()
	mustRun(t, stream, "snapshot", database+".t", "--where", fmt.Sprint("id > ", skipped))
	stream.CatchUpWithin(mib)
	ends, err := kadm.NewClient(kafka.Client(t)).ListEndOffsets(t.Context(), stream.Name)
	if end, _ := ends.Lookup(stream.Name, 0); err != nil || end.Offset < rows-skipped {
		t.Errorf("the topic ends at %d, with %d rows to send (%v)", end.Offset, rows-skipped, err)
	}
}

func TestALargeRowTakesAboutThreeTimesItsSize(t *testing.T) {
	const mib, idle = 48, 48
	server := harness.SharedMySQL(t, harness.MySQL84)
	database := server.NewDatabase(t)
	conn := server.Connect(t, database)
	conn.Exec("CREATE TABLE t (id INT PRIMARY KEY, content LONGBLOB)")
	streamed, copied := harness.NewStream(t, server, database+".*"), harness.NewStream(t, server, database+".*")
	streamed.Source["start"], copied.Source["start"] = "latest", "snapshot"
	streamed.ToFile()
	copied.ToFile()
	streamed.CatchUp()
	conn.Exec(fmt.Sprintf("INSERT INTO t VALUES (1, REPEAT(RANDOM_BYTES(1024), %d))", mib<<10))
	want := conn.Value("SELECT SHA2(content, 256) FROM t")
	for _, stream := range []*harness.Stream{streamed, copied} {
		stream.CatchUpWithin(idle + 3*mib)
		var message struct{ After struct{ Content []byte } }
		if dumped := stream.Dumped(); len(dumped) != 1 || json.Unmarshal(dumped[0], &message) != nil {
			t.Fatalf("%d messages, want one in JSON", len(dumped))
		}
		if got := fmt.Sprintf("%x", sha256.Sum256(message.After.Content)); got != want {
			t.Errorf("the value's digest is %s, want %s", got, want)
		}
	}
}
