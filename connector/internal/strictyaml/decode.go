package strictyaml

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

type decoder struct {
	Options
	*Document
	expanded int // bytes that variables have added
}

// place is the location of a value in the file.
type place struct {
	path string
	key  string // the innermost one
	tag  reflect.StructTag
}

func (p place) item(i int) place {
	p.path = fmt.Sprintf("%s[%d]", p.path, i)
	return p
}

// reject records an error that keeps the value at path from being decoded.
func (d *decoder) reject(line int, path string, err error) {
	d.Problems = append(d.Problems, Problem{line, path, err})
	d.unread[path] = true
}

func (d *decoder) decode(node *yaml.Node, v reflect.Value, at place) {
	line := node.Line
	if err := d.decodeNode(resolve(node), v, at); err != nil {
		d.reject(line, at.path, err)
	}
}

// decodeNode returns the error of node as a whole, and records the errors inside it.
func (d *decoder) decodeNode(node *yaml.Node, v reflect.Value, at place) error {
	switch {
	case !strings.HasPrefix(node.ShortTag(), "!!"), isNull(node) && node.Anchor != "":
		return errors.New("put a value that starts with ! or & in quotes")
	case isSwitch(at.tag) && node.Kind == yaml.ScalarNode && (node.Value == "" || !isNull(node)):
		return d.decodeSwitch(node, v, at)
	case isNull(node):
		return nil
	case v.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return d.decodeNode(node, v.Elem(), at)
	case isScalar(v.Type()):
		text, err := d.text(node, at)
		if err != nil {
			return err
		}
		return setScalar(v, text, at)
	case v.Kind() == reflect.Slice:
		return d.decodeList(node, v, at)
	case node.Kind == yaml.ScalarNode && shorthandOf(v.Type()) != "":
		d.decodeStruct([]entry{{shorthandOf(v.Type()), node.Line, node}}, v, at)
	case node.Kind != yaml.MappingNode:
		return errors.New("expected keys and values here, indented and each written as key: value" + keysOf(v.Type()))
	case v.Kind() == reflect.Struct:
		d.decodeStruct(d.entries(node, at.path, fold), v, at)
	case v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		d.decodeMap(d.entries(node, at.path, strings.TrimSpace), v, at)
	case v.Kind() == reflect.Interface && v.NumMethod() > 0:
		d.decodeTyped(node, v, at)
	default:
		return fmt.Errorf("a file cannot set a field of type %s", v.Type())
	}
	return nil
}

// isSwitch reports whether a field is a pointer to a struct whose presence turns something on.
func isSwitch(tag reflect.StructTag) bool { return tag.Get("switch") != "" }

