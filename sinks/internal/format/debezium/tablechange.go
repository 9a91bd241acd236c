package debezium

import (
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

func (o *Options) schemaChangeSchemas() (key, value connect.Schema) {
	const shared = "io.debezium.connector.schema."
	record := func(name string, fields ...connect.Schema) connect.Schema {
		return connect.Schema{Type: connect.Struct, Name: name, Version: 1, Fields: fields}
	}
	list := func(field connect.Schema, items connect.Schema) connect.Schema {
		field.Items = &items
		return field
	}
	text := connect.Schema{Type: connect.String}
	column := record(shared+"Column",
		required("name", connect.String), required("jdbcType", connect.Int32), optional("nativeType", connect.Int32),
		required("typeName", connect.String), optional("typeExpression", connect.String), optional("charsetName", connect.String),
		optional("length", connect.Int32), optional("scale", connect.Int32), required("position", connect.Int32),
		optional("optional", connect.Boolean), optional("autoIncremented", connect.Boolean), optional("generated", connect.Boolean),
		optional("comment", connect.String), optional("defaultValueExpression", connect.String), list(optional("enumValues", connect.Array), text))
	table := record(shared+"Table",
		optional("defaultCharsetName", connect.String), list(optional("primaryKeyColumnNames", connect.Array), text),
		list(required("columns", connect.Array), column), optional("comment", connect.String))
	table.Field, table.Optional = "table", true
	changed := record(shared+"Change", required("type", connect.String), required("id", connect.String), table)

	return record(o.connectorName("SchemaChangeKey"), required("databaseName", connect.String)),
		record(o.connectorName("SchemaChangeValue"),
			o.sourceSchema(), required("ts_ms", connect.Int64), optional("databaseName", connect.String), optional("schemaName", connect.String),
			optional("ddl", connect.String), list(required("tableChanges", connect.Array), changed))
}

// tableChange returns an item of tableChanges.
func tableChange(kind change.StatementKind, changed change.TableChange) connect.Value {
	verb, table := "ALTER", connect.Null
	switch kind {
	case change.CreateTable:
		verb = "CREATE"
	case change.DropTable:
		verb = "DROP"
	}
	if t := changed.New; t != nil {
		var key, columns []connect.Value
		for _, i := range t.Key {
			key = append(key, connect.Text(t.Columns[i].Name))
		}
		for i := range t.Columns {
			columns = append(columns, columnChange(&t.Columns[i], i))
		}
		table = connect.Of(connect.Null, connect.Of(key...), connect.Of(columns...), connect.Null)
	}
	return connect.Of(connect.Text(verb), connect.Text(quote(changed.Name, `"`)), table)
}

// jdbcTypes holds the numbers of java.sql.Types. A type that is not here is OTHER.
var jdbcTypes = map[change.Type]int64{
	change.TinyInt: -6, change.SmallInt: 5, change.MediumInt: 4, change.Int: 4, change.Year: 4, change.BigInt: -5,
	change.Float: 6, change.Double: 8, change.Decimal: 3, change.Bit: -7,
	change.Char: 1, change.Enum: 1, change.Set: 1, change.VarChar: 12, change.Text: 12,
	change.Binary: -2, change.VarBinary: -3, change.Blob: 2004,
	change.Date: 91, change.Time: 92, change.DateTime: 93, change.Timestamp: 2014,
}

const jdbcOther = 1111

func columnChange(c *change.Column, index int) connect.Value {
	jdbcType, known := jdbcTypes[c.Type]
	if !known {
		jdbcType = jdbcOther
	}
	charset, labels := connect.Null, connect.Null
	if c.Charset != "" {
		charset = connect.Text(c.Charset)
	}
	if c.Labels != nil {
		labels = connect.Of()
		for _, label := range c.Labels {
			labels.Members = append(labels.Members, connect.Text("'"+strings.ReplaceAll(label, "'", "''")+"'"))
		}
	}
	typeName := connect.Text(typeName(c))
	length, scale := sizes(c)
	return connect.Of(connect.Text(c.Name), connect.Number(jdbcType), connect.Null, typeName, typeName, charset, length, scale,
		connect.Number(int64(index+1)), boolean(c.Nullable), boolean(c.AutoIncrement), boolean(c.AutoIncrement),
		connect.Null, defaultExpression(c), labels)
}

func typeName(c *change.Column) string {
	name, _, _ := strings.Cut(strings.ReplaceAll(c.Declared, "(", " "), " ")
	if name == "geomcollection" {
		return "GEOMETRYCOLLECTION"
	}
	if c.Unsigned && c.Type != change.Year && c.Type != change.Bit {
		name += " unsigned"
		if strings.HasSuffix(c.Declared, " zerofill") {
			name += " zerofill"
		}
	}
	return strings.ToUpper(name)
}

func sizes(c *change.Column) (length, scale connect.Value) {
	unlessZero := func(n int) connect.Value {
		if n == 0 {
			return connect.Null
		}
		return connect.Number(int64(n))
	}
	switch {
	case c.Type == change.Time || isDated(c.Type):
		return unlessZero(c.Scale), connect.Null
	case c.Type == change.Enum || strings.HasPrefix(c.Declared, "tinyint(1)"):
		return connect.Number(1), connect.Null
	case c.Type == change.Set:
		return unlessZero(max(2*len(c.Labels)-1, 0)), connect.Null
	case c.Length > 0 && (c.Type == change.Decimal || c.Type == change.Float || c.Type == change.Double):
		return unlessZero(c.Length), connect.Number(int64(c.Scale))
	}
	return unlessZero(c.Length), connect.Null
}

func defaultExpression(c *change.Column) connect.Value {
	switch {
	case c.Default == nil:
		return connect.Null
	case c.Type == change.Bit:
		return connect.Text(strings.Trim(*c.Default, "b'"))
	case isDated(c.Type) && *c.Default == currentTimestamp:
		return connect.Text("1970-01-01 00:00:00")
	}
	return connect.Text(strings.ToValidUTF8(*c.Default, "?"))
}

func boolean(b bool) connect.Value {
	if b {
		return connect.Number(1)
	}
	return connect.Number(0)
}
