package integration_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// TestStartInsideTransaction starts where Canal, Debezium and Maxwell leave off,
// at offsets that the server lists.
func TestStartInsideTransaction(t *testing.T) {
	t.Parallel()
	harness.EachPrivateMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		conn := server.Connect(t, database)
		conn.Exec("CREATE TABLE a (id INT PRIMARY KEY)")
		conn.Exec("CREATE TABLE b (id INT PRIMARY KEY, note TEXT)")
		file, from := conn.BinlogEnd()
		for _, statement := range []string{
			"BEGIN", "INSERT INTO a VALUES (1), (2)", "INSERT INTO b VALUES (3, 'x'), (4, NULL), (5, 'y')", "INSERT INTO a VALUES (6), (7)", "COMMIT",
			"CREATE TABLE c (id INT PRIMARY KEY)", "INSERT INTO a VALUES (8)",
		} {
			conn.Exec(statement)
		}
		var begin, firstRowsEnd, xid, ddl, ddlEnd, latestBegin string
		for _, event := range conn.Rows(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d", file, from)) {
			start, kind, end, info := event[1].String, event[2].String, event[4].String, event[5].String
			switch {
			case strings.HasPrefix(info, "BEGIN"):
				latestBegin = start
			case begin == "" && kind == "Table_map" && strings.Contains(info, database):
				begin = latestBegin
			case begin != "" && firstRowsEnd == "" && strings.HasPrefix(kind, "Write_rows"):
				firstRowsEnd = end
			case begin != "" && xid == "" && kind == "Xid":
				xid = start
			case strings.Contains(info, database) && strings.Contains(info, "CREATE TABLE c"):
				ddl, ddlEnd = start, end
			}
		}
		for _, test := range []struct{ name, start, want string }{
			{"Canal at BEGIN", begin + " events=1", "1 2 3 4 5 6 7 ddl 8"},
			{"Canal at XID", xid + " events=1", "ddl 8"},
			{"Canal at DDL", ddl + " events=1", "8"},
			{"Maxwell before XID", xid + " events=0", "ddl 8"},
			{"before DDL", ddl + " events=0", "ddl 8"},
			{"after DDL", ddlEnd + " events=0", "8"},
			{"after a statement", firstRowsEnd + " events=0", "3 4 5 6 7 ddl 8"},
			{"Debezium in the second table", begin + " events=4 rows=2", "5 6 7 ddl 8"},
			{"Debezium in the first table again", begin + " events=6 rows=1", "7 ddl 8"},
			{"Debezium at the last row", begin + " events=6 rows=2", "ddl 8"},
			{"Debezium owes END", begin + " events=6 rows=2 begun", "ddl 8"},
			{"Debezium has sent only BEGIN", begin + " events=0 begun", "1 2 3 4 5 6 7 ddl 8"},
			{"a transaction's id that is stale before DDL", ddl + " events=0 begun", "ddl 8"},
			{"Debezium's heartbeat, with a stale row", begin + " events=3 rows=2", "3 4 5 6 7 ddl 8"},
		} {
			stream := harness.NewStream(t, server, database+".*")
			stream.Source["start"] = file + ":" + test.start
			stream.ToFile()
			stream.CatchUp()
			if got := idsOf(t, stream.Dumped()); got != test.want {
				t.Errorf("%s (%s): got %s, want %s", test.name, test.start, got, test.want)
			}
		}

		offset, _ := strconv.Atoi(xid)
		stream := harness.NewStream(t, server, database+".*")
		stream.Source["start"] = fmt.Sprintf("%s:%d events=1", file, offset+1)
		if result := stream.Run("run", "--until", "caught-up"); result.Code != 1 || !strings.Contains(result.Stderr, "no event begins at") {
			t.Errorf("another server's position: exit code %d\n%s", result.Code, result.Stderr)
		}
	})
}

