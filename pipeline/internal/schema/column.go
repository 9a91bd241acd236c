package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
)

const (
	binary           = "binary"
	compressedSuffix = " /*M!100301 COMPRESSED*/"
)

var errUnknownCharset = errors.New("it inherits a default character set that is not known")

var integers = map[string]struct {
	kind             change.Type
	signed, unsigned int // default display widths
}{
	"tinyint": {change.TinyInt, 4, 3}, "smallint": {change.SmallInt, 6, 5}, "mediumint": {change.MediumInt, 9, 8},
	"int": {change.Int, 11, 10}, "bigint": {change.BigInt, 20, 20},
}

var plainTypes = map[string]change.Type{
	"date": change.Date, "time": change.Time, "datetime": change.DateTime, "timestamp": change.Timestamp, "year": change.Year,
	"bit": change.Bit, "vector": change.Vector, "json": change.JSON, "uuid": change.UUID, "inet4": change.Inet4, "inet6": change.Inet6,
	"geometry": change.Geometry, "point": change.Geometry, "linestring": change.Geometry, "polygon": change.Geometry,
	"multipoint": change.Geometry, "multilinestring": change.Geometry, "multipolygon": change.Geometry,
	"geometrycollection": change.Geometry, "geomcollection": change.Geometry,
}

// blobSizes are the four sizes of TEXT and BLOB.
var blobSizes = []struct {
	prefix string
	bytes  int64
}{{"tiny", 1<<8 - 1}, {"", 1<<16 - 1}, {"medium", 1<<24 - 1}, {"long", math.MaxUint32}}

func blobBytes(declared string) int64 {
	for _, size := range blobSizes {
		if strings.HasPrefix(declared, size.prefix+"text") || strings.HasPrefix(declared, size.prefix+"blob") {
			return size.bytes
		}
	}
	return 0
}

func isBlob(t change.Type) bool { return t == change.Text || t == change.Blob || t == change.Geometry }

func isSizedString(t change.Type) bool {
	return t == change.Char || t == change.VarChar || t == change.Binary || t == change.VarBinary
}

func maxBytes(charsetName string) int {
	if set := charset.Lookup(charsetName); set != nil {
		return max(set.MaxBytes, 1)
	}
	return 1
}

// define builds the column that the server would create from a definition.
func (e *editor) define(c *ddl.Column) (*field, error) {
	f := &field{source: c, rowEnd: c.RowEnd, Column: change.Column{
		Name: c.Name, Nullable: !c.NotNull && !c.RowStart && !c.RowEnd, AutoIncrement: c.AutoIncrement, Generated: c.Generated,
	}}
	switch _, integer := integers[c.Type]; {
	case c.Type == "json" && e.MariaDB:
		e.setString(f, change.Text, math.MaxUint32, cmp.Or(e.convertTo, "utf8mb4"), c.Compressed)
	case integer, c.Type == "float", c.Type == "double", c.Type == "decimal":
		e.setNumber(f, c)
	case plainTypes[c.Type] != 0:
		e.setPlain(f, c)
	default:
		if err := e.setCharacters(f, c); err != nil {
			return nil, err
		}
	}
	if f.Type == change.Timestamp && !e.explicitTimestamps && !c.Null && !c.Generated {
		f.Nullable = false
	}
	if e.described && c.AutoIncrement { // SHOW CREATE TABLE leaves out the NULL that a client has to write
		f.Nullable = !c.SaysNotNull
	}
	f.Default = e.defaultText(&f.Column, c.Default)
	// MariaDB gives a compressed column that is NOT NULL an empty default.
	if c.Compressed && !f.Nullable && !f.Generated && !c.Default.Given && !e.described {
		f.Default = new("")
	}
	return f, nil
}

func (e *editor) setNumber(f *field, c *ddl.Column) {
	f.Unsigned, f.Declared = c.Unsigned || c.Zerofill, c.Type
	switch c.Type {
	case "decimal":
		f.Type, f.Length, f.Scale = change.Decimal, cmp.Or(max(c.Length, 0), 10), max(c.Scale, 0)
	case "float", "double":
		f.Type = change.Float
		if c.Type == "double" {
			f.Type = change.Double
		}
		if c.Scale >= 0 {
			f.Length, f.Scale = c.Length, c.Scale
		}
	default:
		integer := integers[c.Type]
		width := integer.signed
		if f.Unsigned {
			width = integer.unsigned
		}
		f.Type, width = integer.kind, cmp.Or(max(c.Length, 0), width)
		if !e.mysqlSince(80019) || c.Zerofill || f.Type == change.TinyInt && width == 1 && !f.Unsigned {
			f.Declared += fmt.Sprintf("(%d)", width)
		}
	}
	if f.Length > 0 {
		f.Declared += fmt.Sprintf("(%d,%d)", f.Length, f.Scale)
	}
	if f.Unsigned {
		f.Declared += " unsigned"
	}
	if c.Zerofill {
		f.Declared += " zerofill"
	}
}