// decodeSwitch decodes true, or a key with no value, as an empty struct.
func (d *decoder) decodeSwitch(node *yaml.Node, v reflect.Value, at place) error {
	on := true
	if !isNull(node) && d.decodeNode(node, reflect.ValueOf(&on).Elem(), place{path: at.path, key: at.key}) != nil {
		return errors.New("expected true, false, or keys and values" + keysOf(v.Type().Elem()))
	}
	v.SetZero()
	if on {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return nil
}

func isScalar(t reflect.Type) bool {
	kind := t.Kind()
	return kind == reflect.String || reflect.Bool <= kind && kind <= reflect.Float64 ||
		reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// text returns a scalar with its variables expanded.
func (d *decoder) text(node *yaml.Node, at place) (string, error) {
	switch {
	case node.Kind == yaml.SequenceNode:
		return "", errors.New("expected one value, not a list")
	case node.Kind == yaml.MappingNode:
		return "", errors.New(`expected one value, not keys: put text that has { } or ": " in quotes`)
	case node.Style == 0 && strings.IndexAny(node.Value, "“”„‘’«") == 0:
		return "", errors.New(`the value has typographic quotes: use " or '`)
	}
	return d.expand(node.Value, at.tag.Get("expand") == "url")
}

// decodeList also accepts a single item instead of a list, and comma-separated values.
func (d *decoder) decodeList(node *yaml.Node, v reflect.Value, at place) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	v.SetZero()
	add := func(line int) (reflect.Value, place) {
		here := at.item(v.Len())
		d.lines[here.path] = line
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		return v.Index(v.Len() - 1), here
	}
	for _, item := range items {
		value := resolve(item)
		switch {
		case isNull(value):
			_, here := add(item.Line)
			d.reject(item.Line, here.path, errors.New("the item is empty"))
		case value.Kind != yaml.ScalarNode || !strings.HasPrefix(value.ShortTag(), "!!") || !isScalar(v.Type().Elem()):
			element, here := add(item.Line)
			d.decode(item, element, here)
		default:
			text, err := d.text(value, at)
			if err != nil {
				d.reject(item.Line, at.path, err)
			}
			for _, part := range Split(text) {
				element, here := add(item.Line)
				if err := setScalar(element, part, at); err != nil {
					d.reject(item.Line, here.path, err)
				}
			}
		}
	}
	return nil
}

func (d *decoder) decodeStruct(entries []entry, v reflect.Value, at place) {
	fields := fieldsOf(v.Type())
	for _, e := range entries {
		field, known := fields[e.key]
		if !known {
			d.unknownKey(e, fields, at.path)
			continue
		}
		here := place{child(at.path, e.key), e.key, field.Tag}
		d.lines[here.path] = e.line
		if !isNull(resolve(e.value)) {
			d.written = append(d.written, here.path)
		}
		d.decode(e.value, v.FieldByIndex(field.Index), here)
	}
}

// decodeMap adds to the defaults, in a new map because the defaults may be shared.
func (d *decoder) decodeMap(entries []entry, v reflect.Value, at place) {
	merged := reflect.MakeMap(v.Type())
	for key, value := range v.Seq2() {
		merged.SetMapIndex(key, value)
	}
	for _, e := range entries {
		here := place{path: child(at.path, e.key), key: e.key}
		d.lines[here.path] = e.line
		value := reflect.New(v.Type().Elem()).Elem()
		d.decode(e.value, value, here)
		merged.SetMapIndex(reflect.ValueOf(e.key).Convert(v.Type().Key()), value)
	}
	v.Set(merged)
}

// decodeTyped fills an interface with the struct that the "type" key names.
func (d *decoder) decodeTyped(node *yaml.Node, v reflect.Value, at place) {
	entries, types := d.entries(node, at.path, fold), strings.Join(d.Types, ", ")
	i := slices.IndexFunc(entries, func(e entry) bool { return e.key == "type" })
	if i < 0 {
		d.reject(node.Line, at.path, fmt.Errorf("the key type is missing: it is one of %s", types))
		return
	}
	text, err := d.text(resolve(entries[i].value), at)
	if err == nil {
		text, err = choose(text, d.Types)
	}
	if err != nil {
		d.reject(entries[i].line, child(at.path, "type"), err)
		d.unread[at.path] = true
		return
	}
	defaults := reflect.ValueOf(d.New(text))
	d.decodeStruct(slices.Delete(entries, i, i+1), defaults.Elem(), at)
	v.Set(defaults)
}

// entry is one key of a mapping.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries lists a mapping's own keys and then those that << merges into it.
func (d *decoder) entries(node *yaml.Node, path string, canonical func(string) string) []entry {
	var own, merged []entry
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), pair[1]
		e := entry{canonical(key.Value), pair[0].Line, value}
		switch {
		case key.ShortTag() == "!!merge":
			merged = append(merged, d.merge(value, path, canonical)...)
		case seen[e.key] > 0:
			d.Problems = append(d.Problems, Problem{e.line, path, fmt.Errorf("%s is already set on line %d", e.describe(), seen[e.key])})
		default:
			own, seen[e.key] = append(own, e), e.line
		}
	}
	for _, e := range merged {
		if seen[e.key] == 0 {
			own, seen[e.key] = append(own, e), e.line
		}
	}
	return own
}

func (d *decoder) merge(node *yaml.Node, path string, canonical func(string) string) (merged []entry) {
	switch source := resolve(node); source.Kind {
	case yaml.MappingNode:
		return d.entries(source, path, canonical)
	case yaml.SequenceNode:
		for _, item := range source.Content {
			merged = append(merged, d.merge(item, path, canonical)...)
		}
	default:
		d.reject(node.Line, path, errors.New("<< merges only keys and values"))
	}
	return merged
}

// fieldsOf returns a struct's fields by key, those of inline structs included.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for field := range t.Fields() {
		key, flags, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch {
		case key == "-":
		case field.Type.Kind() == reflect.Struct && (strings.Contains(flags, "inline") || field.Anonymous && key == ""):
			for key, inner := range fieldsOf(field.Type) {
				if _, shadowed := fields[key]; !shadowed {
					inner.Index = slices.Concat(field.Index, inner.Index)
					fields[key] = inner
				}
			}
		case field.IsExported():
			fields[fold(cmp.Or(key, field.Name))] = field
		}
	}
	return fields
}

// shorthandOf returns the key whose value may be written in place of a whole struct, or "".
func shorthandOf(t reflect.Type) string {
	if t.Kind() != reflect.Struct {
		return ""
	}
	for key, field := range fieldsOf(t) {
		if strings.HasSuffix(field.Tag.Get("yaml"), ",shorthand") {
			return key
		}
	}
	return ""
}

func fold(word string) string { return strings.ToLower(strings.TrimSpace(word)) }
