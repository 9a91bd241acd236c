package jsontext

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"
)

// rebuild decodes a value as encoding/json does, and uses encoding/json for numbers and literals.
func rebuild(value []byte) (built any) {
	object, array := map[string]any{}, []any{}
	for member := range Container(value).Members {
		if member.Name != nil {
			object[string(AppendUnquoted(nil, member.Name))] = rebuild(member.Value)
		} else {
			array = append(array, rebuild(value[member.Offset:][:len(member.Value)]))
		}
	}
	switch value[0] {
	case '{':
		return object
	case '[':
		return array
	case '"':
		return string(AppendUnquoted(nil, value))
	}
	_ = json.Unmarshal(value, &built)
	return built
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(` { "a\"" : [ 1 , "}\\" , { } , [ ] ] ,"\ud83d\ude00\ud83d\u0041\udc00\/\b":null} `))
	f.Fuzz(func(t *testing.T, text []byte) {
		var want any
		if json.Unmarshal(text, &want) != nil || !utf8.Valid(text) {
			return
		}
		if got := rebuild(bytes.TrimSpace(text)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	})
}
