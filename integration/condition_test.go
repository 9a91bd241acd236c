package integration_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

var (
	conditionSeed  = flag.Uint64("conditions.seed", 1, "the seed of TestConditionsAgreeWithTheServer")
	conditionCount = flag.Int("conditions.count", 400, "the number of its conditions")
)

// sqlDice draws rows and conditions from a small set of values, so that many comparisons are ties.
//
// It leaves out what docs/filters.md lists as different from a server: overflow, quotients with
// more than four digits, and on MariaDB what it lacks of MySQL 8.
type sqlDice struct {
	*rand.Rand
	version harness.Version
}

func (d sqlDice) one(choices string) string {
	list := strings.Split(choices, " ; ")
	return list[d.IntN(len(list))]
}

const (
	someIntegers = "0 ; 1 ; -1 ; 2 ; 7 ; -7 ; 10 ; 100"
	someDecimals = "0.10 ; -0.10 ; 0.5 ; 2.50 ; 7.00 ; -7.25 ; 99.99 ; 0"
	someDoubles  = "0e0 ; 1e-1 ; 5e-1 ; -725e-2 ; 7e0 ; 1e10"
	someHuge     = "0 ; 9007199254740992 ; 9007199254740993 ; 9223372036854775807 ; 9223372036854775808 ; 18446744073709551615"
	someWide     = "0 ; 9007199254740993 ; 9007199254740992.00000000000000000001 ; -123456789012345678901234567890.5 ; 18446744073709551615"
	someLatin    = `'' ; 'a' ; 'A' ; 'ab' ; 'a b' ; 'é' ; 'É' ; 'z' ; 'a%' ; 'a_b' ; 'it''s' ; '7' ; 'paid'`
	someTexts    = someLatin + ` ; 'a ' ; 'ж' ; 'Ж' ; '😀' ; 'ｚ' ; 'a\\b' ; 'a\nb' ; 'a.b'`
	somePatterns = `'%' ; '' ; '_' ; 'a%' ; '%b' ; 'a_b' ; 'a\\_b' ; '%\\%' ; 'a\\\\b' ; '_%_' ; 'É' ; 'a.b' ; 'a|%' ESCAPE '|' ; 'a '`
	someDays     = "'2024-02-29' ; '2024-03-01' ; '1999-12-31'"
	someMoments  = someDays + " ; '2024-02-29 23:59:59.5' ; '2024-02-29 23:59:59' ; '2024-03-01 00:00:00.001'"
	someSpans    = "'00:00:00' ; '-00:00:00.5' ; '09:30:00' ; '100:00:00' ; '-25:00:01' ; '09:30:00.25'"
	someBytes    = "'' ; 'a' ; X'00' ; X'6100' ; X'FF'"
	someJSON     = `'1' ; '2.5' ; '-7' ; '"a"' ; '"7"' ; '"2.5x"' ; '"é\\n\\""' ; '""' ; 'true' ; 'false' ; 'null' ; '[]' ; '[1, "a"]' ; '{"b": 1}' ; '{"b": "a", "c d": 7}'`
	somePaths    = `'$.a' ; '$.a.b' ; '$.a[1]' ; '$.a."c d"' ; '$.z' ; '$.list[1]' ; '$.list[0].b' ; '$.list[5]'`
)

// conditionColumns has each column's definition and its values.
var conditionColumns = [][2]string{
	{"i INT", someIntegers}, {"j TINYINT", someIntegers}, {"u BIGINT UNSIGNED", someHuge}, {"bits BIT(3)", "0 ; 1 ; 7"}, {"y YEAR", "1999 ; 2024"},
	{"d DECIMAL(6,2)", someDecimals}, {"w DECIMAL(65,20)", someWide}, {"f FLOAT", someDoubles}, {"g DOUBLE", someDoubles}, {"m FLOAT(6,2)", someDecimals},
	{"s VARCHAR(9)", someTexts}, {"x TEXT", someTexts}, {"c CHAR(5)", someLatin}, {"e ENUM('z','paid','a')", "'z' ; 'paid' ; 'a'"},
	{"tags SET('a','b')", "'' ; 'a' ; 'a,b'"}, {"bin VARBINARY(4)", someBytes},
	{"day DATE", someDays + " ; '0000-00-00' ; '2024-03-00'"}, {"at DATETIME(3)", someMoments}, {"ts TIMESTAMP(6) NULL", someMoments}, {"span TIME(2)", someSpans},
	{"doc JSON", ""},
}

