package connect

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// The schema in a JSON message describes that message's payload. JsonConverter fails
// its task on a payload that breaks the schema, and reads an absent member as the
// field's default or as null, which a sink then stores as the row's value.
//
// So a payload that does not fit the declared schema gets its own schema, and the
// payload itself never changes. Filling in placeholders, or making the fields optional,
// would satisfy the converter, but with values that the row never had.

// fits reports whether JsonConverter reads v under s as it was written.
func (p Part) fits(s *Schema, v *Value) bool {
	switch {
	case v.State == change.Absent:
		// Only an insert can lack a key column, and only if that column got its default.
		return p == KeyPart && s.Default != nil
	case v.State == change.Null:
		return s.Optional
	case s.Type == Struct:
		for i := range s.Fields {
			if !p.fits(&s.Fields[i], &v.Members[i]) {
				return false
			}
		}
	case s.Type == Floats:
		for items := v.Data; len(items) >= 4; items = items[4:] {
			if !isFinite(float64(math.Float32frombits(binary.LittleEndian.Uint32(items)))) {
				return false
			}
		}
	}
	return s.InRange(v)
}

var typeWords = [...]string{
	Int8: "int8", Int16: "int16", Int32: "int32", Int64: "int64", Uint64: "int64", Boolean: "boolean",
	Float32: "float", Float64: "double", String: "string", Bytes: "bytes", Decimal: "bytes",
	Floats: "array", Struct: "struct", Array: "array", Labels: "map",
}

// appendSchema appends the declared schema, changed as far as v needs. A nil v needs no change.
func (p Part) appendSchema(dst []byte, declared *Schema, v *Value, isField bool) []byte {
	s := *declared
	var suffix string
	switch {
	case v == nil || p.fits(declared, v):
		v = nil
	case v.State == change.Null:
		s.Optional, s.Default, v = true, nil, nil
	case s.Type == Floats:
		s.Items = &optionalFloat
	case s.Type != Struct: // a Time that is not a time of day
		s.Type, s.Name, s.Version = Int64, "", 0
	default:
		// Sinks convert to Avro and Parquet, which allow only one definition for each name.
		suffix = s.Field
	}

	dst = appendMember(dst, `{"type":`, typeWords[s.Type])
	if s.Type == Struct {
		dst = append(p.appendFields(append(dst, `,"fields":[`...), s.Fields, v), ']')
	}
	if s.Items != nil {
		dst = p.appendSchema(append(dst, `,"items":`...), s.Items, nil, false)
	}
	if s.Type == Labels {
		dst = append(dst, `,"keys":{"type":"string","optional":false},"values":{"type":"string","optional":false}`...)
	}
	dst = strconv.AppendBool(append(dst, `,"optional":`...), s.Optional)
	dst = appendMember(dst, `,"name":`, s.Name)
	if suffix != "" {
		dst = append(append(append(dst[:len(dst)-1], '_'), suffix...), '"')
	}
	if s.Version != 0 {
		dst = strconv.AppendInt(append(dst, `,"version":`...), int64(s.Version), 10)
	}
	dst = appendMember(dst, `,"doc":`, s.Doc)
	if s.Parameters != nil {
		dst = AppendParameters(append(dst, `,"parameters":`...), s.Parameters)
	}
	if s.Default != nil {
		scalar := node{kind: s.Type}
		dst = scalar.append(append(dst, `,"default":`...), s.Default)
	}
	if isField {
		dst = appendMember(dst, `,"field":`, s.Field)
	}
	return append(dst, '}')
}

var optionalFloat = Schema{Type: Float32, Optional: true}

// appendFields appends the fields that v has, or all of them for a nil v.
func (p Part) appendFields(dst []byte, fields []Schema, v *Value) []byte {
	count := 0
	for i := range fields {
		var member *Value
		if v != nil {
			member = &v.Members[i]
		}
		if member == nil || member.State != change.Absent || p.fits(&fields[i], member) {
			dst = p.appendSchema(separate(dst, count), &fields[i], member, true)
			count++
		}
	}
	return dst
}

func appendMember(dst []byte, label, text string) []byte {
	if text == "" {
		return dst
	}
	return AppendString(append(dst, label...), []byte(text))
}

// AppendParameters appends parameters as a JSON object.
func AppendParameters(dst []byte, parameters []Parameter) []byte {
	dst = append(dst, '{')
	for i, p := range parameters {
		dst = AppendString(append(AppendString(separate(dst, i), []byte(p.Name)), ':'), []byte(p.Value))
	}
	return append(dst, '}')
}

// ErrDuplicateField means that a key or a flattened row would have two fields of one name.
var ErrDuplicateField = errors.New("two fields have the same name, which Kafka Connect refuses")

// checkFieldNames looks at the outermost struct, the only one to which options add fields.
func checkFieldNames(s *Schema) error {
	seen := map[string]bool{}
	for i := range s.Fields {
		name := s.Fields[i].Field
		if seen[name] {
			return fmt.Errorf("%w: %q; rename an added field with NAME:NEW_NAME in debezium.add_fields, "+
				"list each key column once, or leave the column out with exclude_columns", ErrDuplicateField, name)
		}
		seen[name] = true
	}
	return nil
}
