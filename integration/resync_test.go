package integration_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// mirror is what a consumer of the json format has: by table, the latest row of each key.
type mirror struct {
	rows map[string][]string
	// copied and deleted count each table's messages.
	copied, deleted map[string]int
}

// mirrorOf, if strict, fails the test at a deletion of a key that has no row.
func mirrorOf(t *testing.T, records []*kgo.Record, strict bool) mirror {
	t.Helper()
	type row struct{ table, text string }
	m, latest := mirror{map[string][]string{}, map[string]int{}, map[string]int{}}, map[string]row{}
	for _, record := range records {
		var message struct {
			Op     string
			After  map[string]any
			Source struct{ Table, Shard string }
		}
		if record.Key == nil || record.Value == nil {
			continue
		}
		decoder := json.NewDecoder(bytes.NewReader(record.Value))
		decoder.UseNumber()
		if decoder.Decode(&message) != nil {
			t.Fatalf("no message: %s", record.Value)
		}
		table, key := message.Source.Shard+message.Source.Table, message.Source.Table+string(record.Key)
		switch message.Op {
		case "d":
			if _, found := latest[key]; !found && strict {
				t.Errorf("table %s: key %s is deleted, and has no row", table, key)
			}
			delete(latest, key)
			m.deleted[table]++
			continue
		case "r":
			m.copied[table]++
		}
		maps.DeleteFunc(message.After, func(_ string, value any) bool { return value == nil })
		latest[key] = row{table, fmt.Sprint(message.After)}
	}
	for _, r := range latest {
		m.rows[r.table] = append(m.rows[r.table], r.text)
	}
	for _, rows := range m.rows {
		slices.Sort(rows)
	}
	return m
}

// selectRows returns a table's rows as a mirror has them, or none if there is no such table.
func selectRows(sql *harness.Conn, table, where string) (rows []string) {
	columns := sql.Rows("SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? ORDER BY ordinal_position", table)
	if len(columns) == 0 {
		return nil
	}
	for _, row := range sql.Rows("SELECT * FROM " + harness.Quote(table) + " WHERE " + where) {
		values := map[string]string{}
		for i, value := range row {
			if value.Valid {
				values[columns[i][0].String] = value.String
			}
		}
		rows = append(rows, fmt.Sprint(values))
	}
	slices.Sort(rows)
	return rows
}

func resyncing(stream *harness.Stream) *harness.Stream {
	stream.Source["start"], stream.Config["snapshot"] = "snapshot", harness.Keys{"resync_after_ddl": true}
	return stream
}

