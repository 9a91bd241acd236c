package schema

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

var (
	randomTables = flag.Int("random", 0, "create and alter this many random tables on real servers")
	seed         = flag.Uint64("seed", 1, "of the first random table")
)

// generator writes DDL over few names, so that clauses collide. The server refuses much of it.
type generator struct {
	*rand.Rand
	mariaDB bool
}

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) maybe(oneIn int, choices ...string) string {
	if g.IntN(oneIn) > 0 {
		return ""
	}
	return " " + g.pick(choices...)
}

func (g generator) onMariaDB(text string) string {
	if !g.mariaDB {
		return ""
	}
	return g.maybe(3, text)
}

func (g generator) name() string    { return g.pick("a", "b", "c", "d", "A", "e") }
func (g generator) newName() string { return g.pick("a", "b", "e", "f", "g", "h", "i") }
func (g generator) index() string   { return g.pick("a", "b", "c", "a_2", "k") }
func (g generator) charset() string { return g.pick("latin1", "utf8", "utf8mb4", "gbk", "binary") }

func (g generator) definition() string {
	var text string
	var defaults []string
	switch g.IntN(8) {
	case 0, 1, 2:
		text = g.pick("INT", "TINYINT(1)", "BIGINT UNSIGNED", "DECIMAL(7,2)", "DOUBLE", "BIT(9)", "SMALLINT(3)", "YEAR")
		defaults = []string{"1", "TRUE", "007", "0x10", "b'11'"}
	case 3:
		text = g.pick("DATETIME(3)", "DATETIME", "DATE")
		defaults = []string{"'20-1-2'", "991231", "'1999/12/31'", "'20200102'", "10102"}
	case 4:
		text, defaults = g.pick("TIMESTAMP", "BLOB", "VARBINARY(20)", "JSON"), []string{"NULL"}
	case 5:
		text, defaults = g.pick("TINYTEXT", "TEXT", "TEXT(100)")+g.maybe(4, "CHARSET "+g.charset()), []string{"NULL"}
	default:
		text = g.pick("CHAR(4)", "VARCHAR(20)", "VARCHAR(900)", "ENUM('x','y')") + g.maybe(4, "CHARSET "+g.charset())
		defaults = []string{"'x'", "'Y'", "0x78", "1.50", "_latin1'x'", "'x' 'y'", "''"}
	}
	text += g.maybe(3, "DEFAULT "+g.pick(defaults...))
	return text + g.maybe(2, "NOT NULL", "NOT NULL", "NOT NULL", "NULL") + g.maybe(8, "UNIQUE")
}

func (g generator) key() string {
	parts := g.name() + g.maybe(5, "(4)") + g.maybe(3, ", "+g.name())
	if g.IntN(6) == 0 {
		return "PRIMARY KEY (" + parts + ")"
	}
	return g.pick("UNIQUE", "UNIQUE", "KEY") + g.maybe(4, g.index()) + " (" + parts + ")" + g.maybe(10, "USING HASH")
}

func (g generator) create() string {
	var elements []string
	for _, name := range []string{"a", "b", "c", "d"} {
		elements = append(elements, name+" "+g.definition())
	}
	for range g.IntN(3) {
		elements = append(elements, g.key())
	}
	return "CREATE TABLE t (" + strings.Join(elements, ", ") + ")" + g.maybe(2, "CHARSET "+g.charset()) + g.maybe(6, "ENGINE=MyISAM")
}

func (g generator) clause(subject string) string {
	place, exists, absent := g.maybe(3, "FIRST", "AFTER "+g.name()), g.onMariaDB("IF EXISTS"), g.onMariaDB("IF NOT EXISTS")
	return g.pick(
		fmt.Sprintf("ADD%s %s %s%s", absent, g.newName(), g.definition(), place),
		fmt.Sprintf("MODIFY%s %s %s%s", exists, subject, g.definition(), place),
		fmt.Sprintf("MODIFY %s %s%s", subject, g.definition(), place),
		fmt.Sprintf("CHANGE%s %s %s %s%s", exists, subject, g.newName(), g.definition(), place),
		fmt.Sprintf("RENAME COLUMN%s %s TO %s", exists, subject, g.newName()),
		fmt.Sprintf("DROP%s %s", exists, subject),
		"ADD "+g.key(),
		g.pick("DROP PRIMARY KEY", "DROP KEY"+exists+" "+g.index(), "RENAME KEY "+g.index()+" TO "+g.index(), "ADD UNIQUE"+absent+" ("+g.name()+")"),
		g.pick("CONVERT TO CHARACTER SET "+g.charset(), "CHARSET "+g.charset(), "ALTER "+g.name()+" SET DEFAULT 2", "ENGINE=InnoDB"),
	)
}

// alter never redefines a column twice, which only MariaDB allows and the Tracker does not follow.
func (g generator) alter() string {
	subjects := []string{g.pick("a", "A"), "b", "c", "d", "e"}
	g.Shuffle(len(subjects), func(i, j int) { subjects[i], subjects[j] = subjects[j], subjects[i] })
	return "ALTER TABLE t " + g.clause(subjects[0]) + g.maybe(2, ", "+g.clause(subjects[1])) + g.maybe(4, ", "+g.clause(subjects[2]))
}

func TestRandomDDLOnServers(t *testing.T) {
	if *randomTables == 0 {
		t.Skip("needs -random N")
	}
	harness.EachMySQL(t, func(t *testing.T, source *harness.MySQL) {
		t.Parallel()
		r, accepted := newRecorder(t, source), 0
		for n := range uint64(*randomTables) {
			g := generator{rand.New(rand.NewPCG(*seed+n, 0)), r.server.MariaDB}
			var history []string
			next := g.create
			for range 30 {
				statement := next()
				if !r.run(statement) {
					continue
				}
				next, history, accepted = g.alter, append(history, statement), accepted+1
				if r.faults[change.TableName{Database: "db", Name: "t"}] != "" {
					t.Errorf("-seed %d:\n%s", *seed+n, strings.Join(history, ";\n"))
					break
				}
			}
			r.run("DROP TABLE t")
		}
		t.Logf("the server accepted %d statements", accepted)
		if accepted == 0 {
			t.Fail()
		}
	})
}
