package binlog

import (
	"math"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
)

// Fields of a table map's optional metadata. Most list one entry for each
// column of some kind, without saying which columns those are.
const (
	optionalSigns             = 1
	optionalDefaultCollation  = 2
	optionalCollations        = 3
	optionalNames             = 4
	optionalSetLabels         = 5
	optionalEnumLabels        = 6
	optionalShapes            = 7
	optionalKey               = 8
	optionalPrefixedKey       = 9
	optionalLabelledCollation = 10
	optionalLabelCollations   = 11
	optionalDimensions        = 13
)

// readOptional reads what binlog_row_metadata adds and reports whether it fits
// the columns.
func (m *TableMap) readOptional(c *cursor) bool {
	var seen [256]bool
	for c.more() {
		field := c.uint(1)
		value := cursor{rest: c.take(c.packed())}
		if c.failed || seen[field] {
			return false
		}
		seen[field] = true
		m.readOptionalField(field, &value)
		if value.failed || value.more() {
			return false
		}
	}
	for _, column := range m.where(storedEnum, storedSet) {
		if column.charset == nil {
			column.labels = nil
		}
		for i, label := range column.labels {
			column.labels[i] = string(column.charset.AppendUTF8(nil, []byte(label)))
		}
	}
	return true
}

func (m *TableMap) readOptionalField(field uint64, c *cursor) {
	switch field {
	case optionalSigns:
		m.readSigns(c)
	case optionalDefaultCollation, optionalCollations:
		m.readCollations(c, m.withCollation(), field == optionalDefaultCollation)
	case optionalLabelledCollation, optionalLabelCollations:
		m.readCollations(c, m.where(storedEnum, storedSet), field == optionalLabelledCollation)
	case optionalNames:
		m.named = true
		for i := range m.columns {
			m.columns[i].name = string(c.take(c.packed()))
		}
	case optionalSetLabels:
		readLabels(c, m.where(storedSet))
	case optionalEnumLabels:
		readLabels(c, m.where(storedEnum))
	case optionalShapes:
		for _, column := range m.where(storedGeometry) {
			column.shape = c.packed()
		}
	case optionalDimensions:
		for _, column := range m.where(storedVector) {
			column.length = int(min(c.packed(), math.MaxInt32))
		}
	case optionalKey, optionalPrefixedKey:
		m.readKey(c, field == optionalPrefixedKey)
	default:
		c.rest = nil
	}
}

// where returns the columns that have one of the given storages.
func (m *TableMap) where(kinds ...storage) (columns []*mappedColumn) {
	var chosen [256]bool
	for _, kind := range kinds {
		chosen[kind] = true
	}
	for i := range m.columns {
		if chosen[m.columns[i].storage] {
			columns = append(columns, &m.columns[i])
		}
	}
	return columns
}

func (m *TableMap) withCollation() []*mappedColumn {
	if m.format.MariaDB {
		return m.where(storedString, storedVarChar, storedBlob, storedCompressedVarChar, storedCompressedBlob, storedGeometry)
	}
	return m.where(storedString, storedVarChar, storedBlob, storedVector)
}

// yearSignVersion is a MySQL version from which YEAR is known to have a bit
// among the signs. Early 8.0 releases gave it none.
const yearSignVersion = 80033

// readSigns reads a bit for each numeric column. Where YEAR may or may not count as
// one, a sign is known only if every possible interpretation agrees on it.
func (m *TableMap) readSigns(c *cursor) {
	signs := c.take(uint64(len(c.rest)))
	numeric := []storage{storedTiny, storedShort, storedInt24, storedLong, storedLongLong, storedFloat, storedDouble, storedDecimal}
	readings := [][]*mappedColumn{m.where(append(numeric, storedYear)...)}
	if !m.format.MariaDB && m.format.Version < yearSignVersion {
		readings = append(readings, m.where(numeric...))
	}
	unsigned := func(i int) bool { return signs[i>>3]<<(i&7)&0x80 != 0 }
	first := true
	for _, columns := range readings {
		fits := len(signs) == bitmapSize(len(columns))
		for i := 0; fits && i < 8*len(signs); i++ {
			if i >= len(columns) {
				fits = !unsigned(i)
			} else if len(readings) > 1 && columns[i].storage == storedYear {
				fits = unsigned(i)
			}
		}
		if !fits {
			continue
		}
		for i, column := range columns {
			column.signKnown = first || column.unsigned == unsigned(i)
			column.unsigned = unsigned(i)
		}
		first = false
	}
	if first {
		c.fail()
	}
}

// readCollations reads one collation for each column, or a default and then the
// columns that differ from it.
func (m *TableMap) readCollations(c *cursor, columns []*mappedColumn, withDefault bool) {
	set := func(column *mappedColumn, id uint64) {
		if id > math.MaxUint16 {
			c.fail()
		}
		column.collation, column.charset = uint16(id), charset.ByCollationID(uint16(id), m.format.MariaDB)
	}
	if !withDefault {
		for _, column := range columns {
			set(column, c.packed())
		}
		return
	}
	id := c.packed()
	for _, column := range columns {
		set(column, id)
	}
	for c.more() {
		if i := c.packed(); i < uint64(len(columns)) {
			set(columns[i], c.packed())
		} else {
			c.fail()
		}
	}
}

func readLabels(c *cursor, columns []*mappedColumn) {
	for _, column := range columns {
		n := c.packed()
		if n > math.MaxUint16 || storages[column.storage].typ == change.Set && n > 64 {
			c.fail()
		}
		for ; n > 0 && !c.failed; n-- {
			column.labels = append(column.labels, string(c.take(c.packed())))
		}
	}
}

func (m *TableMap) readKey(c *cursor, withPrefixes bool) {
	for c.more() {
		i := c.packed()
		if i >= uint64(len(m.columns)) {
			c.fail()
			return
		}
		m.key = append(m.key, int(i))
		if withPrefixes {
			c.packed()
		}
	}
}
