package binlog

import (
	"cmp"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/jsonb"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/scalar"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
)

// A Layout says how to decode the rows of one table map under one definition.
// It is immutable.
type Layout struct {
	table       change.TableName
	fields      []field
	strides     []stride
	wanted      int
	jsonColumns int
	jsonStyle   jsonb.Style
	// knowsNoDup is true if the server supports binlog_row_image=FULL_NODUP.
	knowsNoDup bool
}

// A field is one column's part of a row image, with everything about it that is
// computed before any row is read.
type field struct {
	conversion conversion
	prefix     uint8 // the size of the value's length prefix, if it has one
	size       int   // the value's fixed size, if it has no prefix
	output     int   // where its Value goes, unless it is skipped

	compressed    bool
	generated     bool // or hidden
	length, scale int
	jsonIndex     int // among the table's binary JSON columns, or -1
	charset       *charset.Charset
	labels        [][]byte
	name          string
}

// A conversion turns a stored value into a change.Value.
type conversion uint8

const (
	skip conversion = iota
	asSigned
	asUnsigned
	asYear
	asTwoDigitYear
	asBit
	asFloat
	asDouble
	asDecimal
	asDate
	asTime
	asDateTime
	asTimestamp
	asOldTime
	asOldDateTime
	asOldTimestamp
	asText
	asChar
	asEnum
	asSet
	asJSON
	asBytes
	asBinary
	asGeometry
	asVector
	asUUID
	asInet4
	asInet6
)

var conversions = [...]conversion{
	change.TinyInt: asSigned, change.SmallInt: asSigned, change.MediumInt: asSigned, change.Int: asSigned, change.BigInt: asSigned,
	change.Year: asYear, change.Bit: asBit, change.Float: asFloat, change.Double: asDouble, change.Decimal: asDecimal,
	change.Date: asDate, change.Time: asTime, change.DateTime: asDateTime, change.Timestamp: asTimestamp,
	change.Char: asChar, change.VarChar: asText, change.Text: asText, change.JSON: asJSON,
	change.UUID: asUUID, change.Inet4: asInet4, change.Inet6: asInet6, change.Enum: asEnum, change.Set: asSet,
	change.Binary: asBinary, change.VarBinary: asBytes, change.Blob: asBytes, change.Geometry: asGeometry, change.Vector: asVector,
}

// NewLayout checks a table map against the table's definition, and fails if they disagree.
// The map may have more columns than the definition. The caller must have checked that
// those are the server's hidden columns, which come last. wanted lists the columns to
// decode, each once. Direct encoding needs them in ascending order.
func NewLayout(m *TableMap, columns []change.Column, wanted []int) (*Layout, error) {
	if m.unreadable != nil {
		return nil, m.unreadable
	}
	if len(columns) > m.Width() {
		return nil, fmt.Errorf("%s has %d columns in the binlog and %d in the table's definition", m.Name, m.Width(), len(columns))
	}
	l := &Layout{table: m.Name, fields: make([]field, m.Width()), wanted: len(wanted), jsonStyle: jsonb.StyleOf(m.format.Version)}
	l.knowsNoDup = m.format.MariaDB && m.format.Version >= 110400
	for i := range l.fields {
		mapped := &m.columns[i]
		f := field{
			prefix: uint8(mapped.prefix), size: mapped.size, compressed: mapped.storage.isCompressed(),
			length: mapped.length, scale: mapped.scale, jsonIndex: -1, name: "hidden", generated: true,
		}
		if i < len(columns) {
			if err := m.match(i, &columns[i]); err != nil {
				return nil, err
			}
			f.name, f.generated = columns[i].Name, columns[i].Generated
			f.sizeOldTemporal(mapped.storage, columns[i].Scale)
		} else {
			f.sizeOldTemporal(mapped.storage, scalar.MaxScale) // a period column of system versioning
		}
		if mapped.storage == storedJSON {
			f.jsonIndex = l.jsonColumns
			l.jsonColumns++
		}
		l.fields[i] = f
	}
	l.strides = stridesOf(l.fields)
	for output, i := range wanted {
		if i < 0 || i >= len(columns) || l.fields[i].conversion != skip {
			return nil, fmt.Errorf("the columns selected from %s include a duplicate, or one that is not among its %d columns", m.Name, len(columns))
		}
		l.fields[i].output = output
		if err := l.fields[i].choose(&m.columns[i], &columns[i]); err != nil {
			return nil, l.columnError(i, err)
		}
	}
	return l, nil
}

func (f *field) sizeOldTemporal(s storage, scale int) {
	switch s {
	case storedOldTime:
		f.scale, f.size = scale, scalar.OldTimeSize(scale)
	case storedOldDateTime:
		f.scale, f.size = scale, scalar.OldDateTimeSize(scale)
	case storedOldTimestamp:
		f.scale, f.size = scale, 4+scalar.FractionSize(scale)
	}
}

// choose decides how to decode a column whose definition matches the map.
func (f *field) choose(mapped *mappedColumn, c *change.Column) error {
	f.conversion = conversions[c.Type]
	switch {
	case isInteger(c.Type) && c.Unsigned:
		f.conversion = asUnsigned
	case c.Type == change.Year && c.Declared == "year(2)":
		f.conversion = asTwoDigitYear
	case mapped.storage == storedOldTime:
		f.conversion = asOldTime
	case mapped.storage == storedOldDateTime:
		f.conversion = asOldDateTime
	case mapped.storage == storedOldTimestamp:
		f.conversion = asOldTimestamp
	case c.Type == change.JSON && storages[mapped.storage].typ == change.Text: // MariaDB's
		f.conversion, f.charset = asText, cmp.Or(mapped.charset, charset.Lookup(c.Charset), charset.Lookup("utf8mb4"))
	case isText(c.Type):
		f.charset = cmp.Or(charset.Lookup(c.Charset), mapped.charset)
		if f.charset == nil {
			return fmt.Errorf("its character set %q is unknown", c.Charset)
		}
		// MariaDB does not log the old_mode that decides which of the two "utf8" means, but
		// every valid utf8mb3 value reads the same in both.
		if f.charset.Name == "utf8mb3" {
			f.charset = charset.Lookup("utf8mb4")
		}
	case isLabelled(c.Type):
		// Logged labels are exact, while servers print '?' for some characters of
		// a label when they are asked for a definition.
		labels := mapped.labels
		if labels == nil {
			labels = c.Labels
		}
		if c.Type == change.Enum {
			f.labels = [][]byte{{}} // index 0 is the empty string stored for an invalid value
		}
		for _, label := range labels {
			f.labels = append(f.labels, []byte(label))
		}
	}
	return nil
}

func (l *Layout) columnError(column int, err error) error {
	return fmt.Errorf("column %d (%s) of %s: %w", column+1, l.fields[column].name, l.table, err)
}