func (d sqlDice) row() (values []string) {
	for _, column := range conditionColumns {
		switch json := func() string { return strings.Trim(d.one(someJSON), "'") }; {
		case d.IntN(8) == 0:
			values = append(values, "NULL")
		case column[1] == "":
			values = append(values, fmt.Sprintf(`'{"a": %s, "list": [%s, %s]}'`, json(), json(), json()))
		default:
			values = append(values, d.one(column[1]))
		}
	}
	return values
}

func (d sqlDice) number(depth int, leaves string) string {
	if depth == 0 || d.IntN(3) == 0 {
		return d.one(leaves)
	}
	left, right := d.number(depth-1, leaves), d.number(depth-1, leaves)
	switch op := d.one("+ ; - ; * ; % ; DIV ; negate"); {
	case op == "%" && d.version == harness.MariaDB: // where -7.00 % 0.10 is a zero that does not equal 0
		return left
	case op == "negate" || op == "DIV" && strings.Contains(leaves, "e0"):
		return "-(" + left + ")"
	case d.IntN(2) == 0:
		return left + " " + op + " " + right // for the parser's precedence
	default:
		return "(" + left + " " + op + " " + right + ")"
	}
}

func (d sqlDice) text() string {
	if d.IntN(4) == 0 {
		return d.one("LOWER ; UPPER") + "(" + d.one("s ; x ; c ; e") + ")"
	}
	return d.one("s ; x ; c ; e ; tags")
}

// collated marks where the server needs a COLLATE clause, since JSON has a collation of its own.
const collated = " /* collated */"

func (d sqlDice) unquoted() string {
	if d.version == harness.MariaDB {
		return "JSON_UNQUOTE(JSON_EXTRACT(doc, " + d.one(somePaths) + "))" + collated
	}
	return "doc->>" + d.one(somePaths) + collated
}

// operands returns an operand, and a source of others that it may be compared with.
func (d sqlDice) operands() (string, func() string) {
	const exact, inexact = "i ; j ; d ; i ; j ; d ; NULL ; " + someIntegers + " ; " + someDecimals, "f ; g ; f ; g ; i ; " + someDoubles
	from := func(choices string) func() string { return func() string { return d.one(choices) } }
	switch d.IntN(12) {
	case 0, 1:
		return d.number(2, exact), func() string { return d.number(1, exact) }
	case 2:
		return d.number(2, inexact), func() string { return d.number(1, inexact) }
	case 3:
		return d.one("i ; d") + " / " + d.one("2 ; -4 ; 5 ; 0 ; 0.5"), from(exact)
	case 4:
		return d.one("u ; w"), from("u ; w ; i ; " + someHuge + " ; " + someWide)
	case 5:
		return d.one("m ; bits ; i ; g ; f"), from(someDecimals + " ; " + someIntegers)
	case 6:
		return d.one("day ; at ; ts"), from("day ; at ; ts ; DATE '2024-03-01' ; " + someMoments)
	case 7:
		column := [][2]string{{"span", someSpans}, {"bin", someBytes}, {"y", "1999 ; 2000 ; 2024"}, {"i", "'7' ; '-1'"}, {"bits", "b'1' ; b'111'"}}[d.IntN(5)]
		return column[0], from(column[1])
	case 8:
		return d.unquoted(), from(d.one("0|1|2.5|7|-7 ; 'a'|'7'|'true'|'null'|''|'1'"))
	}
	return d.text(), func() string { return d.one(d.text() + " ; NULL ; " + d.one(someTexts) + " ; " + d.one(someTexts)) }
}

func (d sqlDice) predicate() string {
	not := d.one(" ;  NOT")
	left, right := d.operands()
	other := func() string {
		choices := strings.Split(right(), "|")
		return choices[d.IntN(len(choices))]
	}
	const comparisons = "= ; <> ; != ; < ; <= ; > ; >= ; <=>"
	switch kind := d.IntN(12); {
	case kind == 0:
		return left + " IS" + not + " NULL"
	case kind <= 2 && left == "m": // only the comparison operators round a FLOAT(M,D) on a server
	case kind == 1:
		return left + not + " BETWEEN " + other() + " AND " + other()
	case kind == 2:
		return left + not + " IN (" + other() + ", " + other() + ", " + other() + ")"
	case kind == 3:
		return d.text() + not + " LIKE " + d.one(somePatterns)
	case kind == 4:
		return d.one("s ; x") + not + " REGEXP " + d.one("'^a' ; '^.$' ; 'b$|7' ; '[A-Zé]'")
	case kind == 5 && d.version != harness.MariaDB:
		return "doc->" + d.one(somePaths+" ; '$.a[0]'") + " " + d.one("= ; <> ; < ; >=") + " " + d.one("1 ; 2.50 ; 25e-1 ; i ; 'a' ; '7' ; TRUE ; FALSE ; s"+collated)
	}
	return left + " " + d.one(comparisons) + " " + other()
}

