package integration_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/integration/harness"
)

// verified is a database and a stream of it, with a topic of three partitions for each table.
type verified struct {
	*harness.Stream
	t        *testing.T
	database string
	sql      *harness.Conn
	sink     harness.Keys
}

func newVerified(t *testing.T, server *harness.MySQL, sink harness.Keys) *verified {
	t.Helper()
	v := &verified{t: t, database: server.NewDatabase(t)}
	v.sql, v.Stream = server.Connect(t, v.database), harness.NewStream(t, server, v.database+".*")
	v.sink = v.AddSink(harness.Keys{"type": "kafka", "brokers": harness.SharedKafka(t).Addrs, "partitions": 3, "ddl": "none", "send_timeout": "30s"})
	maps.Copy(v.sink, sink)
	v.Source["start"] = "snapshot"
	return v
}

func (v *verified) unlogged(statements string) {
	v.sql.Exec("SET sql_log_bin = 0; " + statements + "; SET sql_log_bin = 1")
}

// verify runs the command, and returns its results by table.
func (v *verified) verify(code int, args ...string) map[string]connector.Verification {
	v.t.Helper()
	result := v.Run(append([]string{"verify", "--json", "--timeout", "2m"}, args...)...)
	var report struct {
		Equal  bool
		Tables []connector.Verification
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || result.Code != code || report.Equal != (code == 0) {
		v.t.Fatalf("verify %q: exit code %d, want %d\n%s\n%s", args, result.Code, code, result.Stdout, result.Stderr)
	}
	if strings.Contains(result.Stderr, "secret-4242") {
		v.t.Errorf("the log has a key:\n%s", result.Stderr)
	}
	results := map[string]connector.Verification{}
	for _, table := range report.Tables {
		results[table.Table.Name] = table
	}
	return results
}

// expect takes each table's verdict and keys, as "different missing:KEY stale:KEY extra:KEY".
func (v *verified) expect(results map[string]connector.Verification, want map[string]string) {
	v.t.Helper()
	for table, expected := range want {
		r := results[table]
		got := r.Verdict
		for i, keys := range [][]json.RawMessage{r.MissingKeys, r.StaleKeys, r.ExtraKeys, r.UnownedKeys} {
			for _, key := range keys {
				compact, _ := json.Marshal(key)
				got += " " + [...]string{"missing:", "stale:", "extra:", "unowned:"}[i] + string(compact)
			}
		}
		if got != expected {
			v.t.Errorf("table %s: %q\ngot  %s\nwant %s", table, r.Notes, got, expected)
		}
	}
}

func (v *verified) expectNote(result connector.Verification, text string) {
	v.t.Helper()
	if !slices.ContainsFunc(result.Notes, func(note string) bool { return strings.Contains(note, text) }) {
		v.t.Errorf("table %s: no note says %q: %q", result.Table, text, result.Notes)
	}
}

func verifiedFormats(t *testing.T) map[string]harness.Keys {
	t.Helper()
	registry := srfake.New()
	t.Cleanup(registry.Close)
	type keys = harness.Keys
	avro := keys{"registry_url": registry.URL()}
	return map[string]keys{
		"json":           {"tombstones": true},
		"json shared":    {"topic": "{name}", "ddl": "inline"},
		"canal-json":     {"format": "canal-json", "canal": keys{"key_change": "update", "time_zone": "Asia/Shanghai"}},
		"canal-protobuf": {"format": "canal-protobuf", "canal": keys{"key_change": "update", "transaction_entries": true}},
		"maxwell":        {"format": "maxwell"},
		"maxwell tuned": {"format": "maxwell", "topic": "{name}", "maxwell": keys{
			"key_format": "array", "output_nulls": false, "output_naming_strategy": "underscore_to_camelcase",
		}},
		"debezium shared": {"format": "debezium-json", "topic": "{name}"},
		"debezium schemas": {"format": "debezium-json", "debezium": keys{
			"key_schema": true, "value_schema": true, "decimal_mode": "double", "binary_mode": "hex", "time_mode": "connect", "bigint_unsigned_mode": "precise",
		}},
		"debezium flat": {"format": "debezium-json", "topic": "{name}", "key_include": []string{"database", "table"}, "debezium": keys{
			"flatten": true, "add_fields": []string{"op", "ts_ms"},
		}},
		"debezium rewritten": {"format": "debezium-json", "debezium": keys{"flatten": true, "flatten_deletes": "rewrite", "value_schema": true}},
		"avro":               {"format": "avro", "avro": avro},
		"avro flat":          {"format": "avro", "avro": avro, "debezium": keys{"flatten": true}},
	}
}

func TestVerifyFindsAndRepairsDriftInEachFormat(t *testing.T) {
	t.Parallel()
	const (
		oddKey = `{"e":"b","s":"x,z","b":5,"d":"-0.00000012","day":"1969-12-31","at":"2024-02-29 23:59:59.123","ts":"2024-03-01 20:00:00.000001",` +
			`"span":"-25:00:01.50","y":1999,"bin":"0x00ff22","txt":"secret-4242 \"é😀\\\u001b","f":0.10000000149011612,"u":9007199254740993}`
		oddRow = `'b', 'x,z', 5, -0.00000012, '1969-12-31', '2024-02-29 23:59:59.123', '2024-03-01 20:00:00.000001',
			'-25:00:01.50', 1999, X'00FF22', CONCAT('secret-4242 "é😀\\', CHAR(27 USING utf8mb4)), 0.1, 9007199254740993, 0`
	)
	server := harness.SharedMySQL(t, harness.Versions()[0])
	for name, sink := range verifiedFormats(t) {
		t.Run(name, func(t *testing.T) {
			v := newVerified(t, server, sink)
			v.sql.Exec(`SET time_zone = '+00:00';
				CREATE TABLE parent (id INT PRIMARY KEY, full_name VARCHAR(20), doc JSON, at POINT, ratio DOUBLE NOT NULL DEFAULT 0.5);
				CREATE TABLE child (id INT PRIMARY KEY, parent INT NOT NULL, FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
				CREATE TABLE odd (e ENUM('a','b'), s SET('x','y','z'), b BIT(12), d DECIMAL(12,8), day DATE, at DATETIME(3),
					ts TIMESTAMP(6) NOT NULL DEFAULT '2000-01-01', span TIME(2), y YEAR, bin VARBINARY(8), txt VARCHAR(30) CHARSET utf8mb4,
					f FLOAT, u BIGINT UNSIGNED, v INT, PRIMARY KEY (e, s, b, d, day, at, ts, span, y, bin, txt, f, u));
				INSERT INTO parent (id, full_name) VALUES (1, 'one'), (2, 'two'), (3, 'three'), (4, 'four'), (5, NULL), (6, 'six');
				INSERT INTO child VALUES (1, 1), (2, 2), (3, 2);
				INSERT INTO odd VALUES (` + strings.Replace(oddRow, "9007199254740993", "4", 1) + `)`)
			v.CatchUp()
			v.Start()
			// Keys move, which some formats send as one update under the new key.
			v.sql.Exec(`UPDATE parent SET doc = '{"a": [1, null]}', at = POINT(1, 2), full_name = NULL WHERE id = 1;
				UPDATE parent SET id = 16 WHERE id = 6; INSERT INTO parent (id) VALUES (7); DELETE FROM parent WHERE id = 7;
				UPDATE odd SET e = 'a', s = '', b = 0, d = 1, day = '2000-01-01', at = '2000-01-01', ts = '2001-01-01', span = 0, y = 0,
					bin = '', txt = '', f = 1, u = 1`)
			v.expect(v.verify(0), map[string]string{"parent": "equal", "child": "equal", "odd": "equal"})

			v.sql.Exec("DELETE FROM parent WHERE id = 2; UPDATE odd SET u = 2")
			v.sql.Exec("INSERT INTO odd VALUES (" + strings.Replace(oddRow, "'b'", "'a'", 1) + "); UPDATE odd SET e = 'b' WHERE u > 2")
			v.unlogged(`INSERT INTO parent (id) VALUES (9); UPDATE parent SET full_name = 'THREE' WHERE id = 3;
				UPDATE parent SET full_name = NULL WHERE id = 4; DELETE FROM parent WHERE id = 5; DELETE FROM odd WHERE u > 2;
				INSERT INTO odd VALUES (` + strings.Replace(oddRow, "9007199254740993", "3", 1) + `)`)
			want := map[string]string{
				"parent": `different missing:{"id":9} stale:{"id":3} stale:{"id":4} extra:{"id":5}`,
				"child":  `different extra:{"id":2} extra:{"id":3}`,
			}
			if server.Version == harness.MySQL96 { // it logs cascades
				want["child"] = "equal"
			}
			found := v.verify(1, "--repair")
			v.expect(found, want)
			v.expect(found, map[string]string{"odd": "different missing:" + strings.Replace(oddKey, "9007199254740993", "3", 1) + " extra:" + oddKey})

			v.expect(v.verify(0), map[string]string{"parent": "equal", "child": "equal", "odd": "equal"})
		})
	}
}

func TestVerifyUnderHeavyWritesFindsOnlyTheDrift(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		v := newVerified(t, server, nil)
		fillNumbers(v.sql)
		v.sql.Exec(`CREATE TABLE t (n INT PRIMARY KEY, v INT, w INT);
			INSERT INTO t SELECT a.n * 1000 + b.n, 0, 0 FROM numbers a, numbers b WHERE a.n < 25`)
		v.CatchUp()
		v.Start()
		// Key 0 changes in every transaction of a session that logs only what it changes.
		hot := server.Connect(t, v.database)
		hot.Exec("SET binlog_row_image = MINIMAL")
		keepWriting(t, hot, func(*rand.Rand) string { return "UPDATE t SET v = v + 1 WHERE n = 0" })
		keepWriting(t, server.Connect(t, v.database), func(dice *rand.Rand) string {
			n := 1 + dice.IntN(24_000)
			return fmt.Sprintf([]string{
				"UPDATE t SET v = v + 1 WHERE n BETWEEN %d AND %[1]d + 50",
				"DELETE FROM t WHERE n BETWEEN %d AND %[1]d + 5",
				"REPLACE INTO t VALUES (%d, 7, 7)",
				"UPDATE IGNORE t SET n = 25000 - n WHERE n BETWEEN %d AND %[1]d + 20",
				"SET binlog_row_image = MINIMAL; UPDATE IGNORE t SET n = -n WHERE n BETWEEN %d AND %[1]d + 5; SET binlog_row_image = FULL",
			}[dice.IntN(5)], n)
		})
		for range 2 {
			v.expect(v.verify(0, v.database+".t"), map[string]string{"t": "equal"})
		}
		v.unlogged("UPDATE t SET w = 1 WHERE n = 0")
		v.expect(v.verify(1, v.database+".t"), map[string]string{"t": `different stale:{"n":0}`})
	})
}

