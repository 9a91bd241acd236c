package strictyaml

import (
	"encoding"
	"reflect"
	"regexp"
	"strings"
	"time"
	"unicode"
)

type object = map[string]any

// variable matches text with a ${NAME}, which may stand for any value.
const variable = `\$\{`

// Schema returns the JSON Schema of what Decode reads over these defaults. It is
// as lenient as Decode about values, but knows keys only in lower case.
func Schema(defaults any, options Options) map[string]any {
	schema := options.describe(reflect.ValueOf(defaults), "")
	schema["$schema"] = "http://json-schema.org/draft-07/schema#" // the newest that editors agree on
	return schema
}

// describe allows null everywhere, as a key with no value keeps its default.
func (o Options) describe(v reflect.Value, tag reflect.StructTag) object {
	switch t := v.Type(); {
	case isSwitch(tag):
		return object{"if": object{"type": "object"}, "then": o.describe(v, ""), "else": o.describe(reflect.ValueOf(false), "")}
	case t.Kind() == reflect.Pointer && v.IsNil():
		return o.describe(reflect.Zero(t.Elem()), tag)
	case t.Kind() == reflect.Pointer:
		return o.describe(v.Elem(), tag)
	case isScalar(t):
		schema := describeScalar(t, tag)
		if !v.IsZero() {
			schema["default"] = asWritten(v)
		}
		return schema
	case t.Kind() == reflect.Slice:
		item := o.describe(reflect.Zero(t.Elem()), tag)
		if isScalar(t.Elem()) { // one string may hold several, with commas
			return object{"type": []string{"array", "string", "number", "null"}, "items": item}
		}
		return object{"if": object{"type": "array"}, "then": object{"items": item}, "else": item}
	case t.Kind() == reflect.Map:
		return object{"type": []string{"object", "null"}, "additionalProperties": o.describe(reflect.Zero(t.Elem()), "")}
	case t.Kind() == reflect.Struct:
		properties := object{}
		for key, field := range fieldsOf(t) {
			properties[key] = o.describe(v.FieldByIndex(field.Index), field.Tag)
		}
		types := []string{"object", "null"}
		if shorthandOf(t) != "" {
			types = append(types, "string")
		}
		return object{"type": types, "properties": properties, "additionalProperties": false}
	}
	return o.describeTyped()
}

// describeTyped describes an interface, whose keys depend on the key "type".
func (o Options) describeTyped() object {
	var cases []object
	for _, name := range o.Types {
		its := o.describe(reflect.ValueOf(o.New(name)), "")
		its["properties"].(object)["type"] = true
		chosen := object{"properties": object{"type": object{"pattern": anyCase(name)}}, "required": []string{"type"}, "type": "object"}
		cases = append(cases, object{"if": chosen, "then": its})
	}
	return object{"type": []string{"object", "null"}, "required": []string{"type"}, "properties": object{"type": describeEnum(o.Types)}, "allOf": cases}
}

func describeScalar(t reflect.Type, tag reflect.StructTag) object {
	of := func(kind, pattern string) object {
		return object{"type": []string{kind, "string", "null"}, "pattern": pattern + "|" + variable}
	}
	switch {
	case tag.Get("enum") != "":
		return describeEnum(strings.Split(tag.Get("enum"), ","))
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return object{"type": []string{"string", "number", "null"}}
	case t == reflect.TypeFor[time.Duration]():
		schema := of("integer", `^\s*(0|([0-9.]+\s*[A-Za-zµ]+\s*)+)$`)
		schema["description"], schema["maximum"] = "A duration with its unit, such as 500ms, 5s or 7d", 0
		return schema
	case t.Kind() == reflect.String:
		return object{"type": []string{"string", "number", "boolean", "null"}}
	case t.Kind() == reflect.Bool:
		return object{"anyOf": []object{of("boolean", anyCase("true", "false", "yes", "no", "on", "off", "1", "0")), {"enum": []int{0, 1}}}}
	case t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64:
		return of("number", `^\s*[-+]?[0-9_.eE+-]+\s*$`)
	}
	return of("integer", `^\s*[-+]?[0-9_]+\s*$`)
}

// describeEnum gives both the list, for an editor to suggest, and a pattern for the other spellings
// that Decode accepts.
func describeEnum(choices []string) object {
	return object{"anyOf": []object{{"enum": choices}, {"type": []string{"string", "null"}, "pattern": anyCase(choices...) + "|" + variable}}}
}

// anyCase spells the cases out, because JSON Schema's patterns have no flags.
func anyCase(words ...string) string {
	var pattern strings.Builder
	for _, r := range strings.ReplaceAll(regexp.QuoteMeta(strings.Join(words, ",")), ",", "|") {
		if unicode.IsLetter(r) {
			pattern.WriteString("[" + string(unicode.ToLower(r)) + string(unicode.ToUpper(r)) + "]")
		} else {
			pattern.WriteRune(r)
		}
	}
	return `^\s*(` + pattern.String() + `)\s*$`
}

// asWritten returns a value that encoding/json writes as a file would hold it.
func asWritten(v reflect.Value) any {
	if duration, ok := reflect.TypeAssert[time.Duration](v); ok {
		return duration.String()
	}
	return v.Interface()
}
