package shape

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// BareKey is a key with no names and no quotes, which is the same in every format.
//
// Each part is a value as SELECT prints it, or bytes in hexadecimal. A single part is
// written unchanged. Several parts are joined by |, with a backslash before each | and
// backslash in them.
//
// Tags of the form name=value| come first: the shard, and the fields of Merging. Not all
// tables have them, so they keep their names.
type BareKey struct {
	format.Options
	// Fields has the names of all Merging.KeyFields, for reading.
	Fields []string
}

const (
	separator, escape = '|', '\\'
	nullPart          = `\N`
)

// names counts the parts before the columns.
func (k *BareKey) names() (count int) {
	for _, included := range [...]bool{k.KeyDatabase, k.KeyTable} {
		if included {
			count++
		}
	}
	return count
}

// prefix returns what precedes the columns in a table's keys.
func (k *BareKey) prefix(table change.TableName) (prefix []byte) {
	names := k.KeyNames(table)
	shard := len(names) - k.names()
	for _, tag := range slices.Concat(names[:shard], k.MergingOf(table).KeyFields) {
		prefix = append(appendPart(prefix, []byte(tag.Name+"="+tag.Value), true), separator)
	}
	for _, name := range names[shard:] {
		prefix = append(appendPart(prefix, []byte(name.Value), true), separator)
	}
	return prefix
}

// cutTag returns the value of a key's first tag if it has that name, and the rest of the key.
func cutTag(key []byte, name string) (value, rest []byte) {
	tagged, found := bytes.CutPrefix(key, appendPart(nil, []byte(name+"="), true))
	if parts := splitEscaped(tagged); found && len(parts) > 1 {
		return unescape(parts[0]), tagged[len(parts[0])+1:]
	}
	return nil, key
}

// ShardOf returns the shard that a key names, or "".
func (k *BareKey) ShardOf(key []byte) string {
	if k.Shard == "" {
		return ""
	}
	shard, _ := cutTag(key, format.ShardMember)
	return string(shard)
}

func (k *BareKey) untagged(key []byte) []byte {
	if k.Shard != "" {
		_, key = cutTag(key, format.ShardMember)
	}
	for _, name := range k.Fields {
		_, key = cutTag(key, name)
	}
	return key
}

// append appends the columns of a row's key.
func (k *BareKey) append(dst []byte, table *change.Table, row *format.Row) ([]byte, error) {
	several := k.names()+len(table.Key) > 1
	for _, i := range table.Key {
		switch column, v := &table.Columns[i], row.Value(i); {
		case v.State == change.Absent:
			return dst, fmt.Errorf("the binlog omits column %s of table %s, which key_format: string needs: set binlog_row_image=FULL", column.Name, table)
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

// split returns the raw parts of a key with the given number of columns, or nil if it has a different
// number.
func (k *BareKey) split(key []byte, columns int) (names, values [][]byte) {
	count, key := k.names(), k.untagged(key)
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
	parts := splitEscaped(k.untagged(key))
	if k.KeyDatabase && len(parts) > 1 {
		name.Database, parts = string(unescape(parts[0])), parts[1:]
	}
	if k.KeyTable && len(parts) > 1 {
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

// With returns key with its nth column replaced by text, which is in the form that Texts returns.
func (k *BareKey) With(table *change.Table, columns []int, key []byte, n int, text []byte) []byte {
	names, parts := k.split(key, len(columns))
	if len(parts) == 0 {
		return key
	}
	if table.Columns[columns[n]].Type >= change.Binary {
		text = hex.AppendEncode(nil, text)
	}
	parts[n] = appendPart(nil, text, len(names)+len(parts) > 1)
	tags := key[:len(key)-len(k.untagged(key))]
	return slices.Concat(tags, bytes.Join(append(names, parts...), []byte{separator}))
}
