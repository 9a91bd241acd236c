package integration_test

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const renamedColumns = "(id INT PRIMARY KEY, card VARCHAR(20), note VARCHAR(20))"

// expectProtected fails unless the messages have each of the public texts and no private one.
func expectProtected(t *testing.T, messages [][]byte, public ...string) {
	t.Helper()
	all := bytes.Join(messages, []byte("\n"))
	if bytes.Contains(all, []byte("private")) {
		t.Errorf("a protected value was sent:\n%s", all)
	}
	for _, text := range public {
		if !bytes.Contains(all, []byte(text)) {
			t.Errorf("%s was not sent:\n%s", text, all)
		}
	}
}

func TestColumnRulesFollowRenames(t *testing.T) {
	// Each starts from a table @, and ends with the table to write to. AWAY is not captured.
	histories := [][2]string{
		{"ALTER TABLE @ CHANGE card pan VARCHAR(30); ALTER TABLE @ CHANGE PAN number VARCHAR(30)", "@"},
		{"RENAME TABLE @ TO @_2", "@_2"},
		{"ALTER TABLE @ CHANGE card pan VARCHAR(20), RENAME TO @_2", "@_2"},
		{"RENAME TABLE @ TO AWAY.@; ALTER TABLE AWAY.@ CHANGE card pan TEXT; RENAME TABLE AWAY.@ TO @_2", "@_2"},
		{"CREATE TABLE @_2 " + renamedColumns + "; RENAME TABLE @ TO @_3, @_2 TO @, @_3 TO @_2", "@_2"},
		{"CREATE TABLE _@_gho LIKE @; ALTER TABLE _@_gho CHANGE card pan TEXT; INSERT INTO _@_gho VALUES (0, 'private', ''); " +
			"RENAME TABLE @ TO _@_del, _@_gho TO @; DROP TABLE _@_del", "@"},
		{"CREATE TABLE _@_new " + renamedColumns + "; ALTER TABLE _@_new CHANGE card pan TEXT; " +
			"INSERT INTO _@_new VALUES (0, 'private', ''); RENAME TABLE @ TO _@_old, _@_new TO @", "@"},
	}
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		kafka, database, away := harness.SharedKafka(t), server.NewDatabase(t), server.NewDatabase(t)
		sql := server.Connect(t, database)
		var cards, notes []string
		for i := range histories {
			sql.Exec(fmt.Sprintf("CREATE TABLE t%d %s", i, renamedColumns))
			cards, notes = append(cards, fmt.Sprintf("%s.t%d.card", database, i)), append(notes, fmt.Sprintf("%s.t%d.note", database, i))
		}
		var streams []*harness.Stream
		for key, rule := range map[string]any{"mask_columns": []harness.Keys{{"columns": cards}}, "exclude_columns": cards, "include_columns": notes} {
			stream := harness.NewStream(t, server, database+".*")
			stream.Source[key] = rule
			stream.ToKafka(kafka)
			stream.CatchUp()
			streams = append(streams, stream)
		}
		named := func(i int, text string) string {
			return strings.NewReplacer("AWAY", away, "@", fmt.Sprint("t", i)).Replace(text)
		}
		write := func(id int) (public []string) {
			for i, history := range histories {
				public = append(public, fmt.Sprintf("public-%d-%d", i, id))
				sql.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, 'private', '%s')", named(i, history[1]), id, public[i]))
			}
			return public
		}
		for i, history := range histories {
			sql.Exec(named(i, history[0]))
		}
		public := write(1)
		for _, stream := range streams {
			stream.CatchUp()
		}
		public = append(public, write(2)...)
		for _, stream := range streams {
			if err := os.RemoveAll(stream.StateDir); err != nil {
				t.Fatal(err)
			}
			mustRun(t, stream, "position", "set", "snapshot", "--reread", database+".*", "--yes")
			stream.CatchUp()
			expectProtected(t, stream.Produced(kafka), public...)
		}
	})
}

// maskedCards returns a stream that has started with a mask on the column card of any table t.
func maskedCards(t *testing.T, server *harness.MySQL) (*harness.Stream, *harness.Conn, string) {
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	sql.Exec("CREATE TABLE t " + renamedColumns)
	stream := harness.NewStream(t, server, database+".t")
	stream.Source["mask_columns"] = []harness.Keys{{"columns": database + ".t.card"}}
	stream.ToFile()
	stream.CatchUp()
	return stream, sql, database
}