// The server waits for a semi-sync replica that never comes, so the update is in the
// topic while SELECT still finds the row as it was.
func TestVerifyWaitsForACommitThatIsNotVisibleYet(t *testing.T) {
	t.Parallel()
	for name, noGTIDs := range map[string]bool{"GTIDs": false, "no GTIDs": true} {
		t.Run(name, func(t *testing.T) {
			server := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{SemiSync: true, NoGTIDs: noGTIDs})
			admin := server.Connect(t, "")
			admin.Exec("SET GLOBAL rpl_semi_sync_source_enabled = OFF")
			v := newVerified(t, server.MySQL, nil)
			v.sql.Exec("CREATE TABLE t (n INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0)")
			v.CatchUp()
			v.Start()
			admin.Exec("SET GLOBAL rpl_semi_sync_source_timeout = 3600000; SET GLOBAL rpl_semi_sync_source_enabled = ON")
			committed, writer := make(chan error, 1), server.Connect(t, v.database)
			go func() { committed <- writer.Try("UPDATE t SET v = 1") }()
			harness.Eventually(t, "the update to be delivered", func() bool {
				return len(harness.SharedKafka(t).ReadTopic(t, v.Name+"."+v.database+".t")) == 2
			})
			if result := v.Run("verify", "--timeout", "1s"); result.Code != 1 || strings.Contains(result.Stdout, "stale") ||
				!strings.Contains(result.Stdout+result.Stderr, "allow more time") {
				t.Errorf("exit code %d\n%s%s", result.Code, result.Stdout, result.Stderr)
			}
			admin.Exec("SET GLOBAL rpl_semi_sync_source_enabled = OFF")
			if err := <-committed; err != nil {
				t.Fatal(err)
			}
			v.verify(0)
		})
	}
}

