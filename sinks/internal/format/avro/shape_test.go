package avro

import (
	"encoding/json"
	"testing"
	"unicode/utf8"
)

func FuzzTranscode(f *testing.F) {
	// The bytes follow the examples in Avro's specification.
	const schema = `{"type":"record","name":"test","fields":[{"name":"a","type":"long"},{"name":"b","type":["null","string"]},` +
		`{"name":"c","type":{"type":"array","items":"long"}}]}`
	data := []byte("\x36\x02\x06foo\x04\x06\x36\x00")
	if got, err := parseShape(schema).transcode(nil, data); err != nil || string(got) != `{"a":27,"b":"foo","c":[3,27]}` {
		f.Errorf("got %s, %v", got, err)
	}
	f.Add(schema, data)
	f.Add(`{"type":"array","items":"null"}`, []byte("\xfe\xff\xff\xff\xff\x7f"))
	f.Add(`{"type":"record","name":"r","fields":[{"name":"a","type":"r"}]}`, []byte{})
	f.Fuzz(func(t *testing.T, schema string, data []byte) {
		if s := parseShape(schema); s != nil {
			if text, err := s.transcode(nil, data); err == nil && utf8.Valid(text) && !json.Valid(text) {
				t.Errorf("no JSON: %s", text)
			}
		}
	})
}