func TestColumnRulesFollowRenamesThatAMoveSkips(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, sql, _ := maskedCards(t, server)
		sql.Exec("ALTER TABLE t CHANGE card note VARCHAR(20), CHANGE note card VARCHAR(20), ADD city TEXT")
		mustRun(t, stream, "position", "set", "latest", "--yes")
		sql.Exec("INSERT INTO t (id, note, city) VALUES (1, 'private', 'Oslo')")
		stream.CatchUp()
		expectProtected(t, stream.Dumped(), "Oslo")

		delete(stream.Source, "mask_columns")
		sql.Exec("INSERT INTO t (id, note) VALUES (2, 'released')")
		stream.CatchUp()
		expectProtected(t, stream.Dumped(), "released")
	})
}

func TestACopyInheritsRulesOnlyWithTheOriginalsName(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, sql, database := maskedCards(t, server)
		stream.Source["tables"] = database + ".*"
		expectLogged := func(text, column string, times int) {
			t.Helper()
			result := stream.Run("run", "--until", "caught-up")
			line := regexp.MustCompile(text + `.* column=` + database + `\.` + column + " ")
			if result.Code != 0 || len(line.FindAllString(result.Stderr, -1)) != times {
				t.Errorf("exit code %d; want %q %d times in:\n%s", result.Code, line, times, result.Stderr)
			}
		}
		sql.Exec("CREATE TABLE u LIKE t; ALTER TABLE u CHANGE card pan TEXT; INSERT INTO u VALUES (1, 'of the copy', '')")
		expectLogged("its own column is sent unmasked", "u.card", 1)
		expectProtected(t, stream.Dumped(), "of the copy")

		sql.Exec("RENAME TABLE t TO old, u TO t; INSERT INTO t VALUES (2, 'private', 'Oslo'); INSERT INTO old VALUES (3, 'private', 'Bergen')")
		expectLogged("inherits", "t.pan", 1)
		expectLogged("inherits", "t.pan", 0)

		mustRun(t, stream, "position", "set", "--forget-names", database+".old", "--yes")
		sql.Exec("INSERT INTO t VALUES (4, 'private', ''); INSERT INTO old VALUES (5, 'released', '')")
		stream.CatchUp()
		expectProtected(t, stream.Dumped(), "Oslo", "Bergen", "released")
	})
}

func TestARenameThatCannotBeProvedStopsTheStream(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, sql, database := maskedCards(t, server)
		sql.Exec(`CREATE TABLE other (id INT PRIMARY KEY, pan TEXT, city TEXT); RENAME TABLE t TO retired, other TO t;
			INSERT INTO t VALUES (1, 'private', 'Oslo')`)
		expectStop := func(column string) {
			t.Helper()
			for _, command := range [][]string{{"run", "--until", "caught-up"}, {"check"}} {
				result := stream.Run(command...)
				if result.Code == 0 || !strings.Contains(result.Stderr+result.Stdout, column+" may hold") {
					t.Fatalf("%s: exit code %d: %s%s", command, result.Code, result.Stdout, result.Stderr)
				}
			}
		}
		expectStop("t.pan")
		stream.Source["exclude_columns"] = database + ".t.pan"
		expectStop("t.city")
		mustRun(t, stream, "position", "set", "--reread", database+".t", "--yes")
		stream.CatchUp()
		expectProtected(t, stream.Dumped(), "Oslo")
	})
}

func TestARuleForANewNameIsRefusedUntilTheRenameIsRead(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, sql, database := maskedCards(t, server)
		sql.Exec("INSERT INTO t VALUES (1, 'private', 'Oslo'); ALTER TABLE t CHANGE card pan TEXT; INSERT INTO t VALUES (2, 'private', 'Bergen')")
		stream.Source["mask_columns"] = []harness.Keys{{"columns": database + ".t.pan"}}
		if result := stream.Run("run", "--until", "caught-up"); result.Code != 2 || !strings.Contains(result.Stderr, "t.card") {
			t.Fatalf("exit code %d: %s", result.Code, result.Stderr)
		}
		stream.Source["mask_columns"] = []harness.Keys{{"columns": []string{database + ".t.pan", database + ".t.card"}}}
		stream.CatchUp()
		stream.CatchUp()
		expectProtected(t, stream.Dumped(), "Oslo", "Bergen")
	})
}