func TestStartInsideCompressedTransaction(t *testing.T) {
	t.Parallel()
	server := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{}).MySQL // nothing may rotate its binlog
	database := server.NewDatabase(t)
	conn := server.Connect(t, database)
	conn.Exec("CREATE TABLE a (id INT PRIMARY KEY, note TEXT)")
	conn.Exec("SET SESSION binlog_transaction_compression = ON")
	file, from := conn.BinlogEnd()
	conn.Exec("INSERT INTO a VALUES (1, REPEAT('x', 999)), (2, '')")
	events := conn.Rows(fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %d", file, from))
	conn.Exec("INSERT INTO a VALUES (3, '')")
	var payload, end string
	for _, event := range events {
		if event[2].String == "Transaction_payload" {
			payload, end = event[1].String, event[4].String
		}
		if event[2].String != "Table_map" || !strings.Contains(event[5].String, database) {
			continue
		}
		for start, want := range map[string]string{
			payload + " events=1": "1 2 3", payload + " events=2 rows=1": "2 3", payload + " events=3": "3", end + " events=0": "3",
		} {
			stream := harness.NewStream(t, server, database+".*")
			stream.Source["start"] = file + ":" + start
			stream.ToFile()
			stream.CatchUp()
			if got := idsOf(t, stream.Dumped()); got != want {
				t.Errorf("%s: got %s, want %s", start, got, want)
			}
		}
		return
	}
	t.Fatal("the binlog lacks the transaction")
}

func idsOf(t *testing.T, messages [][]byte) string {
	var ids []string
	for _, text := range messages {
		var message struct{ After *struct{ ID int } }
		if err := json.Unmarshal(text, &message); err != nil {
			t.Fatal(err)
		}
		if message.After == nil {
			ids = append(ids, "ddl")
		} else {
			ids = append(ids, strconv.Itoa(message.After.ID))
		}
	}
	return strings.Join(ids, " ")
}

// TestImportMaxwellPosition takes over between two transactions, from the
// latest of a client's rows, and sends the next change to Kafka.
func TestImportMaxwellPosition(t *testing.T) {
	server, kafka := harness.SharedMySQL(t, harness.MySQL84), harness.SharedKafka(t)
	database, own, dir := server.NewDatabase(t), server.NewDatabase(t), t.TempDir()
	conn := server.Connect(t, own)
	conn.Exec("CREATE TABLE positions (server_id INT, client_id VARCHAR(255) CHARSET latin1, binlog_file VARCHAR(255), " +
		"binlog_position INT UNSIGNED, last_heartbeat_read BIGINT)")
	conn.Exec("CREATE TABLE " + database + ".t (id INT PRIMARY KEY)")
	conn.Exec("INSERT INTO " + database + ".t VALUES (1)")
	file, offset := conn.BinlogEnd()
	conn.Exec("INSERT INTO positions VALUES (1, ?, 'old.000009', 4, 5), (2, ?, ?, ?, 6), (2, 'other', 'other.000001', 4, 7)", database, database, file, offset)

	host, port, _ := strings.Cut(server.Addr, ":")
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("config.properties", fmt.Sprintf("host=%s\nport=%s\nuser=root\nschema_database=%s\nproducer=kafka\nkafka.bootstrap.servers=%s\n"+
		"client_id=%[5]s\nkafka_topic=%[5]s\nfilter=exclude: *.*, include: %[5]s.*\n", host, port, own, kafka.Addrs[0], database))
	imported := harness.Run(t, dir, "import", "maxwell", "config.properties", "--position")
	if imported.Code != 0 || !strings.Contains(imported.Stderr, "read_committed") {
		t.Fatalf("exit code %d\n%s", imported.Code, imported.Stderr)
	}
	write("millrace.yaml", imported.Stdout)
	conn.Exec("INSERT INTO " + database + ".t VALUES (2)")
	if result := harness.Run(t, dir, "run", "-c", "millrace.yaml", "--until", "caught-up"); result.Code != 0 {
		t.Fatalf("exit code %d\n%s", result.Code, result.Stderr)
	}
	var keys []string
	for _, record := range kafka.ReadTopic(t, database) {
		keys = append(keys, string(record.Key))
	}
	if want := []string{`{"database":"` + database + `","table":"t","pk.id":2}`}; !slices.Equal(keys, want) {
		t.Errorf("got %q, want %q", keys, want)
	}
}