func TestResyncAfterEachKindOfDDL(t *testing.T) {
	const (
		columns = "(id INT PRIMARY KEY, v INT, s VARCHAR(9), d DECIMAL(4,2))"
		rows    = " VALUES (1, 10, 'a', 1.25), (2, 10, 'b', 2.25), (3, NULL, 'c', 3.25), (4, 40, 'd', 4.25)"
		ranges  = " PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (3), PARTITION high VALUES LESS THAN (9))"
	)
	// In each, @ stands for a table of the test's rows. Quiet DDL must cause no message.
	cases := map[string]struct {
		ddl, options  string
		copies, quiet bool
		onlyOn        harness.Version
	}{
		"truncated":    {ddl: "TRUNCATE @; INSERT INTO @ VALUES (2, 0, 'new', 0)"},
		"part_dropped": {ddl: "ALTER TABLE @ DROP PARTITION low", options: ranges},
		"part_emptied": {ddl: "ALTER TABLE @ TRUNCATE PARTITION high", options: ranges},
		"reorganized": {
			options: " PARTITION BY LIST (id) (PARTITION low VALUES IN (1, 2), PARTITION high VALUES IN (3, 4))",
			ddl:     "ALTER TABLE @ REORGANIZE PARTITION high INTO (PARTITION high VALUES IN (3))",
		},
		"dropped":       {ddl: "DROP TABLE @"},
		"recreated":     {ddl: "DROP TABLE @; CREATE TABLE @ (id INT PRIMARY KEY, x INT); INSERT INTO @ VALUES (1, 1)"},
		"replaced":      {ddl: "CREATE OR REPLACE TABLE @ (id INT PRIMARY KEY) SELECT 2 AS id", copies: true, onlyOn: harness.MariaDB},
		"ignored":       {ddl: "ALTER IGNORE TABLE @ ADD UNIQUE (v)", onlyOn: harness.MariaDB},
		"detached":      {ddl: "ALTER TABLE @ CONVERT PARTITION low TO TABLE @_2", options: ranges, onlyOn: harness.MariaDB},
		"renamed":       {ddl: "RENAME TABLE @ TO @_2"},
		"other_key":     {ddl: "DROP TABLE @; CREATE TABLE @ (code CHAR(1) PRIMARY KEY); INSERT INTO @ VALUES ('x')", copies: true},
		"rekeyed":       {ddl: "ALTER TABLE @ DROP PRIMARY KEY, ADD PRIMARY KEY (s, id)", copies: true},
		"rekeyed_twice": {ddl: "ALTER TABLE @ DROP PRIMARY KEY; ALTER TABLE @ ADD PRIMARY KEY (s)", copies: true},
		"key_renamed":   {ddl: "ALTER TABLE @ CHANGE id pk INT", copies: true},
		"defaulted":     {ddl: "ALTER TABLE @ ADD x INT DEFAULT 7", copies: true},
		"implicit":      {ddl: "ALTER TABLE @ ADD x INT NOT NULL", copies: true},
		"computed":      {ddl: "ALTER TABLE @ ADD x INT DEFAULT (id + 1)", copies: true, onlyOn: harness.MariaDB},
		"derived":       {ddl: "ALTER TABLE @ ADD x INT AS (id * 2) STORED; ALTER TABLE @ MODIFY x INT AS (id * 3) STORED", copies: true},
		"rounded":       {ddl: "ALTER TABLE @ MODIFY d DECIMAL(4,1)", copies: true},
		"not_null":      {ddl: "SET sql_mode = ''; ALTER TABLE @ MODIFY v INT NOT NULL; SET sql_mode = DEFAULT", copies: true},
		"less":          {ddl: "ALTER TABLE @ DROP s", copies: true},
		"readded":       {ddl: "ALTER TABLE @ DROP v, ADD v INT AFTER id", copies: true},
		"col_renamed":   {ddl: "ALTER TABLE @ CHANGE v w INT", copies: true},
		"exchanged": {options: ranges, copies: true, ddl: "CREATE TABLE @_2 " + columns +
			"; INSERT INTO @_2 VALUES (0, 0, 'z', 0), (2, 0, 'y', 0); ALTER TABLE @ EXCHANGE PARTITION low WITH TABLE @_2"},
		"swapped": {copies: true, ddl: "CREATE TABLE _@_gho LIKE @; ALTER TABLE _@_gho ADD x INT DEFAULT 1; " +
			"INSERT INTO _@_gho (id, v) SELECT id, v FROM @ WHERE id > 1; RENAME TABLE @ TO _@_del, _@_gho TO @; DROP TABLE _@_del"},
		"nullable": {ddl: "ALTER TABLE @ ADD x INT, ADD y INT DEFAULT NULL", quiet: true},
		"widened":  {ddl: "ALTER TABLE @ MODIFY s VARCHAR(20) AFTER id, ALTER v SET DEFAULT 3", quiet: true},
		"indexed":  {ddl: "ALTER TABLE @ ADD INDEX (v), ENGINE = InnoDB, COMMENT 'x'", quiet: true},
	}
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		kafka, database := harness.SharedKafka(t), server.NewDatabase(t)
		sql, stream := server.Connect(t, database), resyncing(harness.NewStream(t, server, database+".*"))
		stream.ToKafka(kafka)["cuts"] = harness.Keys{"every": "10ms"}
		stream.ToFile()
		stream.Source["exclude_tables"] = []string{database + "._*"}
		cases := maps.Clone(cases)
		for name, c := range cases {
			if c.onlyOn != "" && c.onlyOn != server.Version {
				delete(cases, name)
			} else {
				sql.Exec("CREATE TABLE " + name + columns + c.options + "; INSERT INTO " + name + rows)
			}
		}
		sql.Exec("CREATE TABLE keyless (v INT)")
		stream.CatchUp()
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			sql.Exec(strings.ReplaceAll(cases[name].ddl, "@", name))
		}
		sql.Exec("TRUNCATE keyless")
		stream.CatchUp()

		records := kafka.ReadTopic(t, stream.Name)
		got := mirrorOf(t, records, true)
		for name, c := range cases {
			for _, table := range []string{name, name + "_2"} {
				if want := selectRows(sql, table, "TRUE"); !slices.Equal(got.rows[table], want) {
					t.Errorf("after %s\nthe topic has %q\nand %s has %q", c.ddl, got.rows[table], table, want)
				}
			}
			if copies := got.copied[name] > 4; copies != c.copies || c.quiet && got.deleted[name] > 0 {
				t.Errorf("after %s: %d rows were copied in all and %d deleted", c.ddl, got.copied[name], got.deleted[name])
			}
		}
		if countContaining(stream.Dumped(), `"x":7`) != 4 {
			t.Error("the file sink lacks the snapshot after ADD COLUMN")
		}
		expectCutsListResyncs(t, kafka.ReadTopic(t, stream.Name+".cuts"), records, database, got)

		if status := stream.Run("snapshot", "status").Stdout; !strings.Contains(status, database+".keyless: it has no key") {
			t.Errorf("snapshot status does not report the table with no key:\n%s", status)
		}
		report := strings.Join(strings.Fields(stream.Run("check").Stdout), " ")
		for _, warning := range []string{"one of its rows: " + database + ".keyless", "gets no deletions after TRUNCATE"} {
			if !strings.Contains(report, warning) {
				t.Errorf("check does not say %q:\n%s", warning, report)
			}
		}
	})
}

