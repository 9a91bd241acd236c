package format

import (
	"encoding/base64"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A Reader parses one format's records, far enough to tell whether two of them describe
// the same row state. A result is valid until the next call of the same method.
type Reader interface {
	// Read takes a value that is not null.
	Read(value []byte) (Message, error)
	// ReadKey returns a key's members, and as much of the table's name as it has.
	ReadKey(key []byte) ([]Member, change.TableName, error)
	// KeyShard returns the shard that the key of the last ReadKey names, or "".
	KeyShard() string
	// Names returns what a column is called in rows and in keys.
	Names(column string) (inRow, inKey string)
	// AsKey converts a row's non-null value to its form in a key.
	AsKey(column *change.Column, value []byte) []byte
	// KeyText turns a key's value into what SELECT prints, except that a BIT is a number
	// and a FLOAT has all its digits. It may be wrong where the format loses detail.
	KeyText(column *change.Column, value []byte) ([]byte, error)
}

// Message is what a record's value says. Images are JSON objects.
type Message struct {
	// Op is Insert, Update or Delete, or zero for a message that is not about a row.
	Op change.Op
	// Table has as much of the name as the message does.
	Table change.TableName
	// Row is the row after the change. Old has some of an update's earlier values.
	Row, Old Member
	// NullsLeftOut is true if a column which only Old has is now NULL.
	NullsLeftOut bool
	// Statement is the SQL of a message about DDL.
	Statement string
	// Source is the envelope's source field.
	Source Member
}

// PlainKeys implements the key methods of Reader for keys made by Key.
type PlainKeys struct {
	members []Member
	shard   string
}

// ReadKey implements Reader.
func (k *PlainKeys) ReadKey(key []byte) ([]Member, change.TableName, error) {
	object, err := Parse(key)
	members, table := k.SplitKey(object)
	return members, table, err
}

// SplitKey is ReadKey for a key that has been parsed.
func (k *PlainKeys) SplitKey(object Member) (_ []Member, table change.TableName) {
	k.members = k.members[:0]
	for member := range object.Members {
		switch string(member.Name) {
		case DatabaseMember:
			table.Database = member.Text()
		case TableMember:
			table.Name = member.Text()
		default:
			k.members = append(k.members, member)
		}
	}
	return k.CutShard(k.members), table
}

// CutShard returns a key's members without the one that names a shard, which comes first.
func (k *PlainKeys) CutShard(members []Member) []Member {
	if len(members) == 0 || string(members[0].Name) != ShardMember {
		k.shard = ""
		return members
	}
	k.shard = members[0].Text()
	return members[1:]
}

// KeyShard implements Reader.
func (k *PlainKeys) KeyShard() string { return k.shard }

// Names implements Reader.
func (*PlainKeys) Names(column string) (inRow, inKey string) { return column, column }

// AsKey implements Reader.
func (*PlainKeys) AsKey(_ *change.Column, value []byte) []byte { return value }

// KeyText implements Reader.
func (*PlainKeys) KeyText(column *change.Column, value []byte) ([]byte, error) {
	switch text := Unquote(value); column.Type {
	case change.Float, change.Double:
		size := 64
		if column.Type == change.Float {
			size = 32
		}
		number, err := strconv.ParseFloat(string(text), size)
		return strconv.AppendFloat(nil, number, 'g', -1, 64), err
	case change.Binary, change.VarBinary, change.Blob:
		return base64.StdEncoding.AppendDecode(nil, text)
	default:
		return text, nil
	}
}

func envelopeOp(op Member) change.Op {
	switch string(op.Value) {
	case `"c"`, `"r"`:
		return change.Insert
	case `"u"`:
		return change.Update
	case `"d"`:
		return change.Delete
	}
	return 0
}

// ReadEnvelope reads Debezium's envelope, which the json format shares.
func ReadEnvelope(envelope Member) (m Message, err error) {
	err = ErrForeign
	for member := range envelope.Members {
		switch string(member.Name) {
		case "op":
			m.Op = envelopeOp(member)
		case "before":
			m.Old = member
		case "after":
			m.Row = member
		case "sql", "ddl":
			m.Statement = member.Text()
		case "source":
			m.Source = member
			m.Table, err = change.TableName{Database: member.Get("db").Text(), Name: member.Get("table").Text()}, nil
		}
	}
	return m, err
}