func TestVerifySaysWhatItCannotProve(t *testing.T) {
	server, client := harness.SharedMySQL(t, harness.Versions()[0]), harness.SharedKafka(t).Client(t)
	v := newVerified(t, server, harness.Keys{"partitions": 1})
	v.Source["mask_columns"] = []harness.Keys{{"columns": []string{v.database + ".hashed.n"}, "with": "hash", "secret": "a secret that is long enough to pass"}}
	for _, table := range []string{"expired", "altered", "truncated", "hashed", "foreign"} {
		v.sql.Exec(fmt.Sprintf("CREATE TABLE `%s` (n INT PRIMARY KEY, v INT, gone INT); INSERT INTO `%[1]s` VALUES (1, 0, 0), (2, 0, 0)", table))
	}
	v.sql.Exec("CREATE TABLE keyless (n INT)")
	v.CatchUp()
	process := v.Start()

	topic := v.Name + "." + v.database + "."
	var offsets kadm.Offsets
	offsets.AddOffset(topic+"expired", 0, 1, -1)
	if deleted, err := kadm.NewClient(client).DeleteRecords(t.Context(), offsets); err != nil || deleted.Error() != nil {
		t.Fatal(err, deleted.Error())
	}
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: topic + "foreign", Key: []byte(`{"n":1}`), Value: []byte("?")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	v.sql.Exec("ALTER TABLE altered ADD added INT DEFAULT 5 FIRST, DROP gone; TRUNCATE truncated")
	v.unlogged("DELETE FROM hashed WHERE n = 1; UPDATE hashed SET v = 1")

	found := v.verify(1, "--repair")
	v.expect(found, map[string]string{
		"expired": "unproven", "altered": "equal", "keyless": "skipped",
		"truncated": `different extra:{"n":1} extra:{"n":2}`, "foreign": `different stale:{"n":1}`,
	})
	for table, note := range map[string]string{
		"expired": "retention", "altered": "compared in part: 2", "keyless": "no primary key", "hashed": "one by one", "foreign": "not in the sink's format",
	} {
		v.expectNote(found[table], note)
	}
	if hashed := found["hashed"]; hashed.Stale != 1 || hashed.Extra != 1 || len(hashed.ExtraKeys[0]) < 64 {
		t.Errorf("a hashed key must be shown masked: %+v", hashed)
	}
	v.expect(v.verify(1), map[string]string{"truncated": "equal", "foreign": "equal", "hashed": "equal"})

	process.Stop()
	v.sql.Exec("INSERT INTO keyless VALUES (1)")
	if result := v.Run("verify", "--timeout", "200ms"); result.Code != 1 || !strings.Contains(result.Stderr, "the stream is not running") {
		t.Errorf("beside a stopped stream: exit code %d\n%s", result.Code, result.Stderr)
	}

	fillNumbers(v.sql)
	v.CatchUp()
	v.Config["snapshot"] = harness.Keys{"max_rows_per_second": 2} // so that it outlasts any verify
	v.Start()
	mustRun(t, v.Stream, "snapshot", v.database+".numbers")
	v.expectNote(v.verify(1, v.database+".numbers")["numbers"], "snapshot")
}

