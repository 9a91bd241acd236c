package connect

import (
	"math"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// JSON returns Kafka's JsonConverter, with or without the schema in keys and in
// values. Partitions follow from a key's bytes, so every one of them counts.
func JSON(keySchema, valueSchema bool) Converter {
	return func(_ change.TableName, part Part, schema *Schema) (Writer, error) {
		root := newNode(schema)
		var opening, closing []byte
		if part == KeyPart && keySchema || part == ValuePart && valueSchema {
			opening = append(appendSchema([]byte(`{"schema":`), schema, false), `,"payload":`...)
			closing = []byte{'}'}
		}
		return func(dst []byte, v *Value) ([]byte, error) {
			return append(root.append(append(dst, opening...), v), closing...), nil
		}, nil
	}
}

// node is what writing JSON needs of a Schema.
type node struct {
	kind     Type
	label    string // as format.Label has it
	children []node
}

func newNode(s *Schema) node {
	n := node{kind: s.Type, label: string(appendString([]byte{','}, []byte(s.Field))) + ":"}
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
		return format.CloseObject(dst, start)
	case Array:
		dst = append(dst, '[')
		for i := range v.Members {
			dst = n.children[0].append(separate(dst, i), &v.Members[i])
		}
		return append(dst, ']')
	case String:
		return appendString(dst, v.Data)
	case Boolean:
		return strconv.AppendBool(dst, v.Num != 0)
	case Float32:
		return format.AppendJavaFloat(dst, math.Float64frombits(v.Num), 32)
	case Float64:
		return format.AppendJavaFloat(dst, math.Float64frombits(v.Num), 64)
	case Floats:
		return format.AppendVector(dst, v.Data, format.AppendJavaFloat)
	case Bytes:
		return format.AppendBase64(dst, v.Data)
	case Decimal:
		var room Unscaled
		return format.AppendBase64(dst, room.Of(v.Data))
	}
	return format.AppendInteger(dst, v.Num, n.kind == Uint64)
}

func separate(dst []byte, index int) []byte {
	if index == 0 {
		return dst
	}
	return append(dst, ',')
}

var typeWords = [...]string{
	Int8: "int8", Int16: "int16", Int32: "int32", Int64: "int64", Uint64: "int64", Boolean: "boolean", Float32: "float", Float64: "double",
	String: "string", Bytes: "bytes", Decimal: "bytes", Floats: "array", Struct: "struct", Array: "array", Labels: "map",
}

func appendSchema(dst []byte, s *Schema, isField bool) []byte {
	member := func(label, text string) {
		if text != "" {
			dst = appendString(append(dst, label...), []byte(text))
		}
	}
	member(`{"type":`, typeWords[s.Type])
	if s.Type == Struct {
		dst = append(dst, `,"fields":[`...)
		for i := range s.Fields {
			dst = appendSchema(separate(dst, i), &s.Fields[i], true)
		}
		dst = append(dst, ']')
	}
	if s.Items != nil {
		dst = appendSchema(append(dst, `,"items":`...), s.Items, false)
	}
	if s.Type == Labels {
		dst = append(dst, `,"keys":{"type":"string","optional":false},"values":{"type":"string","optional":false}`...)
	}
	dst = strconv.AppendBool(append(dst, `,"optional":`...), s.Optional)
	member(`,"name":`, s.Name)
	if s.Version != 0 {
		dst = strconv.AppendInt(append(dst, `,"version":`...), int64(s.Version), 10)
	}
	member(`,"doc":`, s.Doc)
	if s.Parameters != nil {
		dst = AppendParameters(append(dst, `,"parameters":`...), s.Parameters)
	}
	if s.Default != nil {
		n := newNode(s)
		dst = n.append(append(dst, `,"default":`...), s.Default)
	}
	if isField {
		member(`,"field":`, s.Field)
	}
	return append(dst, '}')
}

// AppendParameters appends parameters as a JSON object.
func AppendParameters(dst []byte, parameters []Parameter) []byte {
	dst = append(dst, '{')
	for i, p := range parameters {
		dst = appendString(append(appendString(separate(dst, i), []byte(p.Name)), ':'), []byte(p.Value))
	}
	return append(dst, '}')
}
