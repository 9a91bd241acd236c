package connect

import (
	"fmt"
	"math"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// JSON returns Kafka's JsonConverter, with or without the schema in keys and in values.
// A key's bytes determine its partition, so they must match Kafka's exactly.
func JSON(keySchema, valueSchema bool) Converter {
	return func(table change.TableName, part Part, schema *Schema) (Writer, error) {
		root := newNode(schema)
		if part == KeyPart && !keySchema || part == ValuePart && !valueSchema {
			return func(dst []byte, v *Value) ([]byte, error) { return root.append(dst, v), nil }, nil
		}
		if err := checkFieldNames(schema); err != nil {
			return nil, fmt.Errorf("the %s of %s: %w", part, table, err)
		}
		declared := part.appendSchema(nil, schema, nil, false)
		return func(dst []byte, v *Value) ([]byte, error) {
			dst = append(dst, `{"schema":`...)
			if part.fits(schema, v) {
				dst = append(dst, declared...)
			} else {
				dst = part.appendSchema(dst, schema, v, false)
			}
			return append(root.append(append(dst, `,"payload":`...), v), '}'), nil
		}, nil
	}
}

// JSONHead returns what precedes a payload that fits its schema. A brace follows the payload.
func JSONHead(part Part, schema *Schema) (string, error) {
	head := append(part.appendSchema([]byte(`{"schema":`), schema, nil, false), `,"payload":`...)
	return string(head), checkFieldNames(schema)
}

// Label is format.Label with Jackson's escaping.
func Label(name string) string { return string(AppendString([]byte{','}, []byte(name))) + ":" }

// A FieldWriter appends one field's value as JSON, and reports whether that fits the field's schema.
type FieldWriter func(dst []byte, v *Value) (_ []byte, fits bool)

// NewFieldWriter returns the writer of a field whose values are never absent.
func NewFieldWriter(schema *Schema) FieldWriter {
	root := newNode(schema)
	return func(dst []byte, v *Value) ([]byte, bool) { return root.append(dst, v), ValuePart.fits(schema, v) }
}

// node is the part of a Schema that writing JSON needs.
type node struct {
	kind     Type
	label    string
	children []node
}

func newNode(s *Schema) node {
	n := node{kind: s.Type, label: Label(s.Field)}
	for i := range s.Fields {
		n.children = append(n.children, newNode(&s.Fields[i]))
	}
	if s.Items != nil {
		n.children = []node{newNode(s.Items)}
	}
	return n
}

func (n *node) append(dst []byte, v *Value) []byte {
	if v.State != change.Present {
		return append(dst, "null"...)
	}
	switch n.kind {
	case Struct:
		start := len(dst)
		for i := range n.children {
			if child, member := &n.children[i], &v.Members[i]; member.State != change.Absent {
				dst = child.append(append(dst, child.label...), member)
			}
		}
		return jsontext.CloseObject(dst, start)
	case Array:
		dst = append(dst, '[')
		for i := range v.Members {
			dst = n.children[0].append(separate(dst, i), &v.Members[i])
		}
		return append(dst, ']')
	case String:
		return AppendString(dst, v.Data)
	case Boolean:
		return strconv.AppendBool(dst, v.Num != 0)
	case Float32:
		return format.AppendJavaFloat(dst, math.Float64frombits(v.Num), 32)
	case Float64:
		return format.AppendJavaFloat(dst, math.Float64frombits(v.Num), 64)
	case Floats:
		return format.AppendVector(dst, v.Data, appendVectorItem)
	case Bytes:
		return jsontext.AppendBase64(dst, v.Data)
	case Decimal:
		var room Unscaled
		return jsontext.AppendShortBase64(dst, room.Of(v.Data))
	}
	return format.AppendInteger(dst, v.Num, n.kind == Uint64)
}

// appendVectorItem writes null for NaN and infinity, which JSON lacks. Jackson
// would write a string, and JsonConverter reads that as 0.
func appendVectorItem(dst []byte, f float64, size int) []byte {
	if !isFinite(f) {
		return append(dst, "null"...)
	}
	return format.AppendJavaFloat(dst, f, size)
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func separate(dst []byte, index int) []byte {
	if index == 0 {
		return dst
	}
	return append(dst, ',')
}
