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

// quietMySQL starts a server whose binlog has no large event of another test, which a stream would have to read too.
func quietMySQL(t *testing.T) *harness.MySQL {
	t.Helper()
	return harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{}).MySQL
}

func TestLargeMessagesOfSmallRowsTakeBoundedMemory(t *testing.T) {
	t.Parallel()
	const rows = 12_000
	var columns []string
	for i := range 100 {
		columns = append(columns, fmt.Sprintf("field_%d INT", i))
	}
	kafka := harness.SharedKafka(t)
	harness.EachPrivateMySQL(t, func(t *testing.T, server *harness.MySQL) {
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

// These codecs take a batch's records all at once, so each worker holds some uncompressed.
func TestSixteenWorkersTakeBoundedMemoryWithLZ4AndZstd(t *testing.T) {
	t.Parallel()
	const rows, mib = 1 << 14, 104
	var columns []string
	for i := range 100 {
		columns = append(columns, fmt.Sprintf("field_%d INT", i))
	}
	server, kafka := quietMySQL(t), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	conn := server.Connect(t, database)
	conn.Exec("CREATE TABLE t (id INT PRIMARY KEY, " + strings.Join(columns, ", ") + ")")
	streams := map[string]*harness.Stream{}
	for _, codec := range []string{"lz4", "zstd"} {
		stream := harness.NewStream(t, server, database+".*")
		stream.Source["start"], stream.Pipeline["workers"], streams[codec] = "latest", 16, stream
		// On a busy machine a concurrent collection falls behind sixteen workers, by up to 50 MiB.
		stream.Env = []string{"GOMAXPROCS=16", "GODEBUG=gcstoptheworld=1"}
		sink := stream.ToKafka(kafka)
		sink["format"], sink["debezium"] = "debezium-json", harness.Keys{"value_schema": true}
		sink["compression"], sink["partitions"] = codec, 6
		stream.CatchUp()
	}
	conn.Exec("INSERT INTO t (id) VALUES (1)")
	for count := 1; count < rows; count *= 2 {
		conn.Exec(fmt.Sprintf("INSERT INTO t (id) SELECT id + %d FROM t", count))
	}
	for codec, stream := range streams {
		t.Log(codec)
		stream.CatchUpWithin(mib)
		ends, err := kadm.NewClient(kafka.Client(t)).ListEndOffsets(t.Context(), stream.Name)
		var total int64
		ends.Each(func(end kadm.ListedOffset) { total += end.Offset })
		if err != nil || total < rows {
			t.Errorf("the topic has %d offsets, with %d rows in the table (%v)", total, rows, err)
		}
	}
}

// Ranges grow while the condition filters out all their rows, before the size of the messages is known.
func TestSnapshotWhoseFirstRangesAreEmptyTakesBoundedMemory(t *testing.T) {
	t.Parallel()
	const skipped, rows, mib = 12_000, 1 << 14, 96
	var columns []string
	for i := range 100 {
		columns = append(columns, fmt.Sprintf("field_%050d INT", i))
	}
	server, kafka := quietMySQL(t), harness.SharedKafka(t)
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
	t.Parallel()
	const mib, idle = 40, 48
	server, kafka := quietMySQL(t), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	conn := server.Connect(t, database)
	conn.Exec("CREATE TABLE t (id INT PRIMARY KEY, content LONGBLOB)")
	streams := map[string]*harness.Stream{}
	for _, way := range []string{"file", "pipelined", "standard"} {
		for _, start := range []string{"latest", "snapshot"} {
			stream := harness.NewStream(t, server, database+".*")
			stream.Source["start"], streams[way+"-"+start] = start, stream
			if way == "file" {
				stream.ToFile()
			} else {
				sink := stream.ToKafka(kafka)
				sink["producer"], sink["max_record_size"], sink["send_timeout"] = way, "64MiB", "1m"
			}
			if start == "latest" {
				stream.CatchUp()
			}
		}
	}
	// No piece repeats, so that no codec shrinks the value.
	conn.Exec(fmt.Sprintf(`SET SESSION group_concat_max_len = 1 << 30, cte_max_recursion_depth = 1 << 20;
		INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
		SELECT 1, GROUP_CONCAT(RANDOM_BYTES(1024) SEPARATOR '') FROM n`, mib<<10))
	want := conn.Value("SELECT SHA2(content, 256) FROM t")
	for name, stream := range streams {
		t.Log(name)
		stream.CatchUpWithin(idle + 3*mib)
		var messages [][]byte
		if strings.HasPrefix(name, "file") {
			messages = stream.Dumped()
		} else {
			messages = stream.Produced(kafka)
		}
		var message struct{ After struct{ Content []byte } }
		if len(messages) != 1 || json.Unmarshal(messages[0], &message) != nil {
			t.Fatalf("%d messages, want one in JSON", len(messages))
		}
		if got := fmt.Sprintf("%x", sha256.Sum256(message.After.Content)); got != want || len(message.After.Content) != mib<<20 {
			t.Errorf("the value has %d bytes and the digest %s, want %s", len(message.After.Content), got, want)
		}
	}
}
