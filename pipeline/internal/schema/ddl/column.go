package ddl

import (
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// maxColumnTokens bounds what reaches the parser from one column.
const maxColumnTokens = 100

// foreignTypes are the types that the parser does not know, or would confuse with its own.
var foreignTypes = []string{
	"GEOMETRY", "POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON",
	"GEOMETRYCOLLECTION", "GEOMCOLLECTION", "UUID", "INET4", "INET6", "VECTOR", "YEAR", "JSON",
}

// columnName reads a column name, which on old servers may be qualified by a table name.
func (r reader) columnName() string {
	r.Take(".")
	name := r.Name()
	for r.Take(".") {
		name = r.Name()
	}
	return name
}

// column is the pre-pass over a column's type and attributes. Whatever it neither
// records in c nor drops goes to the parser, which rejects anything that it does not
// know.
func (r reader) column(c *Column) {
	reduced := []string{r.columnType(c)}
	for !r.AtClauseEnd() && !r.At("PARTITION BY", "REMOVE PARTITIONING") {
		switch token := r.Peek(0); {
		case r.notedAttribute(c), r.idleAttribute():
		case r.Take("SERIAL DEFAULT VALUE"):
			reduced = append(reduced, "SERIAL DEFAULT VALUE")
		case r.Take("("):
			reduced = append(reduced, r.sizes())
		case token.Kind == lex.Word && len(reduced) < maxColumnTokens:
			reduced = append(reduced, r.Next().Text)
		default:
			r.Unexpected()
		}
	}
	if c.national {
		c.Charset = "utf8mb3"
	}
	c.reduced, c.indexesBefore = strings.Join(reduced, " "), len(r.Indexes)
	r.Columns = append(r.Columns, c)
	r.checkSize()
}

// sizes reads the rest of (M) or (M,D). The server ignores a fraction in M.
func (r reader) sizes() string {
	size := func() string {
		if r.Peek(0).Kind != lex.Number {
			r.Unexpected()
		}
		whole, _, _ := strings.Cut(r.Next().Text, ".")
		return whole
	}
	text := "(" + size()
	if r.Take(",") {
		text += "," + size()
	}
	r.Expect(")")
	return text + ")"
}

// columnType reads the first word of a type and returns it, or a stand-in.
func (r reader) columnType(c *Column) string {
	oracle, maxDB := r.dialect.MariaDB && r.dialect.Has(lex.Oracle), r.dialect.Has(lex.MaxDB)
	sized := r.Peek(1).Is("(")
	if r.Peek(1).Is(".") {
		schema := strings.ToLower(r.Name())
		oracle, maxDB = schema == "oracle_schema", schema == "maxdb_schema"
		r.Next()
	}
	switch {
	case r.At(foreignTypes...):
		c.Type, c.standsIn = strings.ToLower(r.Next().Text), true
		return "INT"
	case r.At("ENUM", "SET"):
		c.Type, c.standsIn = strings.ToLower(r.Next().Text), true
		r.labels(c)
		return "CHAR"
	case r.At("NATIONAL", "NCHAR", "NVARCHAR"):
		c.national = true
	case r.Take("LONG CHARACTER VARYING", "LONG CHAR VARYING"):
		return "MEDIUMTEXT"
	case oracle && r.Take("DATE"), maxDB && r.Take("TIMESTAMP"):
		return "DATETIME"
	case r.Take("VARCHAR2"):
		return "VARCHAR"
	case r.Take("RAW"):
		return "VARBINARY"
	case r.Take("CLOB"):
		return "LONGTEXT"
	case oracle && !sized && r.Take("BLOB"):
		return "LONGBLOB"
	case sized && r.Take("NUMBER"):
		return "DECIMAL"
	case r.Take("NUMBER"):
		return "DOUBLE"
	case r.Peek(0).Kind != lex.Word:
		r.Unexpected()
	}
	return r.Next().Text
}

func (r reader) labels(c *Column) {
	r.Expect("(")
	for more := true; more; more = r.Take(",") {
		if kind := r.Peek(0).Kind; kind != lex.String && kind != lex.Bytes {
			r.Unexpected()
		}
		c.Labels = append(c.Labels, r.Next())
	}
	r.Expect(")")
}

func (r reader) notedAttribute(c *Column) bool {
	switch {
	case r.Take("DEFAULT"):
		c.Default = r.defaultValue()
	case r.charsetOption(&c.Charset):
	case r.Take("ASCII"):
		c.Charset = "latin1"
	case r.Take("UNICODE"):
		c.Charset = "ucs2"
	case r.Take("BYTE"):
		c.Charset = "binary"
	case r.Take("ON UPDATE"):
		c.OnUpdate = r.defaultValue().Now
	case r.Take("GENERATED ALWAYS AS", "AS"):
		c.Generated, c.RowStart, c.RowEnd = true, r.Take("ROW START"), r.Take("ROW END")
		if !c.RowStart && !c.RowEnd {
			r.Skip()
		}
	case r.Take("CLUSTERING KEY", "CLUSTERING"): // TokuDB
		c.clustering = true
	case r.Take("COMPRESSED = ZLIB", "COMPRESSED"):
		c.Compressed = true
	case r.Take("WITH SYSTEM VERSIONING"):
		c.Versioned = true
	case r.Take("FIRST"):
		c.First = true
	case r.Take("AFTER"):
		c.After = r.Name()
	case r.At("REFERENCES", "CONSTRAINT") && !r.Peek(1).Is("CHECK") && !r.Peek(2).Is("CHECK"):
		r.references(c)
	default:
		return false
	}
	return true
}

func (r reader) idleAttribute() bool {
	switch {
	case r.Take("VISIBLE", "INVISIBLE", "VIRTUAL", "STORED", "PERSISTENT", "BINARY", "NOT SECONDARY", "NOT ENFORCED", "ENFORCED",
		"ENABLE", "WITHOUT SYSTEM VERSIONING"):
	case r.Take("WITH COMPRESSION_DICTIONARY"): // Percona Server
		r.Name()
	case r.Take("COMMENT", "SRID", "COLUMN_FORMAT", "STORAGE", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE", "CHECK", "CONSTRAINT CHECK"):
		r.Take("=")
		r.Skip()
	case r.Take("CONSTRAINT"):
		r.Name()
	case r.Peek(0).IsName() && r.Peek(1).Is("="):
		r.Next()
		r.Next()
		r.Skip()
	default:
		return false
	}
	return true
}

// references reads a column's own foreign key, which MySQL ignored until 9.0.
func (r reader) references(c *Column) {
	index := Index{Parts: []Part{{Column: c.Name}}, Foreign: true}
	if r.Take("CONSTRAINT") && !r.At("REFERENCES") {
		index.Name = r.Name()
	}
	r.Expect("REFERENCES")
	r.tableName()
	if r.At("(") {
		r.Skip()
	}
	for r.Take("MATCH", "ON DELETE", "ON UPDATE") {
		r.Expect("FULL", "PARTIAL", "SIMPLE", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT", "NO ACTION")
	}
	if r.dialect.MariaDB || r.version >= 90000 {
		r.Indexes = append(r.Indexes, index)
	}
}

// defaultValue reads what follows DEFAULT. To MariaDB a literal in brackets is
// a literal; to MySQL it is an expression.
func (r reader) defaultValue() Default {
	value := Default{Given: true, Null: r.At("NULL")}
	brackets := 0
	for r.dialect.MariaDB && brackets < lex.MaxDepth && r.Take("(") {
		brackets++
	}
	value.Introduced = r.Peek(0).Kind == lex.Word && strings.HasPrefix(r.Peek(0).Text, "_")
	if r.Take("CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP") {
		value.Now = true
		if r.At("(") {
			r.Skip()
		}
	} else {
		value.Literal = r.literal()
		if value.Literal.Kind == lex.End && brackets == 0 {
			r.operand()
		}
	}
	for ; brackets > 0; brackets-- {
		for !r.Done() && !r.At(")") {
			value = Default{Given: true}
			r.Skip()
		}
		r.Expect(")")
	}
	return value
}

// operand skips NULL, a bracketed expression, a CASE, a name or a call.
func (r reader) operand() {
	if r.Take("CASE") {
		for depth := 1; depth > 0 && !r.Done(); r.Skip() {
			if r.At("CASE") {
				depth++
			} else if r.At("END") {
				depth--
			}
		}
		return
	}
	r.Take("NEXT VALUE FOR", "PREVIOUS VALUE FOR")
	for r.Take("-", "+", "@") {
	}
	named := r.Peek(0).IsName()
	for r.Skip(); r.Take("."); {
		r.Skip()
	}
	if named && r.At("(") {
		r.Skip()
	}
}

// literal reads a literal, if one comes next.
func (r reader) literal() lex.Token {
	first, second := r.Peek(0), r.Peek(1)
	var introduced *charset.Charset
	binary := first.Is("_BINARY")
	switch {
	case r.Take("TRUE"):
		return lex.Token{Kind: lex.Number, Text: "1"}
	case r.Take("FALSE"):
		return lex.Token{Kind: lex.Number, Text: "0"}
	case r.At("{") && r.Peek(2).Kind == lex.String && r.Peek(3).Is("}"): // ODBC's {d '2020-01-02'}
		_, _, value, _ := r.Next(), r.Next(), r.Next(), r.Next()
		return value
	case r.At("-", "+") && second.Kind == lex.Number:
		return lex.Token{Kind: lex.Number, Text: strings.TrimPrefix(r.Next().Text, "+") + r.Next().Text}
	case first.Kind == lex.Word && (second.Kind == lex.String || second.Kind == lex.Bytes):
		// An introducer, or N, DATE, TIME or TIMESTAMP.
		if name, ok := strings.CutPrefix(r.Next().Text, "_"); ok && !binary {
			introduced = charset.Lookup(strings.ToLower(name))
		}
	case first.Kind != lex.String && first.Kind != lex.Number && first.Kind != lex.Bytes:
		return lex.Token{}
	}
	value := r.Next()
	if value.Kind == lex.String {
		text, raw := []byte(value.Text), []byte(value.Raw)
		for r.Peek(0).Kind == lex.String {
			next := r.Next()
			text, raw = append(text, next.Text...), append(raw, next.Raw...)
		}
		value.Text, value.Raw = string(text), string(raw)
	} else {
		value.Raw = value.Text
	}
	switch {
	case binary:
		return lex.Token{Kind: lex.Bytes, Text: value.Raw}
	case introduced != nil:
		return lex.Token{Kind: lex.String, Text: lex.ToUTF8(introduced, value.Raw), Raw: value.Raw}
	case value.Text == "" && r.dialect.MariaDB && r.dialect.Has(lex.EmptyStringIsNull):
		return lex.Token{Kind: lex.Word, Text: "NULL"}
	}
	return value
}
