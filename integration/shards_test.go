package integration_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/integration/harness"
)

// sharded is a configuration whose shards are databases of one server, each with a table t. All
// rows go to one topic.
type sharded struct {
	*harness.Stream
	t           *testing.T
	server      *harness.MySQL
	sink        harness.Keys
	shards      harness.Keys
	databases   map[string]string
	connections map[string]*harness.Conn
}

func newSharded(t *testing.T, sink harness.Keys, shards ...string) *sharded {
	t.Helper()
	s := &sharded{t: t, server: harness.SharedMySQL(t, harness.Versions()[0]), shards: harness.Keys{}}
	s.Stream, s.databases, s.connections = harness.NewStream(t, s.server), map[string]string{}, map[string]*harness.Conn{}
	s.Source["start"], s.Config["shards"] = "snapshot", s.shards
	s.sink = s.AddSink(harness.Keys{"type": "kafka", "brokers": harness.SharedKafka(t).Addrs, "partitions": 3, "send_timeout": "30s"})
	maps.Copy(s.sink, sink)
	s.sink["ddl"], s.sink["topic"] = "none", "{name}"
	for _, shard := range shards {
		s.add(shard)
	}
	return s
}

func (s *sharded) add(shard string) {
	s.databases[shard] = s.server.NewDatabase(s.t)
	s.connections[shard] = s.server.Connect(s.t, s.databases[shard])
	s.shards[shard] = harness.Keys{"tables": s.databases[shard] + ".*"}
	s.exec(shard, "CREATE TABLE t (id INT PRIMARY KEY, v INT)")
}

func (s *sharded) vouch() {
	s.sink["routes"] = harness.Keys{"tables": "*.t", "unique_keys": true}
}

func (s *sharded) exec(shard, statements string) { s.connections[shard].Exec(statements) }

func (s *sharded) unlogged(shard, statements string) {
	s.exec(shard, "SET sql_log_bin = 0; "+statements+"; SET sql_log_bin = 1")
}

// expect runs verify, and takes each shard's verdict and keys as verified.expect does.
func (s *sharded) expect(want map[string]string, args ...string) {
	s.t.Helper()
	result := s.Run(append([]string{"verify", "--json", "--timeout", "2m"}, args...)...)
	var report struct{ Tables []connector.Verification }
	allEqual := !slices.ContainsFunc(slices.Collect(maps.Values(want)), func(verdict string) bool { return verdict != "equal" })
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || len(report.Tables) != len(want) || allEqual != (result.Code == 0) {
		s.t.Fatalf("verify %q: exit code %d\n%s\n%s", args, result.Code, result.Stdout, result.Stderr)
	}
	results := map[string]connector.Verification{}
	for _, table := range report.Tables {
		results[table.Shard] = table
	}
	(&verified{t: s.t}).expect(results, want)
}

