package avro

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

// schemaText is the Avro schema that Confluent's converter derives from a Connect
// schema. A registry identifies a schema by its text, so the order of members matters.
type schemaText struct {
	text    []byte
	defined map[string]bool // records, which are written once and then named
	err     error
}

func schemaOf(s *connect.Schema) (string, error) {
	w := schemaText{defined: map[string]bool{}}
	w.required(s, "")
	return string(w.text), w.err
}

func (w *schemaText) raw(text string) { w.text = append(w.text, text...) }

func (w *schemaText) member(label, text string) {
	w.text = format.AppendString(append(w.text, label...), text)
}

// nullFirst reports whether null is the first branch of an optional schema's union.
// Avro requires the default's branch to be first.
func nullFirst(s *connect.Schema) bool { return s.Default == nil }

func (w *schemaText) schema(s *connect.Schema, namespace string) {
	switch {
	case !s.Optional:
		w.required(s, namespace)
	case nullFirst(s):
		w.raw(`["null",`)
		w.required(s, namespace)
		w.raw(`]`)
	default:
		w.raw(`[`)
		w.required(s, namespace)
		w.raw(`,"null"]`)
	}
}

var typeWords = [...]string{
	connect.Int8: "int", connect.Int16: "int", connect.Int32: "int", connect.Int64: "long", connect.Uint64: "long",
	connect.Boolean: "boolean", connect.Float32: "float", connect.Float64: "double", connect.String: "string",
	connect.Bytes: "bytes", connect.Decimal: "bytes", connect.Floats: "array", connect.Array: "array", connect.Struct: "record",
	connect.Labels: "map",
}

var (
	narrowTypes  = map[connect.Type]string{connect.Int8: "int8", connect.Int16: "int16"}
	logicalTypes = map[string]string{
		connect.DecimalName: "decimal", connect.DateName: "date", connect.TimeName: "time-millis", connect.TimestampName: "timestamp-millis",
	}
)

// required writes s as if it were not optional, within a record of the given namespace.
func (w *schemaText) required(s *connect.Schema, namespace string) {
	name := s.Name
	if s.Type == connect.Struct {
		name = fullName(name)
		if w.defined[name] {
			w.member("", strings.TrimPrefix(name, namespace+"."))
			return
		}
		w.defined[name] = true
	} else if name == "" && s.Default == nil && s.Items == nil && s.Type != connect.Labels && narrowTypes[s.Type] == "" {
		w.member("", typeWords[s.Type])
		return
	}
	w.member(`{"type":`, typeWords[s.Type])
	switch {
	case s.Type == connect.Struct:
		w.record(s, name, namespace)
	case s.Items != nil:
		w.raw(`,"items":`)
		w.schema(s.Items, namespace)
	case s.Type == connect.Labels:
		w.raw(`,"values":"string"`)
	case s.Type == connect.Decimal:
		w.raw(`,"scale":` + s.Parameters[0].Value + `,"precision":` + s.Parameters[1].Value)
	}
	if s.Doc != "" {
		w.member(`,"connect.doc":`, s.Doc)
	}
	if s.Version != 0 {
		w.raw(`,"connect.version":` + strconv.Itoa(s.Version))
	}
	if s.Parameters != nil {
		w.text = connect.AppendParameters(append(w.text, `,"connect.parameters":`...), s.Parameters)
	}
	if s.Default != nil {
		w.text = appendDefault(append(w.text, `,"connect.default":`...), s)
	}
	if name != "" {
		w.member(`,"connect.name":`, name)
	}
	if narrow := narrowTypes[s.Type]; narrow != "" {
		w.member(`,"connect.type":`, narrow)
	}
	if logical := logicalTypes[name]; logical != "" {
		w.member(`,"logicalType":`, logical)
	}
	w.raw(`}`)
}

func (w *schemaText) record(s *connect.Schema, name, outer string) {
	dot := strings.LastIndexByte(name, '.')
	namespace := name[:dot]
	w.member(`,"name":`, name[dot+1:])
	if namespace != outer {
		w.member(`,"namespace":`, namespace)
	}
	w.raw(`,"fields":[`)
	taken := map[string]string{}
	for i := range s.Fields {
		field := &s.Fields[i]
		name := simpleName(field.Field)
		if other, clash := taken[name]; clash && w.err == nil {
			w.err = fmt.Errorf("the columns %q and %q both become %s in Avro, where names have only ASCII letters, digits and _: "+
				"set avro.field_names to avro_unicode, drop one with exclude_columns, or use debezium-json", other, field.Field, name)
		}
		taken[name] = field.Field
		if i > 0 {
			w.raw(",")
		}
		w.member(`{"name":`, name)
		w.raw(`,"type":`)
		w.schema(field, namespace)
		if field.Default != nil {
			w.text = appendDefault(append(w.text, `,"default":`...), field)
		} else if field.Optional {
			w.raw(`,"default":null`)
		}
		w.raw("}")
	}
	w.raw("]")
}

func appendDefault(dst []byte, s *connect.Schema) []byte {
	switch v := s.Default; s.Type {
	case connect.Boolean:
		return strconv.AppendBool(dst, v.Num != 0)
	case connect.Float32:
		return format.AppendJavaFloat(dst, math.Float64frombits(v.Num), 32)
	case connect.Float64:
		return format.AppendJavaFloat(dst, math.Float64frombits(v.Num), 64)
	case connect.String:
		return format.AppendText(dst, v.Data)
	case connect.Bytes:
		return format.AppendLatin1(dst, v.Data)
	case connect.Decimal:
		return format.AppendLatin1(dst, new(connect.Unscaled).Of(v.Data))
	default:
		return strconv.AppendInt(dst, int64(v.Num), 10)
	}
}

func fullName(name string) string {
	parts := strings.Split(name, ".")
	for i := range parts {
		parts[i] = simpleName(parts[i])
	}
	return strings.Join(parts, ".")
}

// simpleName makes a name valid in Avro, as Debezium's adjustment mode "avro" does.
func simpleName(name string) string {
	if name == "" || '0' <= name[0] && name[0] <= '9' {
		name = "_" + name
	}
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
}