func TestVerifyFollowsRoutes(t *testing.T) {
	v := newVerified(t, harness.SharedMySQL(t, harness.Versions()[0]), nil)
	in := func(table string) []string { return []string{v.database + "." + table} }
	v.sink["outbox"] = harness.Keys{"tables": in("outbox"), "topic": "{name}.{route}"}
	v.sink["routes"] = []harness.Keys{
		{"tables": in("rekeyed"), "key": []string{"code"}, "topic": "{name}.elsewhere"},
		{"tables": in("grouped"), "key": []string{"v"}},
		{"tables": in("moving"), "partition_columns": []string{"v"}},
	}
	for _, table := range []string{"rekeyed", "grouped", "moving"} {
		v.sql.Exec(fmt.Sprintf("CREATE TABLE %s (n INT PRIMARY KEY, code INT NOT NULL, v INT); INSERT INTO %[1]s VALUES (1, 11, 0), (2, 12, 0), (3, 13, 0)", table))
	}
	v.sql.Exec("CREATE TABLE outbox (id INT PRIMARY KEY, aggregatetype TEXT, aggregateid TEXT, payload TEXT)")
	v.CatchUp()
	v.Start()
	v.sql.Exec("UPDATE rekeyed SET code = 21 WHERE n = 1; DELETE FROM moving WHERE n = 3" + strings.Repeat("; UPDATE moving SET v = v + 1", 6))
	v.unlogged("UPDATE rekeyed SET v = 1 WHERE n = 2; DELETE FROM rekeyed WHERE n = 3")

	found := v.verify(1, "--repair")
	v.expect(found, map[string]string{
		"rekeyed": `different stale:{"code":12} extra:{"code":13}`, "grouped": "unproven", "moving": "equal", "outbox": "skipped",
	})
	v.expectNote(found["grouped"], "the same key")
	v.expect(v.verify(1), map[string]string{"rekeyed": "equal"})
}

