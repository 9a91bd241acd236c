package maxwell

import (
	"bytes"
	"math/big"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

type reader struct {
	format.PlainKeys
	options Options
	members []format.Member
}

// NewReader returns a reader for one goroutine.
func NewReader(options Options) format.Reader { return &reader{options: options} }

var rowOps = map[string]change.Op{"insert": change.Insert, "bootstrap-insert": change.Insert, "update": change.Update, "delete": change.Delete}

func (r *reader) Read(value []byte) (format.Message, error) {
	m := format.Message{NullsLeftOut: !r.options.Nulls}
	message, _ := format.Parse(value) // invalid JSON has no members
	err := format.ErrForeign
	for member := range message.Members {
		switch string(member.Name) {
		case "type":
			m.Op, err = rowOps[member.Text()], nil
		case "database":
			m.Table.Database = member.Text()
		case "table":
			m.Table.Name = member.Text()
		case "sql":
			m.Statement = member.Text()
		case "data":
			m.Row = member
		case "old":
			m.Old = member
		}
	}
	return m, err
}

func (r *reader) ReadKey(key []byte) ([]format.Member, change.TableName, error) {
	whole, err := format.Parse(key)
	r.members = slices.AppendSeq(r.members[:0], whole.Members)
	if err != nil || len(r.members) < 3 {
		return nil, change.TableName{}, format.ErrForeign
	}
	table := change.TableName{Database: r.members[0].Text(), Name: r.members[1].Text()}
	if !r.options.ArrayKeys {
		return r.CutShard(r.members[2:]), table, nil
	}
	list := r.members[2]
	r.members = r.members[:0]
	for item := range list.Members {
		r.members = slices.AppendSeq(r.members, item.Members)
	}
	return r.CutShard(r.members), table, nil
}

func (r *reader) Names(column string) (inRow, inKey string) {
	label := r.options.label(column)
	inRow, inKey = string(format.Unquote([]byte(label[1:len(label)-1]))), strings.ToLower(column)
	if r.options.ArrayKeys {
		return inRow, inKey
	}
	return inRow, "pk." + inKey
}

func (*reader) AsKey(_ *change.Column, value []byte) []byte {
	if bytes.ContainsFunc(value, func(r rune) bool { return r == '\\' || r > 0xFFFF }) {
		return escapeAsJackson(slices.Clone(value), 0)
	}
	return value
}

func (r *reader) KeyText(column *change.Column, value []byte) ([]byte, error) {
	switch member := (format.Member{Value: value}); {
	case column.Type == change.Enum && member.IsNull():
		return nil, nil
	case column.Type == change.Set:
		var labels []string
		for item := range member.Members {
			labels = append(labels, item.Text())
		}
		return []byte(strings.Join(labels, ",")), nil
	case column.Type == change.Decimal && bytes.Contains(value, []byte("E-")):
		number, ok := new(big.Rat).SetString(string(value))
		if !ok {
			return nil, format.ErrForeign
		}
		return []byte(number.FloatString(column.Scale)), nil
	}
	return r.PlainKeys.KeyText(column, value)
}
