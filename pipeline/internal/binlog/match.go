package binlog

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/scalar"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
)

// match checks column i of the map against its definition.
func (m *TableMap) match(i int, c *change.Column) error {
	mapped := &m.columns[i]
	var logged, defined string
	switch {
	case m.named && !strings.EqualFold(mapped.name, c.Name):
		logged, defined = fmt.Sprintf("named %q", mapped.name), fmt.Sprintf("named %q", c.Name)
	case !mapped.holds(c, m.format.MariaDB):
		logged, defined = mapped.String(), spell(c)
	case mapped.nullable != c.Nullable && nullabilityIsSure(c):
		logged, defined = nullability(mapped.nullable), nullability(c.Nullable)
	default:
		return nil
	}
	return fmt.Errorf("column %d (%s) of %s is %s in the binlog and %s in the table's definition", i+1, c.Name, m.Name, logged, defined)
}

// nullabilityIsSure is false if nullability depends on server settings that may not
// have been known when the definition was made.
func nullabilityIsSure(c *change.Column) bool {
	return c.Type != change.Timestamp && !c.Generated && !c.AutoIncrement
}

func nullability(nullable bool) string {
	if nullable {
		return "nullable"
	}
	return "NOT NULL"
}

func spell(c *change.Column) string {
	declared := cmp.Or(c.Declared, c.Type.String())
	if c.Charset != "" {
		declared += " in " + c.Charset
	}
	return declared
}

func (m *mappedColumn) String() string {
	c := m.describe()
	switch {
	case isLabelled(c.Type) && m.labels == nil:
		return fmt.Sprintf("%s stored in %d bytes", c.Type, m.size)
	case c.Type == change.Text && c.Charset == "":
		return c.Declared + " or " + blobSizes[m.prefix] + "blob"
	case isText(c.Type) && c.Charset == "":
		return fmt.Sprintf("%s or %s of %d bytes", c.Type, binaryTypes[c.Type], m.length)
	}
	return spell(&c)
}

// holds reports whether a column defined as c would be logged as m.
func (m *mappedColumn) holds(c *change.Column, mariaDB bool) bool {
	typ := storages[m.storage].typ
	if isText(typ) {
		return m.holdsString(typ, c, mariaDB)
	}
	if typ != c.Type {
		return false
	}
	switch typ {
	case change.Decimal:
		return m.length == c.Length && m.scale == c.Scale
	case change.Bit:
		return m.length == c.Length
	case change.Time, change.DateTime, change.Timestamp:
		if mariaDB && m.storage.isOldTemporal() {
			return c.Scale >= 0 && c.Scale <= scalar.MaxScale
		}
		return m.scale == c.Scale
	case change.Enum:
		return (m.size == 2) == (len(c.Labels) > 255) && (m.labels == nil || len(m.labels) == len(c.Labels))
	case change.Set:
		size := bitmapSize(len(c.Labels))
		return (m.size == size || m.size == 8 && size > 4) && (m.labels == nil || len(m.labels) == len(c.Labels))
	}
	return !isInteger(typ) || !m.signKnown || m.unsigned == c.Unsigned
}

// holdsString is like holds, for the three string storages. typ is the storage's type.
func (m *mappedColumn) holdsString(typ change.Type, c *change.Column, mariaDB bool) bool {
	mayBeBinary := m.collation == 0 || m.collation == binaryCollation
	switch c.Type {
	case typ:
		set := cmp.Or(charset.Lookup(c.Charset), m.charset)
		if set == nil {
			return true // its size cannot be judged, and NewLayout refuses to decode it
		}
		return (m.charset == nil || m.charset.Name == set.Name) && m.hasSize(c, set.MaxBytes)
	case binaryTypes[typ]:
		return mayBeBinary && m.hasSize(c, 1)
	case change.JSON:
		return mariaDB && typ == change.Text
	case change.UUID, change.Inet6:
		return mariaDB && typ == change.Char && mayBeBinary && m.length == 16
	case change.Inet4:
		return mariaDB && typ == change.Char && mayBeBinary && m.length == 4
	case change.Vector:
		return mariaDB && typ == change.VarChar && mayBeBinary && m.length == 4*c.Length
	}
	return false
}

func (m *mappedColumn) hasSize(c *change.Column, bytesPerCharacter int) bool {
	if c.Type != change.Text && c.Type != change.Blob {
		return m.length == c.Length*bytesPerCharacter
	}
	name, _, _ := strings.Cut(c.Declared, " ")
	size, sized := strings.CutSuffix(name, c.Type.String())
	return !sized || size == blobSizes[m.prefix]
}
