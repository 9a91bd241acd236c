package snapshot

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Key has one cell per key column. A cell holds the digits of a number, of an ENUM's index or of
// the bits of a SET or BIT; the bytes of a binary type; or else the text that SELECT prints. In a
// cursor, text is in the column's own character set, so nothing is lost. In a request it is UTF-8.
type Key [][]byte

func (k Key) equal(other Key) bool { return slices.EqualFunc(k, other, bytes.Equal) }

// Keyset builds the SQL that pages through a table by key. Only the server compares keys:
// collations, ENUM order and unsigned numbers all differ from byte order.
type Keyset struct {
	table   *change.Table
	columns []*change.Column

	// The remaining fields must be read from the server.

	// primary is true if the key's index is named PRIMARY. Row metadata also calls a unique key
	// primary if the server uses it as the implicit primary key.
	primary bool
	// misordered holds the columns whose index is unreliable for range scans.
	misordered []*change.Column
	shape      string
}

// NewKeyset returns a Keyset that supports only Among, which needs nothing from the server.
func NewKeyset(table *change.Table) Keyset {
	k := Keyset{table: table}
	for _, i := range table.Key {
		k.columns = append(k.columns, &table.Columns[i])
	}
	return k
}

// ReadKeyset accepts any table. For a table with no key, only From is usable.
func ReadKeyset(server *source.Server, conn *mysqlconn.Conn, table *change.Table) (Keyset, error) {
	k := NewKeyset(table)
	if len(k.columns) == 0 {
		return k, nil
	}
	indexes, err := conn.Query("SHOW INDEX FROM " + mysqlconn.QuoteTable(table.TableName) + " WHERE Key_name = 'PRIMARY'")
	if err != nil {
		return k, err
	}
	k.primary = table.KeyIsPrimary && len(indexes) > 0
	described, err := conn.Query("SHOW FULL COLUMNS FROM " + mysqlconn.QuoteTable(table.TableName))
	if err != nil {
		return k, err
	}
	sum := crc32.NewIEEE()
	for _, column := range k.columns {
		if i := slices.IndexFunc(described, func(row []string) bool { return strings.EqualFold(row[0], column.Name) }); i >= 0 {
			collation := described[i][2]
			if server.Describe().MariaDB && isMisordered(column, collation) {
				k.misordered = append(k.misordered, column)
			}
			fmt.Fprintln(sum, column.Name, column.Type, column.Scale, column.Labels, collation)
		}
	}
	k.shape = hex.EncodeToString(sum.Sum(nil))
	return k, nil
}

// Shape is a digest that changes whenever the order of keys may have changed, including through a
// collation.
func (k Keyset) Shape() string { return k.shape }

// isMisordered detects a MariaDB quirk. MariaDB sorts the index of a CHAR column as if padded with
// spaces, but under a NO PAD collation compares values without padding. The two disagree on
// characters that sort below a space, so a range scan would miss rows.
func isMisordered(column *change.Column, collation string) bool {
	return column.Type == change.Char && (strings.Contains(collation, "_nopad_") || strings.Contains(collation, "_0900_"))
}

// operand returns a column as used in range conditions. For a misordered column it is an
// expression, which keeps the server from using the index.
func (k Keyset) operand(column *change.Column) string {
	if slices.Contains(k.misordered, column) {
		return "CONCAT(" + mysqlconn.Quote(column.Name) + ")"
	}
	return mysqlconn.Quote(column.Name)
}

// maxUnindexedRows limits the size of a table for which each range may cost a full scan.
const maxUnindexedRows = 1_000_000

// CheckWalkable refuses a table that is too large to walk without its index.
func (k Keyset) CheckWalkable(conn *mysqlconn.Conn) error {
	if len(k.misordered) == 0 {
		return nil
	}
	rows, err := estimate(conn, k.table.TableName)
	if err == nil && rows > maxUnindexedRows {
		err = fmt.Errorf("key column %s is a CHAR with a NO PAD collation, so range scans of its index can miss rows, "+
			"and the table has about %d rows, more than the %d that Millrace reads without an index: "+
			"make the column a VARCHAR, or exclude the table",
			k.misordered[0].Name, rows, maxUnindexedRows)
	}
	return err
}

// estimate returns the server's estimate of a table's row count.
func estimate(conn *mysqlconn.Conn, table change.TableName) (rows uint64, err error) {
	found, err := conn.Query("SELECT table_rows FROM information_schema.tables WHERE table_schema = " +
		mysqlconn.QuoteText(table.Database) + " AND table_name = " + mysqlconn.QuoteText(table.Name))
	if len(found) > 0 {
		rows, _ = strconv.ParseUint(found[0][0], 10, 64) // NULL if the engine has no estimate
	}
	return rows, err
}

