package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func inDB(table string) change.TableName { return change.TableName{Database: "db", Name: table} }

// apply returns the effect of the last statement.
func apply(tracker *Tracker, statements ...string) (effect Effect) {
	for _, sql := range statements {
		effect = tracker.Apply(statement(tracker.server, sql))
	}
	return effect
}

func tracking(server Server, statements ...string) *Tracker {
	tracker := NewTracker(server, nil)
	tracker.DefineDatabase("db", "utf8mb4")
	apply(tracker, statements...)
	return tracker
}

func known(t *testing.T, tracker *Tracker, name change.TableName) *Table {
	t.Helper()
	table, err := tracker.Table(name)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func wantUnknown(t *testing.T, tracker *Tracker, name, why string) {
	t.Helper()
	if _, err := tracker.Table(inDB(name)); err == nil || !strings.Contains(err.Error(), why) {
		t.Errorf("%s: error %v, want %q", name, err, why)
	}
}

func TestEffects(t *testing.T) {
	for sql, want := range map[string]string{
		"CREATE TABLE c (x INT)":                          "CREATE TABLE db.c >db.c",
		"CREATE TABLE IF NOT EXISTS a (x INT)":            "CREATE TABLE db.a",
		"CREATE OR REPLACE TABLE a (x INT)":               "CREATE TABLE db.a db.a>db.a",
		"ALTER TABLE a RENAME x.c":                        "RENAME TABLE x.c db.a>x.c",
		"ALTER TABLE a ADD KEY (x)":                       "CREATE INDEX db.a db.a>db.a",
		"RENAME TABLE a TO c, b TO a":                     "RENAME TABLE db.c db.a>db.c db.b>db.a",
		"RENAME TABLE a_view TO another":                  "RENAME TABLE db.another",
		"DROP TABLE IF EXISTS nothing, b, s":              "DROP TABLE db.nothing db.b>",
		"ALTER TABLE a EXCHANGE PARTITION p WITH TABLE b": "ALTER TABLE db.a db.a>db.a db.b>db.b",
		"TRUNCATE a":       "TRUNCATE TABLE db.a db.a>db.a",
		"DROP DATABASE db": "DROP DATABASE db db.a> db.b>",
	} {
		effect := apply(tracking(mariaDB, "CREATE TABLE a (x INT)", "CREATE TABLE b (y INT)", "CREATE SEQUENCE s"), sql)
		got := fmt.Sprintf("%s %s", effect.Kind, effect.Target)
		for _, c := range effect.Changes {
			got += fmt.Sprintf(" %s>%s", c.OldName, c.NewName)
			if (c.Old == nil) != (c.OldName.Name == "") || (c.New == nil) != (c.NewName.Name == "") {
				t.Errorf("%s: %+v", sql, c)
			}
		}
		if got != want {
			t.Errorf("%s: %s, want %s", sql, got, want)
		}
	}
	if effect := apply(tracking(mysql84), "RENAME TABLE a TO b, 'c'"); effect.Err == nil {
		t.Error("no error for names that cannot be read")
	}
}

func TestPointersLastUntilAChange(t *testing.T) {
	tracker := tracking(mysql84, "CREATE TABLE a (x INT)")
	table, definitions := known(t, tracker, inDB("a")), tracker.Definitions()
	apply(tracker, "TRUNCATE a", "ALTER TABLE a COMMENT 'x'", "DROP TABLE IF EXISTS b")
	if known(t, tracker, inDB("a")) != table || tracker.Definitions() != definitions {
		t.Error("idle statements made new definitions")
	}
	apply(tracker, "ALTER TABLE a CHANGE x y INT PRIMARY KEY")
	if table.Columns[0].Name != "x" || !table.Columns[0].Nullable || tracker.Definitions() == definitions {
		t.Errorf("the old table is now %+v", table)
	}
}

func TestUnknownTablesStayUnknown(t *testing.T) {
	tracker := tracking(mysql84, "CREATE TABLE a (x INT FROBBED)", "CREATE TABLE b LIKE a", "RENAME TABLE a TO c",
		"ALTER TABLE c ADD y INT", "CREATE TABLE IF NOT EXISTS c (x INT)", "CREATE TABLE d (x INT)", "ALTER TABLE d DROP y")
	tracker = NewTracker(mysql84, tracker.Definitions())
	wantUnknown(t, tracker, "b", "FROBBED")
	wantUnknown(t, tracker, "c", "FROBBED")
	wantUnknown(t, tracker, "d", `no column "y"`)
	if _, err := tracker.Table(inDB("a")); !errors.Is(err, ErrNoTable) {
		t.Error(err)
	}
}

// No available server accepts these, so they are from the vendors' manuals.
func TestVendorsClauses(t *testing.T) {
	tracker := tracking(mysql84,
		"CREATE TABLE t (id INT NOT NULL, a BLOB /*!50633 COLUMN_FORMAT COMPRESSED WITH COMPRESSION_DICTIONARY `words` */, b INT CLUSTERING KEY,"+
			" CLUSTERING KEY c (b), UNIQUE CLUSTERING KEY u (id), COLUMNAR INDEX (id, b))",
		"CREATE CLUSTERING INDEX d ON t (b)", "CREATE COLUMNAR INDEX e ON t (b)", "ALTER TABLE t ADD CLUSTERING INDEX f (b), ADD columnar INT")
	want := []string{
		`"id" "int" not-null`, `"a" "blob"`, `"b" "int"`, `"columnar" "int"`,
		`key ["id"] primary=false indexes ["b" "c" "d" "e" "f" "id" "u"]`, loggedLine(4),
	}
	if fault := differences(describe(known(t, tracker, inDB("t"))), want); fault != "" {
		t.Error(fault)
	}
	if kind := statement(mysql84, "CREATE COMPRESSION_DICTIONARY words ('a')").Kind; kind != Ignored {
		t.Errorf("kind %d", kind)
	}
}

func TestStoredBinaryDefault(t *testing.T) {
	const golden = `{"version":1,"table":{"columns":[{"name":"a","type":"varbinary","declared":"varbinary(2)","length":2,"nullable":true,` +
		`"default":"\ufffd\ufffd"}],"row_end":-1},"layout":{"charset":"utf8mb4","complete":true},"binary_defaults":{"0":"yv4="}}`
	if text := tracking(mysql84, "CREATE TABLE t (a VARBINARY(2) DEFAULT 0xCAFE)").Definitions().Get("`db`.`t`"); text != golden {
		t.Errorf("the format has changed:\n%s", text)
	}
	if got := *decode(golden).table.Columns[0].Default; got != "\xCA\xFE" {
		t.Errorf("read %q", got)
	}
}

func TestStoredRivals(t *testing.T) {
	const a, b = `{"version":1,"table":{"columns":[{"name":"a","type":"date","declared":"date","nullable":true}],"row_end":-1},` +
		`"layout":{"charset":"utf8mb4","complete":true}`,
		`{"version":1,"table":{"columns":[{"name":"b","type":"date","declared":"date","nullable":true}],"row_end":-1},` +
			`"layout":{"charset":"utf8mb4","complete":true}`
	golden := map[string]string{
		"`db`.`t`": b + `,"rivals":[` + a + `}]}`,
		"``":       `{"version":1,"moves":[{"from":{"db":"db","table":"u"},"to":{"db":"db","table":"t"}}]}`,
	}
	stored := tracking(mariaDB, "CREATE TABLE t (a DATE)", "CREATE TABLE u (b DATE)", "RENAME TABLE t TO old, u TO t").Definitions()
	for key, want := range golden {
		if text := stored.Get(key); text != want || encode(decode(want)) != want {
			t.Errorf("the format has changed:\n%s", text)
		}
	}
}

func TestRivals(t *testing.T) {
	const swap = "RENAME TABLE t TO v, u TO t, v TO u"
	for _, c := range []struct{ sql, want string }{
		{swap, "b|a"},
		{swap + ";" + swap, "a|b"},
		{swap + ";ALTER TABLE t ADD c INT", "b c|a c"},
		{swap + ";ALTER TABLE t CHANGE b c INT", "c"},
		{swap + ";CREATE OR REPLACE TABLE t LIKE u", "a|b"},
		{"RENAME TABLE t TO v;RENAME TABLE v TO w;RENAME TABLE u TO t", "b|a"},
		{"RENAME TABLE t TO v;DROP TABLE v;RENAME TABLE u TO t", "b"},
		{"RENAME TABLE t TO v, v TO t", "a"},
	} {
		tracker := tracking(mariaDB, "CREATE TABLE t (a INT)", "CREATE TABLE u (b INT)")
		for sql := range strings.SplitSeq(c.sql, ";") {
			apply(tracker, sql)
			tracker = NewTracker(mariaDB, tracker.Definitions())
		}
		var got []string
		for _, table := range tracker.get(inDB("t")).candidates() {
			got = append(got, strings.Join(table.columnNames(), " "))
		}
		if strings.Join(got, "|") != c.want {
			t.Errorf("%s: %q, want %s", c.sql, got, c.want)
		}
	}
}

func TestUpcoming(t *testing.T) {
	for sql, touches := range map[string]bool{
		"ALTER TABLE T ADD a INT": true, "RENAME TABLE other TO t": true, "DROP DATABASE db": true, "CREATE GADGET g": true, "DROP TABLE 'x'": true,
		"CREATE TABLE IF NOT EXISTS t (a INT)": false, "TRUNCATE t": false, "CREATE TABLE other LIKE t": false, "ALTER DATABASE db CHARSET gbk": false,
	} {
		server := Server{Version: 80402, LowerCaseNames: 1}
		upcoming, at := NewUpcoming(server), change.Position{File: "binlog.000002", Offset: 500}
		upcoming.Note(statement(server, sql), at)
		upcoming.Pass(change.Position{File: "binlog.000001", Offset: 900})
		_, before := upcoming.Touches(inDB("t"))
		upcoming.Pass(at)
		if _, after := upcoming.Touches(inDB("t")); before != touches || after {
			t.Errorf("%s: %t before it and %t after", sql, before, after)
		}
	}
}

func TestUnknownDatabaseCharset(t *testing.T) {
	tracker := tracking(mysql84)
	tracker.ForgetDatabase("db")
	apply(tracker, "CREATE DATABASE IF NOT EXISTS db CHARSET latin1", "CREATE TABLE heir (a TEXT)", "CREATE TABLE own (a TEXT CHARSET gbk, b BLOB)")
	wantUnknown(t, tracker, "heir", "character set")
	known(t, tracker, inDB("own"))
	apply(tracker, "ALTER TABLE own ADD c TEXT")
	wantUnknown(t, tracker, "own", "character set")
}

func TestLowerCaseNames(t *testing.T) {
	tracker := tracking(Server{Version: 80402, LowerCaseNames: 1}, "CREATE TABLE DB.Stock (a TEXT)", "RENAME TABLE STOCK TO `Wa``res`")
	known(t, tracker, inDB("WA`RES"))
	if names := slices.Collect(tracker.Names()); !slices.Equal(names, []change.TableName{inDB("wa`res")}) {
		t.Error(names)
	}
}

func TestNamesThatMayBeTheSame(t *testing.T) {
	for sql, mayChange := range map[string]bool{
		"ALTER TABLE Stock CHANGE a b INT":         true,
		"ALTER TABLE DB.stock CHANGE a b INT":      true,
		"RENAME TABLE STOCK TO old, new TO STOCK":  true,
		"CREATE OR REPLACE TABLE Stock (b INT)":    true,
		"DROP DATABASE IF EXISTS Db":               true,
		"CREATE TABLE IF NOT EXISTS Stock (b INT)": false,
		"TRUNCATE Stock":                           false,
		"ALTER TABLE stock CHANGE a b INT":         false,
		"ALTER DATABASE Db CHARSET gbk":            false,
	} {
		t.Run(sql, func(t *testing.T) {
			server := mariaDB
			known(t, tracking(server, "CREATE TABLE stock (a INT)", sql), inDB("stock"))
			server.LowerCaseNames = -1
			if tracker := tracking(server, "CREATE TABLE stock (a INT)", sql); mayChange {
				wantUnknown(t, tracker, "stock", "lower_case_table_names")
			} else {
				known(t, tracker, inDB("stock"))
			}
		})
	}
	tracker := tracking(Server{Version: 80402, LowerCaseNames: -1}, "CREATE TABLE Stock (a INT)", "ALTER DATABASE Db CHARSET gbk", "CREATE TABLE heir (a TEXT)")
	wantUnknown(t, tracker, "stock", "lower_case_table_names")
	wantUnknown(t, tracker, "heir", "character set")

	files := Server{Version: 80402, LowerCaseNames: -1}
	tracker = tracking(files, "CREATE TABLE stock (a INT)", "CREATE TABLE Stock (a INT)", "ALTER TABLE Stock CHANGE a b INT")
	if lower, capital := known(t, tracker, inDB("stock")), known(t, tracker, inDB("Stock")); lower.Columns[0].Name != "a" || capital.Columns[0].Name != "b" {
		t.Errorf("stock has %s and Stock has %s", lower.Columns[0].Name, capital.Columns[0].Name)
	}
	tracker = tracking(files, "CREATE TABLE stock (a INT)", "CREATE TABLE IF NOT EXISTS Stock (a INT)", "ALTER TABLE Stock CHANGE a b INT")
	wantUnknown(t, tracker, "stock", "lower_case_table_names")
}

func TestSizesAndKinds(t *testing.T) {
	table := known(t, tracking(mysql84, "CREATE TABLE t (a DECIMAL(7,2) UNSIGNED, b TIME(3), c BIT(9), d CHAR(3) BYTE, e VARCHAR(5), f POINT, g INT(5), h FLOAT(30), i SET('🍎 ', 0x41))"), inDB("t"))
	var got []string
	for _, c := range table.Columns {
		got = append(got, fmt.Sprint(c.Type, c.Length, c.Scale, c.Unsigned, c.Labels))
	}
	want := []string{
		"decimal 7 2 true []", "time 0 3 false []", "bit 9 0 false []", "binary 3 0 false []", "varchar 5 0 false []",
		"geometry 0 0 false []", "int 0 0 false []", "double 0 0 false []", "set 0 0 false [🍎 A]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestFit(t *testing.T) {
	table := known(t, tracking(mariaDB, "CREATE TABLE t (a INT UNIQUE, b TEXT UNIQUE) WITH SYSTEM VERSIONING"), inDB("t"))
	if !slices.Equal(table.Internal, []bool{false, false, true, true, true}) || table.RowEnd != 3 {
		t.Fatalf("%+v", table)
	}
	for n, want := range map[int]bool{3: false, 4: true, 5: true, 6: true, 7: false} {
		if fitted, ok := table.Fit(n); ok != want || ok && (len(fitted.Columns) != n || !fitted.consistent()) {
			t.Errorf("Fit(%d) = %+v, %v", n, fitted, ok)
		}
	}
}

// The text is the servers' for the table "counted" of types.sql.
func TestDescribedCounterMayBeNull(t *testing.T) {
	tracker := tracking(mysql84)
	if err := tracker.Define(inDB("t"), "CREATE TABLE `t` (`a` int AUTO_INCREMENT, UNIQUE KEY `a` (`a`)) DEFAULT CHARSET=latin1"); err != nil {
		t.Fatal(err)
	}
	if table := known(t, tracker, inDB("t")); !table.Columns[0].Nullable || len(table.Key) > 0 {
		t.Errorf("got %+v, want a nullable column and no key", table)
	}
}

func TestDoubtfulLabels(t *testing.T) {
	tracker := tracking(mysql84, "CREATE TABLE sure (e ENUM('?'))")
	if err := tracker.Define(inDB("t"), "CREATE TABLE `t` (`l` enum('?') CHARACTER SET latin1, `e` enum('a','?')) CHARSET=utf8mb4"); err != nil {
		t.Fatal(err)
	}
	apply(tracker, "ALTER TABLE t ADD x INT FIRST")
	table := known(t, tracker, inDB("t"))
	if !slices.Equal(table.Doubtful, []Label{{2, 1}}) || known(t, tracker, inDB("sure")).Doubtful != nil {
		t.Fatal(table.Doubtful)
	}
	corrected := table.WithLabel(table.Doubtful[0], "🍎")
	if len(corrected.Doubtful) != 0 || corrected.Columns[2].Labels[1] != "🍎" || table.Columns[2].Labels[1] != "?" {
		t.Errorf("%+v from %+v", corrected, table)
	}
}

func TestAlterOfATableFromRowMetadata(t *testing.T) {
	tracker := tracking(mysql84)
	tracker.Set(inDB("t"), &Table{Columns: []change.Column{{Name: "id", Type: change.Int}}, Key: []int{0}, KeyIsPrimary: true, RowEnd: -1})
	apply(tracker, "ALTER TABLE t ADD x INT FIRST, DROP KEY unheard_of")
	if table := known(t, tracker, inDB("t")); !slices.Equal(table.Key, []int{1}) || !table.KeyIsPrimary {
		t.Errorf("%+v", table)
	}
}

func TestStoredFormat(t *testing.T) {
	const path = "testdata/definitions.v1.json"
	tracker := tracking(mariaDB, "CREATE TABLE broken (a FROB)", `CREATE TABLE t (id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY, e ENUM('a') DEFAULT 'a',
		u TEXT UNIQUE, s DATE, f DATE, PERIOD FOR p (s, f), CONSTRAINT fk FOREIGN KEY (s) REFERENCES o (d), KEY (u(3))) ENGINE=InnoDB WITH SYSTEM VERSIONING`)
	text, err := json.MarshalIndent(tracker.Definitions(), "", " ")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(path); err != nil && *update { // a released format is never rewritten
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	golden := strings.Join(readLines(t, path), "\n")
	if string(text) != golden {
		t.Errorf("the format has changed:\n%s", text)
	}
	var stored change.Definitions
	if err := json.Unmarshal([]byte(golden), &stored); err != nil {
		t.Fatal(err)
	}
	if got, want := known(t, NewTracker(mariaDB, &stored), inDB("t")), known(t, tracker, inDB("t")); !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, want %+v", got, want)
	}
	for text, why := range map[string]string{
		`{"version":2,"table":7}`:           "run the newer Millrace",
		`{"version":1,"table":{"key":[3]}}`: "damaged",
		`{"vers`:                            "damaged",
	} {
		wantUnknown(t, NewTracker(mariaDB, stored.With(map[string]string{"`db`.`t`": text})), "t", why)
	}
}

func FuzzApply(f *testing.F) {
	for _, script := range []string{"alter", "types", "mariadb"} {
		for _, line := range readLines(f, "testdata/scripts/"+script+".sql") {
			f.Add(line, uint64(0), uint16(0), script == "mariadb")
		}
	}
	stored := tracking(mariaDB, "CREATE TABLE box (id INT PRIMARY KEY, w TEXT UNIQUE, h ENUM('é'), s DATE, d DATE, PERIOD FOR p (s, d))").Definitions()
	f.Fuzz(func(t *testing.T, sql string, mode uint64, collation uint16, maria bool) {
		server := map[bool]Server{true: mariaDB, false: mysql84}[maria]
		tracker := NewTracker(server, stored)
		effect := tracker.Apply(Parse(server, Query{SQL: []byte(sql), Database: "db", SQLMode: mode, ClientCollation: collation, SessionBound: len(sql)%2 == 0}))
		for _, c := range effect.Changes {
			if c.New != nil && decode(encode(&entry{table: c.New})).table == nil {
				t.Errorf("cannot store %+v", c.New)
			}
		}
		_ = tracker.LoadDump(strings.NewReader(sql)) // any error will do, but no panic or hang
	})
}

func BenchmarkTenThousandTables(b *testing.B) {
	const create = "CREATE TABLE `t` (\n  `id` bigint unsigned NOT NULL AUTO_INCREMENT,\n  `name` varchar(80) NOT NULL DEFAULT '',\n" +
		"  `state` enum('new','paid') DEFAULT NULL,\n  `total` decimal(12,2) NOT NULL,\n  `note` text,\n  `at` datetime(6) DEFAULT NULL,\n" +
		"  PRIMARY KEY (`id`),\n  KEY `name` (`name`)\n) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4"
	define := func() *change.Definitions {
		tracker := NewTracker(mysql84, nil)
		for i := range 10_000 {
			if err := tracker.Define(inDB(fmt.Sprint("t", i)), create); err != nil {
				b.Fatal(err)
			}
		}
		return tracker.Definitions()
	}
	stored := define()
	b.Run("define all", func(b *testing.B) {
		for b.Loop() {
			define()
		}
	})
	b.Run("resume", func(b *testing.B) {
		for b.Loop() {
			if _, err := NewTracker(mysql84, stored).Table(inDB("t7")); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("alter one", func(b *testing.B) {
		for b.Loop() {
			tracker := NewTracker(mysql84, stored)
			apply(tracker, "ALTER TABLE t7 ADD x INT")
			tracker.Definitions()
		}
	})
}
