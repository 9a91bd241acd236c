package maxwell

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// schemaChange is the start of a DDL message.
type schemaChange struct {
	Type     string      `json:"type"`
	Database string      `json:"database"`
	Table    string      `json:"table,omitempty"`
	Old      *definition `json:"old,omitempty"`
	Def      *definition `json:"def,omitempty"`
}

type definition struct {
	Database   string             `json:"database"`
	Table      string             `json:"table"`
	PrimaryKey []string           `json:"primary-key"`
	Columns    []columnDefinition `json:"columns"`
}

type columnDefinition struct {
	Type       string   `json:"type"`
	Name       string   `json:"name"`
	Signed     *bool    `json:"signed,omitempty"`
	Charset    string   `json:"charset,omitempty"`
	Length     *int     `json:"column-length,omitempty"`
	EnumValues []string `json:"enum-values,omitempty"`
}

func (enc *encoder) encodeDDL(e *change.Event, out *change.Buffer) error {
	for _, c := range schemaChanges(e.Statement) {
		var text bytes.Buffer
		writer := json.NewEncoder(&text)
		writer.SetEscapeHTML(false)
		if err := writer.Encode(c); err != nil {
			return err
		}
		start := len(out.Bytes)
		out.Bytes = appendUUID(out.Bytes)
		key := format.Tail(out, start)

		start = len(out.Bytes)
		dst := append(out.Bytes, bytes.TrimSuffix(text.Bytes(), []byte("}\n"))...)
		dst = strconv.AppendInt(append(dst, `,"ts":`...), format.Seconds(e)*1000, 10)
		dst = format.AppendString(append(dst, `,"sql":`...), e.Statement.SQL)
		out.Bytes = append(enc.appendPosition(dst, e), '}')
		out.Add(e, key, format.Tail(out, start))
	}
	return nil
}

// indexStatement distinguishes CREATE INDEX and DROP INDEX, for which Maxwell has no
// message, from an equivalent ALTER TABLE.
var indexStatement = regexp.MustCompile(`(?i)^\s*(CREATE|DROP)\b`)

// schemaChanges returns a message for each table that s touches, or one for its database.
func schemaChanges(s *change.Statement) []schemaChange {
	switch s.Kind {
	case change.CreateDatabase:
		return []schemaChange{{Type: "database-create", Database: s.Target.Database}}
	case change.AlterDatabase:
		return []schemaChange{{Type: "database-alter", Database: s.Target.Database}}
	case change.DropDatabase:
		return []schemaChange{{Type: "database-drop", Database: s.Target.Database}}
	case change.TruncateTable:
		return nil
	case change.CreateIndex, change.DropIndex:
		if indexStatement.MatchString(s.SQL) {
			return nil
		}
	}
	var list []schemaChange
	for _, touched := range s.Changes {
		c := schemaChange{Database: touched.Name.Database, Table: touched.Name.Name}
		switch s.Kind {
		case change.CreateTable:
			c.Type, c.Def = "table-create", define(touched.New)
		case change.DropTable:
			c.Type = "table-drop"
		default:
			c.Type, c.Old, c.Def = "table-alter", define(touched.Old), define(touched.New)
			if c.Old != nil { // a renamed table goes by its old name
				c.Database, c.Table = c.Old.Database, c.Old.Table
			}
		}
		list = append(list, c)
	}
	return list
}

func define(t *change.Table) *definition {
	if t == nil {
		return nil
	}
	d := &definition{Database: t.Database, Table: t.Name, PrimaryKey: []string{}}
	if t.KeyIsPrimary {
		for _, i := range t.Key {
			d.PrimaryKey = append(d.PrimaryKey, t.Columns[i].Name)
		}
	}
	for i := range t.Columns {
		d.Columns = append(d.Columns, defineColumn(&t.Columns[i]))
	}
	return d
}

func defineColumn(column *change.Column) columnDefinition {
	d := columnDefinition{Type: column.Declared, Name: column.Name, EnumValues: column.Labels}
	if end := strings.IndexAny(d.Type, "( "); end >= 0 {
		d.Type = d.Type[:end]
	}
	switch column.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt:
		d.Signed = new(!column.Unsigned)
	case change.Char, change.VarChar, change.Text:
		d.Charset = column.Charset
	case change.Binary, change.VarBinary, change.Blob:
		d.Charset = "binary"
	case change.Time, change.DateTime, change.Timestamp:
		d.Length = &column.Scale
	}
	return d
}