func TestRepairOfKeysThatOnlyTheTopicKnows(t *testing.T) {
	t.Parallel()
	earlier := newVerified(t, harness.SharedMySQL(t, harness.Versions()[0]), harness.Keys{"name": "plain", "topic": harness.Name("plain")})
	routed := earlier.AddSink(harness.Keys{"type": "kafka", "name": "routed", "brokers": earlier.sink["brokers"], "topic": harness.Name("routed"), "ddl": "none",
		"routes": []harness.Keys{{"tables": []string{"*.t"}, "key": []string{"code"}}}})
	earlier.sql.Exec("CREATE TABLE t (id INT PRIMARY KEY, code INT NOT NULL); INSERT INTO t VALUES (1, 11), (2, 12)")
	earlier.CatchUp()

	v := *earlier // a stream that cannot prove that the messages are its own
	v.Stream = harness.NewStream(t, harness.SharedMySQL(t, harness.Versions()[0]), v.database+".*")
	v.sink = v.AddSink(maps.Clone(earlier.sink))
	v.AddSink(maps.Clone(routed))
	v.CatchUp()
	v.unlogged("DELETE FROM t WHERE id = 2")
	process := v.Start()
	v.verify(1, "--repair", "--sole-writer")
	v.verify(0)

	process.Stop()
	v.sink["key_format"] = "string"
	v.Start()
	if found := v.verify(1, "--repair", "--sole-writer", "--sink", "plain")["t"]; found.Extra == 0 || found.Repairs != found.Missing {
		t.Errorf("keys of another format cannot be deleted, but the result is %+v", found)
	}
}

func TestSoleWriterDoesNotCoverLaterRecords(t *testing.T) {
	t.Parallel()
	kafka, topic := harness.SharedKafka(t), harness.Name("routed")
	v := newVerified(t, harness.SharedMySQL(t, harness.Versions()[0]), harness.Keys{
		"topic": topic, "routes": []harness.Keys{{"tables": []string{"*.t"}, "key": []string{"code"}}},
	})
	fillNumbers(v.sql)
	v.sql.Exec("CREATE TABLE t (id INT PRIMARY KEY, code INT NOT NULL); INSERT INTO t SELECT n, n FROM numbers WHERE n < 60; DROP TABLE numbers")
	resyncing(v.Stream).CatchUp()
	v.unlogged("DELETE FROM t WHERE id > 0")
	v.Config["snapshot"].(harness.Keys)["max_rows_per_second"] = 16 // so that the TRUNCATE joins the repair
	v.Start()
	v.verify(1, "--repair", "--sole-writer")

	foreign := &kgo.Record{Topic: topic, Key: []byte(`{"code":777}`), Value: kafka.ReadTopic(t, topic)[0].Value}
	if err := kafka.Client(t).ProduceSync(t.Context(), foreign).FirstErr(); err != nil {
		t.Fatal(err)
	}
	v.sql.Exec("TRUNCATE t")
	mustRun(t, v.Stream, "wait")
	v.expect(v.verify(1), map[string]string{"t": `unproven unowned:{"code":777}`})
}

