package binlog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const binaryCollation = 63

// Definition returns the table's columns, hidden ones included, and its key, as
// binlog_row_metadata=FULL logs them. The key is the primary key or the unique key that
// the server uses in its place.
//
// It fails if the map does not say enough to decode rows, which includes any table with
// MariaDB's old temporal types. The binlog never has defaults or display widths, nor
// does it say that a BINARY column is MariaDB's UUID or INET.
func (m *TableMap) Definition() (columns []change.Column, key []int, ok bool) {
	if !m.named {
		return nil, nil, false
	}
	columns = make([]change.Column, len(m.columns))
	for i := range m.columns {
		mapped := &m.columns[i]
		columns[i] = mapped.describe()
		switch t := columns[i].Type; {
		case isInteger(t) && !mapped.signKnown,
			isText(t) && mapped.charset == nil,
			isLabelled(t) && mapped.labels == nil,
			m.format.MariaDB && mapped.storage.isOldTemporal():
			return nil, nil, false
		}
	}
	return columns, slices.Clone(m.key), true
}

// LastColumn returns as much of the last column's definition as the map has. The map must
// have a column.
func (m *TableMap) LastColumn() change.Column { return m.columns[len(m.columns)-1].describe() }

func isInteger(t change.Type) bool  { return t >= change.TinyInt && t <= change.BigInt }
func isText(t change.Type) bool     { return t == change.Char || t == change.VarChar || t == change.Text }
func isLabelled(t change.Type) bool { return t == change.Enum || t == change.Set }

var (
	binaryTypes = map[change.Type]change.Type{change.Char: change.Binary, change.VarChar: change.VarBinary, change.Text: change.Blob}
	// blobSizes is indexed by the size of a value's length.
	blobSizes = [...]string{1: "tiny", 2: "", 3: "medium", 4: "long"}
	shapes    = [...]string{"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geometrycollection"}

	labelEscaper = strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`, "\r", `\r`, "\x00", `\0`)
)

// describe returns as much of a definition as the table map holds. A string of
// unknown character set comes out as text with its length in bytes.
func (m *mappedColumn) describe() change.Column {
	c := change.Column{
		Name: m.name, Type: storages[m.storage].typ, Length: m.length, Scale: m.scale,
		Unsigned: m.unsigned && m.storage != storedYear, Nullable: m.nullable, Labels: slices.Clone(m.labels),
	}
	switch {
	case isText(c.Type) && m.collation == binaryCollation:
		c.Type = binaryTypes[c.Type]
	case (isText(c.Type) || isLabelled(c.Type)) && m.charset != nil:
		c.Charset = m.charset.Name
		c.Length /= m.charset.MaxBytes
	}
	c.Declared = m.declare(&c)
	return c
}

func (m *mappedColumn) declare(c *change.Column) string {
	declared := c.Type.String()
	switch c.Type {
	case change.Char, change.VarChar, change.Binary, change.VarBinary, change.Bit, change.Vector:
		declared += fmt.Sprintf("(%d)", c.Length)
	case change.Decimal:
		declared += fmt.Sprintf("(%d,%d)", c.Length, c.Scale)
	case change.Time, change.DateTime, change.Timestamp:
		if c.Scale > 0 {
			declared += fmt.Sprintf("(%d)", c.Scale)
		}
	case change.Text, change.Blob:
		declared = blobSizes[m.prefix] + declared
	case change.Geometry:
		if m.shape < uint64(len(shapes)) {
			declared = shapes[m.shape]
		}
	case change.Enum, change.Set:
		quoted := make([]string, len(c.Labels))
		for i, label := range c.Labels {
			quoted[i] = "'" + labelEscaper.Replace(label) + "'"
		}
		if len(quoted) > 0 {
			declared += "(" + strings.Join(quoted, ",") + ")"
		}
	}
	if c.Unsigned {
		declared += " unsigned"
	}
	return declared
}