func TestShardsMergeInEachFormat(t *testing.T) {
	t.Parallel()
	formats := verifiedFormats(t)
	for _, name := range []string{"json shared", "canal-protobuf", "maxwell", "maxwell tuned", "debezium shared", "debezium schemas", "avro flat"} {
		t.Run(name, func(t *testing.T) {
			s := newSharded(t, formats[name], "a", "b")
			s.exec("a", "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
			s.exec("b", "INSERT INTO t VALUES (1, 5), (2, 5), (3, 5)")
			s.CatchUp()
			s.Start()
			s.exec("a", "UPDATE t SET id = 4 WHERE id = 3")
			s.unlogged("a", "DELETE FROM t WHERE id = 1; UPDATE t SET v = 1 WHERE id = 2")
			s.expect(map[string]string{"a": `different stale:{"id":2} extra:{"id":1}`, "b": "equal"}, "--repair")
			s.expect(map[string]string{"a": "equal", "b": "equal"})

			keys, schemas := map[string]bool{}, map[string]bool{}
			for _, record := range harness.SharedKafka(t).ReadTopic(t, s.Name) {
				keys[string(record.Key)] = true
				switch {
				case name == "json shared" && !strings.Contains(string(record.Value), `"source":{"shard":"`+string(record.Key[12:13])):
					t.Errorf("%s has the value %s", record.Key, record.Value)
				case name != "avro flat" && !strings.Contains(string(record.Key), `"__shard":"`):
					t.Errorf("a key is %s", record.Key)
				case name == "avro flat" && record.Value != nil:
					schemas[string(record.Key[:5])+string(record.Value[:5])] = true
				}
			}
			if len(keys) != 7 || len(schemas) > 1 {
				t.Errorf("want 7 keys of one schema, got the keys %v and the schemas %v", keys, schemas)
			}
		})
	}
}

func TestVerifyOfShardsWithUniqueKeys(t *testing.T) {
	t.Parallel()
	s := newSharded(t, harness.Keys{"tombstones": true}, "a", "b")
	s.vouch()
	s.exec("a", "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0)")
	s.exec("b", "INSERT INTO t VALUES (10, 0)")
	s.CatchUp()
	// Rows 1 to 3 move to b: 1 normally, 2 with no deletion, and 3 with a late one.
	s.exec("a", "DELETE FROM t WHERE id = 1")
	s.unlogged("a", "DELETE FROM t WHERE id IN (2, 4)")
	s.CatchUp()
	s.exec("b", "INSERT INTO t VALUES (1, 1), (2, 1), (3, 1)")
	s.CatchUp()
	s.exec("a", "DELETE FROM t WHERE id = 3")
	s.Start()

	if result := s.Run("verify", "--repair", "--sole-writer"); !strings.Contains(result.Stderr, "no shard is the sole writer") {
		t.Errorf("--sole-writer: %+v", result)
	}
	s.expect(map[string]string{"a": `different extra:{"id":4}`}, "--shard", "a", "--repair")
	s.expect(map[string]string{"a": "equal", "b": `different missing:{"id":3}`}, "--repair")
	s.expect(map[string]string{"a": "equal", "b": "equal"})
	if got := tombstoned(t, s.Name); got != `{"id":1} {"id":3} {"id":4}` {
		t.Errorf("deleted %s", got)
	}

	s.exec("a", "INSERT INTO t VALUES (10, 7)")
	s.expect(map[string]string{"a": "equal"}, s.databases["a"]+".t")
	s.expect(map[string]string{"a": "equal", "b": `different stale:{"id":10}`})
}

func TestShardsComeAndGo(t *testing.T) {
	t.Parallel()
	s := newSharded(t, nil, "a", "b")
	s.Source["start"], s.Source["tables"] = "latest", s.databases["a"]+".*"
	delete(s.Config, "shards")
	s.CatchUp()
	s.exec("a", "INSERT INTO t VALUES (1, 0)")
	s.exec("b", "INSERT INTO t VALUES (2, 0)")

	s.Config["shards"] = s.shards
	refused := s.Run("run", "--until", "caught-up", "--shard", "a")
	start := regexp.MustCompile("`start: (\\S+:\\d+)`").FindStringSubmatch(refused.Stderr)
	if refused.Code != 1 || start == nil || s.Run("check").Code != 1 {
		t.Fatalf("the key shards has made the stream skip a row: %+v", refused)
	}
	if result := s.Run("position", "set", start[1], "--yes"); result.Code != 2 {
		t.Errorf("one position for all shards: %+v", result)
	}
	s.Source["start"] = start[1]
	s.CatchUp()

	delete(s.shards, "b")
	s.Start()
	s.expect(map[string]string{"a": `unproven unowned:{"__shard":"b","id":2}`}, "--repair")
}

func TestSeparateFilesWithEqualKeys(t *testing.T) {
	t.Parallel()
	server, kafka, dir, topic := harness.SharedMySQL(t, harness.Versions()[0]), harness.SharedKafka(t), t.TempDir(), harness.Name("merged")
	files := map[string]string{}
	for range 2 {
		database := server.NewDatabase(t)
		server.Connect(t, database).Exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE keyless (id INT); CREATE TABLE u (no INT PRIMARY KEY)")
		files[harness.Name("file")] = database
	}
	write := func(keys harness.Keys) {
		for name, database := range files {
			sink := harness.Keys{"type": "kafka", "brokers": kafka.Addrs, "topic": topic, "ddl": "none", "send_timeout": "30s"}
			maps.Copy(sink, keys)
			writeStreamFile(t, dir, harness.Keys{"name": name, "source": harness.Keys{"url": server.URL(), "tables": database + ".*"}, "sinks": sink})
		}
	}
	expect := func(clash bool, keys harness.Keys) {
		t.Helper()
		write(keys)
		result := harness.Run(t, dir, "check", "-c", ".")
		if (result.Code == 1) != clash || strings.Contains(result.Stdout, "ERROR  topic "+topic) != clash {
			t.Errorf("%v: exit code %d\n%s%s", keys, result.Code, result.Stdout, result.Stderr)
		}
	}
	expect(false, nil)
	expect(false, harness.Keys{"format": "debezium-json", "key_include": "database"})
	expect(false, harness.Keys{"format": "debezium-json", "routes": harness.Keys{"tables": "*.*", "unique_keys": true}})
	expect(true, harness.Keys{"format": "debezium-json"})
	if result := harness.Run(t, dir, "run", "-c", ".", "--until", "caught-up"); result.Code != 0 || !strings.Contains(result.Stderr, "can have equal keys") {
		t.Errorf("run: %+v", result)
	}
	if _, err := kadm.NewClient(kafka.Client(t)).CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact")}, topic+"c"); err != nil {
		t.Fatal(err)
	}
	topic += "c"
	expect(true, harness.Keys{"key_include": "table"})

	// Debezium's tombstones, on the tables of one stream.
	one := harness.NewStream(t, server, "*.t")
	one.Source["tables"] = strings.Join(slices.Collect(maps.Values(files)), ".t,") + ".t"
	one.ToKafka(kafka)["format"] = "debezium-json"
	if result := one.Run("check"); result.Code != 1 || !strings.Contains(result.Stdout, "key_include") {
		t.Errorf("one stream: %+v", result)
	}
}