func (e *editor) setPlain(f *field, c *ddl.Column) {
	f.Type, f.Declared = plainTypes[c.Type], c.Type
	switch c.Type {
	case "time", "datetime", "timestamp":
		f.Scale = max(c.Scale, 0)
	case "bit":
		f.Length = max(c.Length, 1)
	case "vector":
		f.Length = cmp.Or(max(c.Length, 0), 2048)
	case "year":
		if e.MariaDB && c.Length == 2 {
			f.Declared = "year(2)"
		} else if !e.mysqlSince(80019) {
			f.Declared = "year(4)"
		}
	case "geometrycollection", "geomcollection":
		f.Declared = "geometrycollection"
		if e.mysqlSince(80011) {
			f.Declared = "geomcollection"
		}
	}
	if size := f.Scale + f.Length; size > 0 {
		f.Declared += fmt.Sprintf("(%d)", size)
	}
}

func (e *editor) setCharacters(f *field, c *ddl.Column) error {
	set := cmp.Or(c.Charset, e.layout.Charset)
	if e.convertTo != "" && set != binary {
		set = e.convertTo
	}
	if set == "" || set == ddl.DefaultCharset {
		return errUnknownCharset
	}
	switch bytes := blobBytes(c.Type); {
	case c.Type == "enum", c.Type == "set":
		return e.setLabels(f, c, set)
	case c.Type == "char" && c.Length < 0:
		e.setString(f, change.Char, 1, set, false)
	case c.Type == "char":
		e.setString(f, change.Char, int64(c.Length), set, false)
	case c.Type == "varchar":
		e.setString(f, change.VarChar, int64(c.Length), set, c.Compressed)
	case bytes == 0:
		return fmt.Errorf("unknown type %q", c.Type)
	case c.Length > 0, c.Length == 0 && e.mysqlSince(80000):
		e.setString(f, change.Text, int64(c.Length)*int64(maxBytes(set)), set, c.Compressed)
	case e.convertTo != "" && e.mysqlSince(80000) && c.Replaces != "" && bytes < math.MaxUint32:
		e.setString(f, change.Text, e.formerCharacters(c.Replaces)*int64(maxBytes(set)), set, c.Compressed)
	default:
		e.setString(f, change.Text, bytes, set, c.Compressed)
	}
	return nil
}

// formerCharacters is the size that MySQL gives a column that becomes a TEXT or BLOB in
// a statement with CONVERT TO. MySQL uses the old column's size, not the new type's.
func (e *editor) formerCharacters(name string) int64 {
	i := slices.IndexFunc(e.old.Columns, func(c change.Column) bool { return sameName(c.Name, name) })
	if i < 0 {
		return 0
	}
	old := e.old.Columns[i]
	if old.Type == change.JSON || old.Type == change.Geometry {
		return math.MaxUint32
	}
	return cmp.Or(blobBytes(old.Declared), int64(old.Length)) / int64(maxBytes(old.Charset))
}

// setString makes f a Char or VarChar of size characters, or a Text of size bytes. In
// the character set "binary", it uses the corresponding binary types.
func (e *editor) setString(f *field, kind change.Type, size int64, set string, compressed bool) {
	longest := int64(65535)
	if e.MariaDB {
		longest = 65532
	}
	if bytes := size * int64(maxBytes(set)); kind == change.VarChar && bytes > longest {
		kind, size = change.Text, bytes
	}
	f.Type, f.Charset, f.Length = kind, set, 0
	if set == binary {
		f.Type, f.Charset = binaryTwins[kind], ""
	}
	if kind == change.Text {
		i := 0
		for i < len(blobSizes)-1 && blobSizes[i].bytes < size {
			i++
		}
		f.Declared = blobSizes[i].prefix + f.Type.String()
	} else {
		f.Length, f.Declared = int(size), fmt.Sprintf("%s(%d)", f.Type, size)
	}
	if compressed {
		f.Declared += compressedSuffix
	}
}

var binaryTwins = map[change.Type]change.Type{change.Char: change.Binary, change.VarChar: change.VarBinary, change.Text: change.Blob}

// convert applies CONVERT TO, which keeps room for as many characters as before.
func (e *editor) convert(f *field) {
	compressed, was := strings.HasSuffix(f.Declared, compressedSuffix), f.Column
	switch f.Type {
	case change.Char, change.VarChar:
		e.setString(f, f.Type, int64(f.Length), e.convertTo, compressed)
	case change.Text:
		characters := blobBytes(f.Declared) / int64(maxBytes(f.Charset))
		e.setString(f, f.Type, characters*int64(maxBytes(e.convertTo)), e.convertTo, compressed)
	case change.Enum, change.Set:
		e.convertLabels(f)
	}
	f.Default = convertedDefault(&was, &f.Column)
}

// implyTimestampDefaults does what the server does without explicit_defaults_for_timestamp.
func (e *editor) implyTimestampDefaults() {
	first := slices.IndexFunc(e.fields, func(f *field) bool { return f.Type == change.Timestamp })
	for i, f := range e.fields {
		if e.explicitTimestamps || f.Type != change.Timestamp || f.Nullable || f.Generated || f.source == nil || f.source.Default.Given {
			continue
		}
		f.Default = new(moment{}.text(&f.Column))
		if i == first && !f.source.OnUpdate {
			f.Default = new(currentTimestamp)
		}
	}
}
