package debezium

import (
	"cmp"
	"errors"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

// Members of the envelope.
const (
	envelopeBefore = iota
	envelopeAfter
	envelopeSource
	envelopeTransaction
	envelopeOp
	envelopeMillis
	envelopeMicros
	envelopeNanos
	envelopeMembers
)

var envelopeFields = [envelopeMembers]connect.Schema{
	envelopeTransaction: {Field: "transaction", Type: connect.Struct, Optional: true, Name: "event.block", Version: 1, Fields: []connect.Schema{
		required("id", connect.String), required("total_order", connect.Int64), required("data_collection_order", connect.Int64),
	}},
	envelopeOp:     required("op", connect.String),
	envelopeMillis: optional("ts_ms", connect.Int64),
	envelopeMicros: optional("ts_us", connect.Int64),
	envelopeNanos:  optional("ts_ns", connect.Int64),
}

// table is what all of one table's messages share.
type table struct {
	database, name connect.Value
	columns        []column

	// keyNames are the members that precede the key's columns, and keyFields those that follow.
	keyNames, keyFields []connect.Value
	keySchema           connect.Schema
	// headerKeySchema lacks the keyFields, as Debezium writes its headers before any transform.
	headerKeySchema connect.Schema

	writeKey, writeValue connect.Writer
	// writeNoRow writes a delete that Flatten turns into a null with the row's schema.
	writeNoRow connect.Writer
	err        error
}

// describeTable returns a table without its writers, and the schema of its rows.
func (enc *encoder) describeTable(definition *change.Table) (*table, connect.Schema) {
	t := &table{database: connect.Text(definition.Database), name: connect.Text(definition.Name)}
	merging := enc.MergingOf(definition.TableName)
	row := connect.Schema{Type: connect.Struct, Optional: true, Name: enc.schemaPrefix(definition, merging.ValueName) + "Value"}
	t.keySchema = connect.Schema{Type: connect.Struct, Name: enc.schemaPrefix(definition, merging.KeyName) + "Key"}
	t.keyNames = addConstants(&t.keySchema, enc.KeyNames(definition.TableName))
	inKey := make([]bool, len(definition.Columns))
	for _, i := range definition.Key {
		inKey[i] = true
	}
	for i, c := range definition.Columns {
		c.Nullable = c.Nullable || enc.NullZeroDates && isDated(c.Type) && !inKey[i]
		schema, col := enc.describe(&c)
		if enc.FieldName != nil {
			schema.Field = enc.FieldName(c.Name)
		}
		row.Fields, t.columns = append(row.Fields, schema), append(t.columns, col)
	}
	for _, i := range definition.Key {
		t.keySchema.Fields = append(t.keySchema.Fields, row.Fields[i])
	}
	t.headerKeySchema = t.keySchema
	t.keyFields = addConstants(&t.keySchema, merging.KeyFields)
	return t, row
}

// addConstants adds a field for each constant, and returns their values.
func addConstants(schema *connect.Schema, constants []format.Constant) (values []connect.Value) {
	for _, constant := range constants {
		schema.Fields, values = append(schema.Fields, required(constant.Name, connect.String)), append(values, connect.Text(constant.Value))
	}
	return values
}

func (enc *encoder) newTable(definition *change.Table) *table {
	t, row := enc.describeTable(definition)
	writer := func(part connect.Part, schema connect.Schema) connect.Writer {
		write, err := enc.converter(definition.TableName, part, &schema)
		t.err = errors.Join(t.err, err)
		return write
	}
	t.writeKey = writer(connect.KeyPart, t.keySchema)
	if enc.Flatten == nil {
		t.writeValue = writer(connect.ValuePart, enc.envelopeSchema(definition, row))
		return t
	}
	t.writeValue = writer(connect.ValuePart, enc.Flatten.schema(row))
	if t.err == nil && enc.Flatten.Deletes == deletesTombstone {
		t.writeNoRow = writer(connect.ValuePart, row)
	}
	return t
}

// CheckTable returns the error with which an encoder would refuse all rows of a table.
func CheckTable(options Options, converter connect.Converter, definition *change.Table) error {
	return newEncoder(options, converter).newTable(definition).err
}

// schemaPrefix begins a schema's name with the topic, if that is given.
func (o *Options) schemaPrefix(definition *change.Table, topic string) string {
	return strings.Map(topicRune, cmp.Or(topic, o.Prefix+"."+definition.String())) + "."
}

// topicRune returns the replacement for r in Debezium's topic names, from which it derives
// schema names.
func topicRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '-' {
		return r
	}
	return '_'
}

func (o *Options) envelopeSchema(definition *change.Table, row connect.Schema) connect.Schema {
	fields := envelopeFields
	fields[envelopeBefore], fields[envelopeAfter], fields[envelopeSource] = row, row, o.sourceSchema()
	fields[envelopeBefore].Field, fields[envelopeAfter].Field = "before", "after"
	prefix := o.schemaPrefix(definition, o.MergingOf(definition.TableName).ValueName)
	return connect.Schema{Type: connect.Struct, Name: prefix + "Envelope", Version: 2, Fields: fields[:]}
}

// image converts a row's image, which may be nil.
func (w *workspace) image(t *table, image []change.Value) connect.Value {
	if image == nil {
		return connect.Null
	}
	members := w.take(len(t.columns))
	for i := range members {
		w.convert(&members[i], &t.columns[i], &image[i])
	}
	return connect.Of(members...)
}

// key returns the key of a converted row. A partial image lacks only columns that did
// not change, so those come from the other image, which may be null.
func (w *workspace) key(t *table, columns []int, row, other *connect.Value) connect.Value {
	members := w.take(len(t.keySchema.Fields))
	own := members[copy(members, t.keyNames):]
	copy(own[len(columns):], t.keyFields)
	for i, column := range columns {
		own[i] = row.Members[column]
		if own[i].State == change.Absent && other.Members != nil {
			own[i] = other.Members[column]
		}
	}
	return connect.Of(members...)
}
