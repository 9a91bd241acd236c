package shape

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// BareKey is a key with no names and no quotes, which is the same in every format.
//
// Each part is a value as SELECT prints it, or bytes in hexadecimal. A single part stands
// as it is. Several are joined by |, with a backslash before each | and backslash in them.
type BareKey struct {
	// Database and Table put those names before the columns.
	Database, Table bool
}

const (
	separator, escape = '|', '\\'
	nullPart          = `\N`
)

func (k *BareKey) names(table change.TableName) (parts [][]byte) {
	if k.Database {
		parts = append(parts, []byte(table.Database))
	}
	if k.Table {
		parts = append(parts, []byte(table.Name))
	}
	return parts
}

// append appends the key of a row, given the result of names.
func (k *BareKey) append(dst []byte, table *change.Table, names [][]byte, row *format.Row) ([]byte, error) {
	several := len(names)+len(table.Key) > 1
	for _, name := range names {
		dst = append(appendPart(dst, name, several), separator)
	}
	for _, i := range table.Key {
		switch column, v := &table.Columns[i], row.Value(i); {
		case v.State == change.Absent:
			return dst, fmt.Errorf("the binlog leaves out column %s of table %s, which key_format: string needs: set binlog_row_image=FULL", column.Name, table)
		case v.State == change.Null:
			dst = append(dst, nullPart...)
		case column.Type <= change.Bit:
			dst = format.AppendInteger(dst, v.Num, column.Unsigned || column.Type == change.Bit)
		case column.Type <= change.Double:
			dst = strconv.AppendFloat(dst, v.Float(), 'g', -1, 64)
		case column.Type >= change.Binary:
			dst = hex.AppendEncode(dst, v.Data)
		default:
			dst = appendPart(dst, v.Data, several)
		}
		dst = append(dst, separator)
	}
	return dst[:len(dst)-1], nil
}

func appendPart(dst, text []byte, several bool) []byte {
	if !several {
		return append(dst, text...)
	}
	for _, c := range text {
		if c == separator || c == escape {
			dst = append(dst, escape)
		}
		dst = append(dst, c)
	}
	return dst
}

// split returns the parts of a key of so many columns, as they are spelled, or nil if it has another number.
func (k *BareKey) split(key []byte, columns int) (names, values [][]byte) {
	count := len(k.names(change.TableName{}))
	parts := [][]byte{key}
	if count+columns > 1 {
		parts = splitEscaped(key)
	}
	if len(parts) != count+columns {
		return nil, nil
	}
	return parts[:count:count], parts[count:]
}

func splitEscaped(key []byte) (parts [][]byte) {
	start := 0
	for i := 0; i < len(key); i++ {
		switch key[i] {
		case escape:
			i++
		case separator:
			parts, start = append(parts, key[start:i]), i+1
		}
	}
	return append(parts, key[start:])
}

func unescape(part []byte) []byte {
	text := make([]byte, 0, len(part))
	for i := 0; i < len(part); i++ {
		if part[i] == escape && i+1 < len(part) {
			i++
		}
		text = append(text, part[i])
	}
	return text
}

// TableName returns as much of the table's name as a key has.
func (k *BareKey) TableName(key []byte) (name change.TableName) {
	parts := splitEscaped(key)
	if k.Database && len(parts) > 1 {
		name.Database, parts = string(unescape(parts[0])), parts[1:]
	}
	if k.Table && len(parts) > 1 {
		name.Name = string(unescape(parts[0]))
	}
	return name
}

// Texts returns the values of a key's columns, as format.Reader.KeyText does.
func (k *BareKey) Texts(table *change.Table, columns []int, key []byte) (texts [][]byte, err error) {
	names, parts := k.split(key, len(columns))
	if len(parts) == 0 {
		return nil, format.ErrForeign
	}
	for n, text := range parts {
		if len(names)+len(parts) > 1 {
			text = unescape(text)
		}
		if table.Columns[columns[n]].Type >= change.Binary {
			if text, err = hex.AppendDecode(nil, text); err != nil {
				return nil, format.ErrForeign
			}
		}
		texts = append(texts, bytes.Clone(text))
	}
	return texts, nil
}

// With returns a key with another value, which is as Texts gives it, in the nth of its columns.
func (k *BareKey) With(table *change.Table, columns []int, key []byte, n int, text []byte) []byte {
	names, parts := k.split(key, len(columns))
	if len(parts) == 0 {
		return key
	}
	if table.Columns[columns[n]].Type >= change.Binary {
		text = hex.AppendEncode(nil, text)
	}
	parts[n] = appendPart(nil, text, len(names)+len(parts) > 1)
	return bytes.Join(append(names, parts...), []byte{separator})
}
