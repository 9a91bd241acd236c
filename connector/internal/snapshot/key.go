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

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Key has a cell for each key column: the digits of a number, of an ENUM's index
// or of a SET's or BIT's bits, the bytes of a binary type, or else the text that
// SELECT prints. In a cursor, text is in the column's own character set, where
// nothing is lost; in a request it is UTF-8.
type Key [][]byte

func (k Key) equal(other Key) bool { return slices.EqualFunc(k, other, bytes.Equal) }

// Keyset writes the SQL that walks a table by its key. Only the server compares
// keys: collations, ENUM order and unsigned numbers all differ from byte order.
type Keyset struct {
	table   *change.Table
	columns []*change.Column
}

// NewKeyset takes any table, but only From and Sweep serve one with no key.
func NewKeyset(table *change.Table) Keyset {
	k := Keyset{table: table}
	for _, i := range table.Key {
		k.columns = append(k.columns, &table.Columns[i])
	}
	return k
}

// shape changes when the order of keys may have, which depends on collations too.
func (k Keyset) shape(conn *source.Conn) (string, error) {
	described, err := conn.Query("SHOW FULL COLUMNS FROM " + source.QuoteTable(k.table.TableName))
	if err != nil {
		return "", err
	}
	sum := crc32.NewIEEE()
	for _, column := range k.columns {
		if i := slices.IndexFunc(described, func(row []string) bool { return row[0] == column.Name }); i >= 0 {
			collation := described[i][2]
			if err := checkOrder(column, collation); err != nil {
				return "", err
			}
			fmt.Fprintln(sum, column.Name, column.Type, column.Labels, collation)
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// checkOrder refuses a key whose ranges would leave rows out. MariaDB orders the
// index of a CHAR column as if padded with spaces, and compares it without them
// under a nopad collation. The two disagree on what sorts below a space.
func checkOrder(column *change.Column, collation string) error {
	if column.Type == change.Char && strings.Contains(collation, "_nopad_") {
		return fmt.Errorf("key column %s is a CHAR with collation %s, which the server cannot be trusted to read in ranges: "+
			"make it a VARCHAR, or leave the table out", column.Name, collation)
	}
	return nil
}

// From returns the FROM clause.
func (k Keyset) From() string {
	if k.table.KeyIsPrimary {
		return " FROM " + source.QuoteTable(k.table.TableName) + " FORCE INDEX (PRIMARY)"
	}
	return " FROM " + source.QuoteTable(k.table.TableName)
}

// Sweep waits for the commits under way in the rows that meet a condition, which
// still have their locks. It matches no row, so under READ COMMITTED it keeps none locked.
func (k Keyset) Sweep(conn *source.Conn, condition string) error {
	columns := []string{"1"}
	if !k.table.KeyIsPrimary {
		// Or the server may read only some index that the commit has not touched, nor locked.
		for _, column := range k.table.Columns {
			columns = append(columns, source.Quote(column.Name))
		}
	}
	return conn.Exec("SELECT " + strings.Join(columns, ", ") + k.From() + " WHERE " + condition + " AND RAND() < 0 LOCK IN SHARE MODE")
}

// Boundary returns the key of the n-th row in a range, or nil if it has fewer.
func (k Keyset) Boundary(conn *source.Conn, after, upTo Key, n int) (Key, error) {
	condition, err := k.Between(after, upTo)
	if err != nil {
		return nil, err
	}
	var cells, order []string
	for _, column := range k.columns {
		name := source.Quote(column.Name)
		switch order = append(order, name); column.Type {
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
		choices = append(choices, equal+inequality(column, operator, literals[i]))
		equal += source.Quote(column.Name) + " = " + literals[i] + " AND "
	}
	return "(" + strings.Join(choices, " OR ") + ")", nil
}

// inequality lists an ENUM's indexes, because only equality on it can use an index.
func inequality(column *change.Column, operator, literal string) string {
	name := source.Quote(column.Name)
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

// Among returns the condition for the keys of a request.
func (k Keyset) Among(keys []Key) (string, error) {
	choices := []string{"FALSE"}
	for _, key := range keys {
		literals, err := k.literals(key, true)
		if err != nil {
			return "", err
		}
		for i, column := range k.columns {
			literals[i] = source.Quote(column.Name) + " = " + literals[i]
		}
		choices = append(choices, strings.Join(literals, " AND "))
	}
	return "(" + strings.Join(choices, " OR ") + ")", nil
}

var (
	numberPattern = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$`)
	plainPattern  = regexp.MustCompile(`^[-0-9a-f:. ]+$`) // times, UUIDs and addresses
)

// literals lets no byte of a key into SQL that could be anything but a value.
func (k Keyset) literals(key Key, utf8 bool) ([]string, error) {
	if len(key) != len(k.columns) {
		return nil, fmt.Errorf("a key has %d columns and the table's has %d", len(key), len(k.columns))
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
			return nil, fmt.Errorf("a key's %s is no %s", column.Name, column.Declared)
		}
		literals[i] = text
	}
	return literals, nil
}

// rows writes keys as rows of the table in which all else is NULL.
func (k Keyset) rows(keys []Key) (rows []byte) {
	const null = 0xFB
	for _, key := range keys {
		for i := range k.table.Columns {
			if place := slices.Index(k.table.Key, i); place >= 0 {
				rows = append(mysql.AppendLengthEncodedInteger(rows, uint64(len(key[place]))), key[place]...)
			} else {
				rows = append(rows, null)
			}
		}
	}
	return rows
}