func TestRepairDeletesHashedKeysAfterACascadeAndANewFilter(t *testing.T) {
	t.Parallel()
	v := newVerified(t, harness.SharedMySQL(t, harness.Versions()[0]), nil)
	v.AddSink(harness.Keys{"type": "kafka", "name": "other", "brokers": v.sink["brokers"], "topic": "{name}.other", "key_include": []string{"table"}, "ddl": "none"})
	v.ToFile()
	v.Source["mask_columns"] = []harness.Keys{{"columns": []string{"*.child.code"}, "with": "hash", "secret": "0123456789abcdef"}}
	v.sql.Exec(`CREATE TABLE parent (id INT PRIMARY KEY);
		CREATE TABLE child (code VARCHAR(9) PRIMARY KEY, id INT, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE);
		INSERT INTO parent VALUES (1), (2), (3), (4); INSERT INTO child SELECT CONCAT('c', id), id FROM parent`)
	v.CatchUp()
	v.sql.Exec("DELETE FROM parent WHERE id IN (1, 2)")
	v.Source["filters"] = []harness.Keys{{"tables": []string{"*.child"}, "where": "id <> 3"}}
	process := v.Start()
	v.verify(1, "--repair")
	process.Kill()

	v.sql.Exec("INSERT INTO parent VALUES (1); INSERT INTO child VALUES ('c1', 1)")
	v.CatchUp()
	v.Start()
	v.verify(0)
	for _, id := range []string{"1", "4"} {
		v.sql.Exec("DELETE FROM parent WHERE id = " + id)
		v.verify(1, "--repair", "--sink", "other")
		mustRun(t, v.Stream, "wait", "--sink", "other")
		if got := mirrorOf(t, harness.SharedKafka(t).ReadTopic(t, v.Name+".other"), true).rows["child"]; len(got) != len(selectRows(v.sql, "child", "id <> 3")) {
			t.Errorf("after the wait, the topic has %q", got)
		}
	}
}

// Row metadata calls a unique key primary if the server has promoted it, but no index has that name.
func TestVerifyAndSnapshotOfAPromotedKeyFromRowMetadata(t *testing.T) {
	t.Parallel()
	for _, version := range slices.DeleteFunc(slices.Clone(harness.Versions()), func(v harness.Version) bool { return v == harness.MySQL57 }) {
		t.Run(string(version), func(t *testing.T) {
			v := newVerified(t, harness.StartMySQL(t, version, harness.MySQLOptions{Flags: []string{"--binlog-row-metadata=FULL"}}).MySQL, nil)
			v.CatchUp()
			v.unlogged("CREATE TABLE t (n INT NOT NULL, v INT, UNIQUE KEY (n)); INSERT INTO t VALUES (1, 0), (2, 0)")
			v.sql.Exec("INSERT INTO t VALUES (3, 0); ALTER TABLE t COMMENT 'later DDL, or the server would be asked instead'")
			v.Start().AwaitLog(t, "row metadata")
			v.expect(v.verify(1, "--repair"), map[string]string{"t": `different missing:{"n":1} missing:{"n":2}`})
			v.verify(0)

			v.unlogged("UPDATE t SET v = 1")
			mustRun(t, v.Stream, "snapshot", v.database+".t")
			harness.Eventually(t, "the copy", func() bool { return len(harness.SharedKafka(t).ReadTopic(t, v.Name+"."+v.database+".t")) == 6 })
			v.verify(0)
		})
	}
}