// expectCutsListResyncs takes a stream whose tables had one statement each, and no change after it.
func expectCutsListResyncs(t *testing.T, cuts, records []*kgo.Record, database string, final mirror) {
	t.Helper()
	for _, record := range cuts {
		var cut struct {
			Offsets map[string]map[string]int64
			Copying []string
		}
		if err := json.Unmarshal(record.Value, &cut); err != nil {
			t.Fatal(err)
		}
		upTo := slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return r.Offset >= cut.Offsets[r.Topic]["0"] })
		at := mirrorOf(t, upTo, false)
		for table, ddl := range map[string]string{"dropped": "DROP TABLE `dropped`", "part_dropped": "DROP PARTITION", "defaulted": "DEFAULT 7"} {
			passed := slices.ContainsFunc(upTo, func(r *kgo.Record) bool { return bytes.Contains(r.Value, []byte(ddl)) })
			if passed && !slices.Contains(cut.Copying, database+"."+table) && !slices.Equal(at.rows[table], final.rows[table]) {
				t.Errorf("table %s is not right at a cut that does not list it: %s", table, record.Value)
			}
		}
		if record == cuts[len(cuts)-1] && len(cut.Copying) > 0 {
			t.Errorf("the last cut lists tables: %s", record.Value)
		}
	}
}

func TestResyncEndsWhileRowsKeepBeingDeleted(t *testing.T) {
	t.Parallel()
	server, kafka := harness.SharedMySQL(t, harness.Versions()[0]), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	sql, stream := server.Connect(t, database), resyncing(harness.NewStream(t, server, database+".*"))
	stream.ToKafka(kafka)
	stream.Config["snapshot"].(harness.Keys)["max_rows_per_second"] = 200 // so that rows are deleted during each scan
	sql.Exec("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
	for id := range 100 {
		sql.Exec("INSERT INTO t VALUES (?, 1)", id)
	}
	stream.CatchUp()
	sql.Exec("ALTER TABLE t MODIFY v DECIMAL(5,2)")

	process, id := stream.Start("--until", "caught-up"), 1000
	harness.Eventually(t, "the resync", func() bool {
		id++
		sql.Exec("INSERT INTO t VALUES (?, 2); DELETE FROM t WHERE id = ?", id, id-3)
		return !process.Running()
	})
	stream.CatchUp()
	if got, want := mirrorOf(t, kafka.ReadTopic(t, stream.Name), true).rows["t"], selectRows(sql, "t", "TRUE"); !slices.Equal(got, want) {
		t.Errorf("the topic has %q\nand the table has %q", got, want)
	}
}

// The deletions are made from the topic's keys, so each way of spelling those must lead back.
func TestResyncDeletesKeysOfEachShape(t *testing.T) {
	t.Parallel()
	server := harness.SharedMySQL(t, harness.Versions()[0])
	keyFormats := map[string]string{"canal-json": "string", "debezium flat": "string", "avro flat": "json"}
	for name, sink := range verifiedFormats(t) {
		if !slices.Contains([]string{"json", "canal-json", "debezium schemas", "avro"}, name) && !harness.Exhaustive() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newVerified(t, server, sink)
			resyncing(v.Stream)
			v.sink["rename_columns"] = harness.Keys{"id": "pk"}
			if keyFormats[name] != "" {
				v.sink["key_format"] = keyFormats[name]
			}
			v.sink["routes"] = []harness.Keys{{"tables": []string{"*.routed"}, "key": []string{"code"}}}
			v.Source["mask_columns"] = []harness.Keys{{"columns": []string{"*.hashed.code"}, "with": "hash", "secret": "0123456789abcdef"}}
			v.sql.Exec(`CREATE TABLE hashed (code VARCHAR(9), id INT, v INT NOT NULL, PRIMARY KEY (code, id));
				CREATE TABLE routed (code VARCHAR(9), id INT PRIMARY KEY, v INT NOT NULL);
				CREATE TABLE wider LIKE routed; CREATE TABLE rekeyed LIKE hashed;
				INSERT INTO hashed VALUES ('a', 1, 0), ('b', 2, 0), ('c|"', 3, 0); INSERT INTO routed SELECT * FROM hashed;
				INSERT INTO wider SELECT * FROM hashed; INSERT INTO rekeyed SELECT * FROM hashed`)
			v.CatchUp()
			v.sql.Exec(`TRUNCATE hashed; TRUNCATE routed; INSERT INTO hashed VALUES ('b', 2, 1); INSERT INTO routed VALUES ('a', 9, 1);
				ALTER TABLE wider MODIFY id BIGINT; ALTER TABLE rekeyed DROP PRIMARY KEY, ADD PRIMARY KEY (id)`)
			v.CatchUp()
			v.Start()
			v.expect(v.verify(0), map[string]string{"hashed": "equal", "routed": "equal", "wider": "equal", "rekeyed": "equal"})
			if status := v.Run("snapshot", "status").Stdout; strings.Contains(status, "failed") {
				t.Errorf("snapshot status:\n%s", status)
			}
		})
	}
}
