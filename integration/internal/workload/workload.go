// Package workload generates random tables, schema changes and rows.
//
// The same seed gives the same SQL on the same server version. The generator keeps only a rough
// model of its tables and relies on a lenient sql_mode; SELECT determines what the SQL really did.
package workload

import (
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// Setup is the SQL that the session must run first.
const Setup = "SET sql_mode = 'ALLOW_INVALID_DATES'"

// A Step is one DDL statement, or DML that leaves no transaction open.
type Step struct {
	SQL string
	// Partial is true if row images may lack columns.
	Partial bool

	accept func()
}

// Accepted tells the generator that the server ran the step. The server rejects a few steps, which
// leave the model unchanged.
func (s Step) Accepted() {
	if s.accept != nil {
		s.accept()
	}
}

// A Generator makes the steps of one session in one database.
type Generator struct {
	*rand.Rand
	version  harness.Version
	charsets []*charset
	tables   []*table
	serial   int // makes names and ids unique
}

// New returns a generator for a server, which it asks for its character sets.
func New(seed uint64, version harness.Version, conn *harness.Conn) *Generator {
	return &Generator{Rand: rand.New(rand.NewPCG(seed, 0)), version: version, charsets: readCharsets(conn)}
}

// Next returns the next step.
func (g *Generator) Next() Step {
	const fewest, most = 3, 6
	if len(g.tables) < fewest {
		return g.createTable()
	}
	t := pick(g, g.tables...)
	switch n := g.IntN(100); {
	case n < 6 && len(g.tables) < most:
		return g.createTable()
	case n < 9:
		return g.dropTable(t)
	case n < 14:
		return g.tableStatement(t)
	case n < 30:
		return g.alterTable(t)
	case n < 34:
		return Step{SQL: g.sessionStatement()}
	case n < 46:
		return Step{SQL: g.transaction()}
	case n < 52 && !t.has(func(c column) bool { return c.generated }):
		// A partial image may omit a generated column that changed.
		// With PARTIAL_JSON too the binlog would lack the document, which rightly stops the stream.
		image := pick(g, "MINIMAL", "NOBLOB") + " /*!80003 , binlog_row_value_options = '' */"
		return Step{SQL: "SET binlog_row_image = " + image + "; " + g.change(t) + "; SET binlog_row_image = FULL", Partial: true}
	}
	return Step{SQL: g.change(t)}
}

func (g *Generator) sessionStatement() string {
	choices := []string{
		"FLUSH BINARY LOGS",
		"SET time_zone = " + pick(g, "'+00:00'", "'+05:45'", "'-11:30'"),
	}
	switch g.version {
	case harness.MySQL57:
	case harness.MariaDB:
		choices = append(choices, "SET binlog_annotate_row_events = "+pick(g, "ON", "OFF"))
	default:
		choices = append(choices,
			"SET binlog_rows_query_log_events = "+pick(g, "ON", "OFF"),
			"SET binlog_transaction_compression = "+pick(g, "ON", "OFF"),
			"SET binlog_row_value_options = "+pick(g, "PARTIAL_JSON", "''"))
	}
	return pick(g, choices...)
}

// name returns a new name, now and then one that needs its quotes.
func (g *Generator) name() string {
	g.serial++
	stem := pick(g, "a", "a", "a", "Mixed", "two words ", "tick`", "dot.", "größe", "名", "7", "select", "it's", `"`)
	return harness.Quote(stem + strconv.Itoa(g.serial))
}

func (g *Generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// between returns a number from low to high, and one of those two half of the time.
func (g *Generator) between(low, high int) int {
	return pick(g, low, high, low+g.IntN(high-low+1), low+g.IntN(high-low+1))
}

func pick[T any](g *Generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// list joins n results of item with commas.
func list(n int, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ", ")
}

var escapes = strings.NewReplacer(`\`, `\\`, "'", "''", "\x00", `\0`, "\n", `\n`, "\r", `\r`, "\x1a", `\Z`)

func literal(text string) string { return "'" + escapes.Replace(text) + "'" }