// MariaDB's index sorts such a key's values with tabs before the shorter values, but its
// comparisons put them after.
func TestVerifyAndRepairOfAKeyWhoseIndexIsOutOfOrder(t *testing.T) {
	v := newVerified(t, harness.SharedMySQL(t, harness.MariaDB), nil)
	v.CatchUp()
	v.sql.Exec(`CREATE TABLE k (a CHAR(9) COLLATE utf8mb4_nopad_bin PRIMARY KEY, v INT);
		INSERT INTO k SELECT CONCAT(seq DIV 3, ELT(1 + seq % 3, '', '\t', '\t\n')), 0 FROM seq_0_to_149`)
	v.Config["snapshot"] = harness.Keys{"max_rows_per_second": 200} // for ranges of 50 rows
	v.Start()
	v.expect(v.verify(0), map[string]string{"k": "equal"})

	v.unlogged(`UPDATE k SET v = 1; DELETE FROM k WHERE CONCAT(a) IN ('7', '8\t')`)
	if found := v.verify(1, "--repair")["k"]; found.Stale != 148 || found.Extra != 2 || found.Missing != 0 {
		t.Errorf("got %+v, want 148 stale and 2 extra", found)
	}
	v.expect(v.verify(0), map[string]string{"k": "equal"})

	// With no index the rows go in quickly, and this engine counts them exactly.
	v.unlogged("ALTER TABLE k DROP PRIMARY KEY, ENGINE = MyISAM; INSERT INTO k (a) SELECT '' FROM seq_0_to_1000000")
	v.expectNote(v.verify(1)["k"], "make the column a VARCHAR")
	mustRun(t, v.Stream, "snapshot", v.database+".k")
	harness.Eventually(t, "the copy to be refused", func() bool {
		return strings.Contains(mustRun(t, v.Stream, "snapshot", "status"), "make the column a VARCHAR")
	})
}

// A repair that did not find a row by its key would send its deletion.
func TestRepairOfKeysThatAreHardToCompare(t *testing.T) {
	t.Parallel()
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		v := newVerified(t, server, harness.Keys{"topic": "{name}", "partitions": 1})
		v.Source["tables"] = []string{v.database + ".k_*"}
		names := createHardKeys(server, v.sql, "n % 47 = 1")
		v.CatchUp()
		v.Start()
		want := map[string]string{}
		for _, name := range names {
			v.unlogged(fmt.Sprintf("UPDATE k_%s SET v = v + 1; DELETE FROM k_%[1]s WHERE n > 700", name))
			want["k_"+name] = "equal"
		}
		v.verify(1, "--repair")
		v.expect(v.verify(0), want)
	})
}

func TestVerifyLooksAgainWhenACollationReordersTheKey(t *testing.T) {
	v := newVerified(t, harness.SharedMySQL(t, harness.Versions()[0]), nil)
	fillNumbers(v.sql)
	v.sql.Exec(`CREATE TABLE t (a VARCHAR(9) CHARSET latin1 COLLATE latin1_bin NOT NULL PRIMARY KEY);
		INSERT INTO t SELECT CONCAT(IF(n < 190, 'Z', 'a'), n) FROM numbers WHERE n < 200`)
	v.CatchUp()
	v.Start()
	v.Config["snapshot"] = harness.Keys{"max_rows_per_second": 100}
	v.Run("position") // writes the file
	verifying := harness.Start(t, v.Dir, "verify", v.database+".t", "-c", "millrace.yaml")
	verifying.AwaitLog(t, "table="+v.database+".t")
	time.Sleep(300 * time.Millisecond) // into the scan; the verdict must be the same at any moment
	v.sql.Exec("ALTER TABLE t MODIFY a VARCHAR(9) CHARSET latin1 COLLATE latin1_general_ci NOT NULL")
	if code := verifying.Wait(); code != 0 {
		t.Errorf("exit code %d\n%s", code, verifying.Log())
	}
}
