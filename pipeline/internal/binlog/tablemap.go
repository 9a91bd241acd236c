package binlog

import (
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/scalar"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
)

// A storage is a column's type as the binlog numbers it.
type storage uint8

const (
	storedTiny              storage = 1
	storedShort             storage = 2
	storedLong              storage = 3
	storedFloat             storage = 4
	storedDouble            storage = 5
	storedOldTimestamp      storage = 7
	storedLongLong          storage = 8
	storedInt24             storage = 9
	storedDate              storage = 10
	storedOldTime           storage = 11
	storedOldDateTime       storage = 12
	storedYear              storage = 13
	storedNewDate           storage = 14
	storedVarChar           storage = 15
	storedBit               storage = 16
	storedTimestamp         storage = 17
	storedDateTime          storage = 18
	storedTime              storage = 19
	storedTypedArray        storage = 20 // the hidden column of a multi-valued index
	storedCompressedBlob    storage = 140
	storedCompressedVarChar storage = 141
	storedVector            storage = 242
	storedJSON              storage = 245
	storedDecimal           storage = 246
	storedEnum              storage = 247
	storedSet               storage = 248
	storedBlob              storage = 252
	storedString            storage = 254
	storedGeometry          storage = 255
)

// storages gives the type that is assumed for each storage until more is known, and the
// size of its values before any fraction, if that is fixed.
var storages = [256]struct {
	typ  change.Type
	size int
}{
	storedTiny:              {change.TinyInt, 1},
	storedShort:             {change.SmallInt, 2},
	storedInt24:             {change.MediumInt, 3},
	storedLong:              {change.Int, 4},
	storedLongLong:          {change.BigInt, 8},
	storedYear:              {change.Year, 1},
	storedFloat:             {change.Float, 4},
	storedDouble:            {change.Double, 8},
	storedDate:              {change.Date, 3},
	storedNewDate:           {change.Date, 3},
	storedTime:              {change.Time, 3},
	storedDateTime:          {change.DateTime, 5},
	storedTimestamp:         {change.Timestamp, 4},
	storedOldTime:           {typ: change.Time},
	storedOldDateTime:       {typ: change.DateTime},
	storedOldTimestamp:      {typ: change.Timestamp},
	storedBit:               {typ: change.Bit},
	storedDecimal:           {typ: change.Decimal},
	storedEnum:              {typ: change.Enum},
	storedSet:               {typ: change.Set},
	storedString:            {typ: change.Char},
	storedVarChar:           {typ: change.VarChar},
	storedCompressedVarChar: {typ: change.VarChar},
	storedBlob:              {typ: change.Text},
	storedCompressedBlob:    {typ: change.Text},
	storedJSON:              {typ: change.JSON},
	storedTypedArray:        {typ: change.JSON},
	storedGeometry:          {typ: change.Geometry},
	storedVector:            {typ: change.Vector},
}

func (s storage) isOldTemporal() bool {
	return s == storedOldTime || s == storedOldDateTime || s == storedOldTimestamp
}

func (s storage) isCompressed() bool {
	return s == storedCompressedBlob || s == storedCompressedVarChar
}

// TableMap is what the binlog says about a table ahead of its rows. It is
// immutable and does not alias the event.
type TableMap struct {
	Name change.TableName

	format  Format
	columns []mappedColumn
	named   bool // binlog_row_metadata=FULL
	key     []int
	// unreadable is the error for a column of unknown type. Only NewLayout returns it, so
	// that a table which is not captured cannot stop the stream.
	unreadable error
}

// A mappedColumn is a column as a table map describes it.
type mappedColumn struct {
	storage  storage
	nullable bool
	// A value has size bytes, or has a length prefix of prefix bytes. Both are 0 for the
	// old temporal types, whose size only the definition can tell.
	size, prefix int
	// length is in bytes for strings, and otherwise as in change.Column.
	length, scale int

	// The rest is optional metadata.
	name                string
	signKnown, unsigned bool
	collation           uint16
	charset             *charset.Charset // nil if the collation is not logged or not known
	labels              []string         // in UTF-8
	shape               uint64           // of a geometry
}