func (d sqlDice) condition(depth int) string {
	switch kind := d.IntN(8); {
	case depth == 0 || kind < 2:
		return d.predicate()
	case kind == 2:
		return "NOT " + d.condition(depth-1)
	case kind == 3:
		return "(" + d.condition(depth-1) + ") IS " + d.one("TRUE ; NOT TRUE ; FALSE ; NOT FALSE ; NULL")
	case kind == 4:
		return "(" + d.condition(depth-1) + ")"
	}
	return d.condition(depth-1) + " " + d.one("AND ; OR ; AND ; OR ; XOR") + " " + d.condition(depth-1)
}

// oneCondition is a pipeline.RowFilter that captures only column id, so the condition's columns are read beside it.
type oneCondition struct{ *pipeline.Condition }

func (oneCondition) Table(change.TableName) bool                          { return true }
func (oneCondition) Column(_ change.TableName, _ string, inKey bool) bool { return inKey }
func (oneCondition) Mask(change.TableName, string) *pipeline.Mask         { return nil }
func (oneCondition) SkipsUnchanged() bool                                 { return false }
func (f oneCondition) Conditions(change.TableName) []*pipeline.Condition {
	return []*pipeline.Condition{f.Condition}
}

func TestConditionsAgreeWithTheServer(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		collation := "utf8mb4_0900_bin"
		switch server.Version {
		case harness.MySQL57:
			t.Skip("it has no collation that compares by code point and counts trailing spaces")
		case harness.MariaDB:
			collation = "utf8mb4_nopad_bin"
		}
		name, dice := change.TableName{Database: server.NewDatabase(t), Name: "t"}, sqlDice{rand.New(rand.NewPCG(*conditionSeed, 0)), server.Version}
		sql := server.Connect(t, name.Database)
		var definitions, rows []string
		for _, column := range conditionColumns {
			definitions = append(definitions, column[0])
		}
		for id := range 60 {
			rows = append(rows, fmt.Sprintf("(%d, %s)", id, strings.Join(dice.row(), ", ")))
		}
		sql.Exec(fmt.Sprintf("SET NAMES utf8mb4 COLLATE %s; SET sql_mode = '', time_zone = '+00:00'; "+
			"CREATE TABLE t (id INT PRIMARY KEY, %s) COLLATE %[1]s; INSERT INTO t VALUES %[3]s", collation, strings.Join(definitions, ", "), strings.Join(rows, ", ")))
		catalog := pipeline.NewCatalog(pipeline.Server{MariaDB: server.Version == harness.MariaDB, Version: 100000}, nil)
		if err := catalog.DefineTable(name, sql.Rows("SHOW CREATE TABLE t")[0][1].String, nil); err != nil {
			t.Fatal(err)
		}
		dividing := 0
		for range *conditionCount {
			text := dice.condition(dice.IntN(3))
			// Evaluate the condition in the select list, where the server's optimizer rewrites the least.
			var want []string
			for _, row := range sql.Rows("SELECT id, (" + strings.ReplaceAll(text, collated, " COLLATE "+collation) + ") IS TRUE FROM t ORDER BY id") {
				if row[1].String == "1" {
					want = append(want, row[0].String)
				}
			}
			got, err := matchingRows(sql, catalog, name, text)
			if err != nil || !slices.Equal(got, want) {
				t.Errorf("seed %d: %s\n%v\ngot  %s\nwant %s", *conditionSeed, text, err, got, want)
			}
			if 0 < len(want) && len(want) < len(rows) {
				dividing++
			}
		}
		if dividing < *conditionCount/2 {
			t.Errorf("only %d conditions tell some rows from others", dividing)
		}
	})
}

// matchingRows reads a table as a snapshot does, and returns the ids of the rows that it would send.
func matchingRows(sql *harness.Conn, catalog *pipeline.Catalog, table change.TableName, text string) (ids []string, err error) {
	condition, err := pipeline.ParseCondition("the condition", text)
	if err != nil {
		return nil, err
	}
	selection, err := catalog.Selection(table, oneCondition{condition})
	if err != nil {
		return nil, err
	}
	var packets []byte
	for _, row := range sql.Rows("SELECT " + selection.Columns() + " FROM t ORDER BY id") {
		for _, cell := range row {
			if cell.Valid {
				packets = append(packets, mysql.PutLengthEncodedString([]byte(cell.String))...)
			} else {
				packets = append(packets, 0xFB)
			}
		}
	}
	err = selection.Each(packets, func(e *change.Event) error {
		ids = append(ids, strconv.FormatUint(e.After[0].Num, 10))
		return nil
	})
	return ids, err
}