func TestCheckFailsURLsWithNoSharedHistory(t *testing.T) {
	t.Parallel()
	for _, version := range []harness.Version{harness.MySQL84, harness.MariaDB} {
		t.Run(string(version), func(t *testing.T) {
			primary := harness.StartMySQL(t, version, harness.MySQLOptions{})
			replica := harness.StartMySQL(t, version, harness.MySQLOptions{ReplicaOf: primary})
			expect := func(other *harness.MySQL, want string) {
				t.Helper()
				stream := harness.NewStream(t, primary.MySQL, "common.*")
				stream.Source["url"], stream.Source["urls"] = nil, []string{primary.URL(), other.URL()}
				if out := stream.Run("check").Stdout; !strings.Contains(out, want) || strings.Contains(out, "`shards`") == strings.HasPrefix(want, "ok") {
					t.Errorf("want %q, got:\n%s", want, out)
				}
			}
			first, second := primary.Connect(t, ""), replica.Connect(t, "")
			first.Exec("CREATE DATABASE common")
			harness.Eventually(t, "the replica to follow", func() bool { return second.Try("USE common") == nil })
			expect(replica.MySQL, "ok  history")
			expect(harness.SharedMySQL(t, version), "no transaction in common")
			second.Exec("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = 0; CREATE DATABASE later")
			expect(replica.MySQL, "ok  history")
			first.Exec("CREATE DATABASE later")
			expect(replica.MySQL, "no history any more")
			if version == harness.MariaDB {
				second.Exec("SET GLOBAL server_id = " + first.Value("SELECT @@server_id"))
				expect(replica.MySQL, "no transaction in common")
			}
		})
	}
}

// The page's names and addresses are replaced by the test's. All else is as typed.
func TestShardsPageWorksAsTyped(t *testing.T) {
	t.Setenv("MYSQL_PASSWORD", "secret")
	server, kafka, dir, name := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{}), harness.SharedKafka(t), t.TempDir(), harness.Name("shops")
	page, err := os.ReadFile("../docs/shards.md")
	if err != nil {
		t.Fatal(err)
	}
	text := strings.NewReplacer("127.0.0.1:3306", server.Addr, "127.0.0.1:9092", kafka.Addrs[0], "name: shops", "name: "+name).Replace(string(page))
	var last harness.Result
	var seen string
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(text, -1) {
		seen += block[1] + " "
		switch language, body := block[1], block[2]; language {
		case "sql":
			server.Connect(t, "").Exec(body)
		case "yaml":
			path := filepath.Join(dir, "shops.yaml")
			if err = os.WriteFile(path, []byte(body), 0o600); err == nil {
				_, err = connector.LoadConfig(path)
			}
			if err != nil {
				t.Fatal(err)
			}
		case "sh":
			for line := range strings.Lines(body) {
				last = harness.Run(t, dir, strings.Fields(line)[1:]...)
				if last.Code != 0 {
					t.Fatalf("%s%+v", line, last)
				}
			}
		case "text":
			if last.Stdout != body {
				t.Errorf("the last command has printed:\n%s", last.Stdout)
			}
		case "json":
			var keys []string
			for _, record := range kafka.ReadTopic(t, name+".orders") {
				keys = append(keys, fmt.Sprintln(string(record.Key)))
			}
			slices.Sort(keys)
			if strings.Join(slices.Compact(keys), "") != body {
				t.Errorf("the topic has the keys %s", keys)
			}
		}
	}
	if seen != "yaml sql yaml sh text json " {
		t.Errorf("the page has the blocks %s", seen)
	}
}