// Width returns the number of columns, hidden ones included.
func (m *TableMap) Width() int { return len(m.columns) }

// ParseTableMap reads the body of a TableMapEvent.
func ParseTableMap(f Format, body []byte) (*TableMap, error) {
	c := cursor{rest: body}
	c.take(tableIDSize + 2) // and flags
	m := &TableMap{format: f, Name: change.TableName{Database: readName(&c), Name: readName(&c)}}
	types := c.take(c.packed())
	metadata := cursor{rest: c.take(c.packed())}
	nullable := bitmap(c.take(uint64(bitmapSize(len(types)))))
	if c.failed || len(types) == 0 || len(types) > maxColumns {
		return nil, damaged(TableMapEvent)
	}
	m.columns = make([]mappedColumn, len(types))
	for i, number := range types {
		if storages[number].typ == 0 {
			m.unreadable = fmt.Errorf("column %d of %s has type %d in the binlog, which Millrace cannot read: "+
				"change the column's type or exclude the table", i+1, m.Name, number)
			clear(m.columns) // their metadata can no longer be checked
			return m, nil
		}
		column := &m.columns[i]
		column.storage, column.nullable = storage(number), nullable.has(i)
		if !column.readMetadata(&metadata) {
			metadata.fail()
		}
	}
	if metadata.failed || metadata.more() || !m.readOptional(&c) {
		return nil, damaged(TableMapEvent)
	}
	return m, nil
}

func readName(c *cursor) string {
	name := c.take(c.uint(1))
	if terminator := c.uint(1); terminator != 0 {
		c.fail()
	}
	return string(name)
}

// readMetadata reads the sizes that go with the column's type and reports
// whether a server could have written them.
func (m *mappedColumn) readMetadata(c *cursor) bool {
	next := func() int { return int(c.uint(1)) }
	m.size = storages[m.storage].size
	switch m.storage {
	case storedFloat, storedDouble:
		return next() == m.size
	case storedTime, storedDateTime, storedTimestamp:
		m.scale = next()
		m.size += scalar.FractionSize(m.scale)
		return m.scale <= scalar.MaxScale
	case storedDecimal:
		m.length, m.scale = next(), next()
		if m.length == 0 || m.scale > m.length {
			return false
		}
		m.size = scalar.DecimalSize(m.length, m.scale)
	case storedBit:
		m.length = next() + 8*next()
		m.size = bitmapSize(m.length)
		return m.length >= 1 && m.length <= 64
	case storedBlob, storedCompressedBlob, storedJSON, storedGeometry, storedVector:
		m.prefix = next()
		return m.prefix >= 1 && m.prefix <= 4
	case storedVarChar:
		m.setStringLength(int(c.uint(2)))
	case storedCompressedVarChar:
		m.setStringLength(int(c.uint(2)))
		m.length-- // the byte that names the method
		return m.length >= 0
	case storedString, storedEnum, storedSet:
		return m.readStringMetadata(next(), next())
	case storedTypedArray:
		m.prefix = 4
		switch element := storage(next()); element {
		case storedVarChar:
			c.take(3)
		case storedDecimal:
			c.take(2)
		case storedTime, storedDateTime, storedTimestamp:
			c.take(1)
		}
	}
	return true
}

// readStringMetadata tells CHAR, ENUM and SET apart, which share a type number.
// Two inverted bits of the real type carry the top of a CHAR's length.
func (m *mappedColumn) readStringMetadata(realType, length int) bool {
	const lengthBits = 0x30
	length |= (^realType & lengthBits) << 4
	m.storage = storage(realType | lengthBits)
	switch m.storage {
	case storedString:
		m.setStringLength(length)
		return true
	case storedEnum:
		m.size = length
		return length == 1 || length == 2
	case storedSet:
		m.size = length
		return length >= 1 && length <= 8
	}
	return false
}

func (m *mappedColumn) setStringLength(length int) {
	m.length, m.prefix = length, 1
	if length > 255 {
		m.prefix = 2
	}
}