// From returns the FROM clause.
func (k Keyset) From() string {
	if k.primary {
		return " FROM " + mysqlconn.QuoteTable(k.table.TableName) + " FORCE INDEX (PRIMARY)"
	}
	return " FROM " + mysqlconn.QuoteTable(k.table.TableName)
}

// Boundary returns the key of the n-th row in a range, or nil if it has fewer.
func (k Keyset) Boundary(conn *mysqlconn.Conn, after, upTo Key, n int) (Key, error) {
	condition, err := k.Between(after, upTo)
	if err != nil {
		return nil, err
	}
	var cells, order []string
	for _, column := range k.columns {
		name := mysqlconn.Quote(column.Name)
		order = append(order, k.operand(column))
		switch column.Type {
		case change.Float, change.Double:
			name += " * 1e0"
		case change.Enum, change.Set, change.Bit:
			name = "CAST(" + name + " AS UNSIGNED)"
		case change.Char, change.VarChar, change.Text:
			name = "CAST(" + name + " AS BINARY)"
		}
		cells = append(cells, name)
	}
	rows, err := conn.Query(fmt.Sprintf("SELECT %s%s WHERE %s ORDER BY %s LIMIT %d, 1",
		strings.Join(cells, ", "), k.From(), condition, strings.Join(order, ", "), n-1))
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	var key Key
	for _, cell := range rows[0] {
		key = append(key, []byte(cell))
	}
	return key, nil
}

// Between returns the condition for after < key <= upTo. Either may be nil.
//
// It spells the comparison out, because servers use no index for (a, b) > (1, 2).
func (k Keyset) Between(after, upTo Key) (string, error) {
	lower, lowerErr := k.compare(after, ">", ">")
	upper, upperErr := k.compare(upTo, "<", "<=")
	return lower + " AND " + upper, errors.Join(lowerErr, upperErr)
}

func (k Keyset) compare(key Key, operator, lastOperator string) (string, error) {
	if key == nil {
		return "TRUE", nil
	}
	literals, err := k.literals(key, false)
	if err != nil {
		return "", err
	}
	var choices []string
	var equal string
	for i, column := range k.columns {
		if i == len(k.columns)-1 {
			operator = lastOperator
		}
		choices = append(choices, equal+k.inequality(column, operator, literals[i]))
		equal += k.operand(column) + " = " + literals[i] + " AND "
	}
	return "(" + strings.Join(choices, " OR ") + ")", nil
}

// inequality expands a comparison on an ENUM into a list of its indexes, because only equality on
// an ENUM can use an index.
func (k Keyset) inequality(column *change.Column, operator, literal string) string {
	name := k.operand(column)
	if column.Type == change.Set { // it would compare as a double
		name = "CAST(" + name + " AS UNSIGNED)"
	}
	if column.Type != change.Enum {
		return name + " " + operator + " " + literal
	}
	index, _ := strconv.Atoi(literal)
	choices := []string{"FALSE"}
	for i := range len(column.Labels) + 1 {
		if operator == ">" && i > index || operator != ">" && i < index || operator == "<=" && i == index {
			choices = append(choices, name+" = "+strconv.Itoa(i))
		}
	}
	return "(" + strings.Join(choices, " OR ") + ")"
}

var (
	numberPattern = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$`)
	plainPattern  = regexp.MustCompile(`^[-0-9a-f:. ]+$`) // times, UUIDs and addresses
)

// literals returns a key's cells as SQL literals. Every cell is hex-encoded or validated, so that a
// key cannot inject SQL.
func (k Keyset) literals(key Key, utf8 bool) ([]string, error) {
	if len(key) != len(k.columns) {
		return nil, fmt.Errorf("a key has %d columns, but the table's key has %d", len(key), len(k.columns))
	}
	literals := make([]string, len(key))
	for i, column := range k.columns {
		text, valid := string(key[i]), true
		switch column.Type {
		case change.Char, change.VarChar, change.Text:
			charset := column.Charset
			if utf8 {
				charset = "utf8mb4"
			}
			text = "_" + charset + " X'" + hex.EncodeToString(key[i]) + "'"
		case change.Binary, change.VarBinary, change.Blob, change.Geometry:
			text = "X'" + hex.EncodeToString(key[i]) + "'"
		case change.Date, change.Time, change.DateTime, change.Timestamp, change.UUID, change.Inet4, change.Inet6:
			text, valid = "'"+text+"'", plainPattern.MatchString(text)
		default:
			valid = numberPattern.MatchString(text)
			if (column.Type == change.Float || column.Type == change.Double) && !strings.Contains(text, "e") {
				text += "e0"
			}
		}
		if !valid {
			return nil, fmt.Errorf("a key's value for %s is not a valid %s", column.Name, column.Declared)
		}
		literals[i] = text
	}
	return literals, nil
}
