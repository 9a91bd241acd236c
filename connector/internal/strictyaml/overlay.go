package strictyaml

import (
	"reflect"
	"strings"
)

// Written returns the paths below a key to which the file has given a value, such as
// "tls.mode" below "source".
func (d *Document) Written(path string) map[string]bool {
	below := map[string]bool{}
	for _, written := range d.written {
		if rest, found := strings.CutPrefix(written, path+"."); found {
			below[rest] = true
		}
	}
	return below
}

// Overlay returns base with the fields that over sets: those that are not zero, and
// those whose paths are written. Structs are merged key by key, and lists replaced.
func Overlay[T any](base, over T, written map[string]bool) T {
	overlay(reflect.ValueOf(&base).Elem(), reflect.ValueOf(over), "", written)
	return base
}

func overlay(base, over reflect.Value, path string, written map[string]bool) {
	if base.Kind() == reflect.Struct && !isScalar(base.Type()) {
		for key, field := range fieldsOf(base.Type()) {
			overlay(base.FieldByIndex(field.Index), over.FieldByIndex(field.Index), child(path, key), written)
		}
	} else if written[path] || !over.IsZero() {
		base.Set(over)
	}
}
