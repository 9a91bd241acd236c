package migrate

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// fields records what a chain of transforms has done to the fields of flattened rows and of keys.
type fields struct {
	// inValue and inKey hold each renamed column's latest name.
	inValue, inKey renames
	added          map[string]string
	// bareKey is the key of the ExtractField$Key, if there is one.
	bareKey string
	// taggedKey is the key of a router's setting that adds a field to keys, if there is one.
	taggedKey string
}

type renames map[string]string

// columnOf returns the column that has been renamed to field.
func (r renames) columnOf(field string) string {
	for _, column := range slices.Sorted(maps.Keys(r)) {
		if r[column] == field {
			return column
		}
	}
	return field
}

// fieldTransform translates one of Kafka's own transforms.
func (t *translation) fieldTransform(prefix, class string, flattened bool) {
	if t.fields.added == nil {
		t.fields.inValue, t.fields.inKey, t.fields.added = renames{}, renames{}, map[string]string{}
	}
	t.lacks(prefix+"replace.null.with.default", "Millrace keeps NULL", "false")
	switch {
	case class == "ExtractField$Key":
		t.extractKey(prefix)
	case class == "ReplaceField$Key":
		t.rename(prefix+"renames", t.fields.inKey)
	case !flattened:
		t.differ(prefix+"type", "Millrace changes the fields of rows, not of the envelope: "+
			"this transform must follow ExtractNewRecordState")
	case class == "ReplaceField$Value":
		t.chooseFields(prefix)
		t.rename(prefix+"renames", t.fields.inValue)
	default:
		name, _ := t.get(prefix + "static.field")
		if strings.HasSuffix(name, "!") {
			t.differ(prefix+"static.field", "an added column is optional in schemas")
		}
		if value, _ := t.text(prefix + "static.value"); name != "" {
			t.fields.added[strings.TrimRight(name, "!?")] = value
		}
	}
}

// isColumn reports whether a field is a plain column. It records a difference for an added field,
// or for a name that would read as a pattern.
func (t *translation) isColumn(key, field string) bool {
	_, added := t.fields.added[field]
	if added || strings.HasPrefix(field, "__") || strings.ContainsAny(field, ".*/") {
		t.differ(key, "it names a field that is not a plain column of a table")
		return false
	}
	return true
}

func (t *translation) chooseFields(prefix string) {
	columns := func(keys ...string) (patterns []string, key string) {
		list, key := t.get(keys...)
		for _, field := range splitList(list) {
			if t.isColumn(key, field) {
				patterns = append(patterns, pattern(`.*\..*\.`+regexp.QuoteMeta(t.fields.inValue.columnOf(field))))
			}
		}
		return patterns, key
	}
	if excluded, key := columns(prefix+"exclude", prefix+"blacklist"); excluded != nil {
		t.source.extend("exclude_columns", excluded, printable(key))
		t.warn("A column in " + printable(key) + " must exist in some table, and must not be in any table's key.")
	}
	switch included, key := columns(prefix+"include", prefix+"whitelist"); {
	case included == nil:
	case t.source.has("include_columns"):
		t.refuse(key, "another setting also lists the columns to keep: merge the two in column.include.list")
	default:
		t.source.set("include_columns", included, printable(key))
		t.warn("Values also hold the key's columns, whether or not " + printable(key) + " lists them.")
	}
}

// rename applies all of a transform's renames at once, as they may swap names.
func (t *translation) rename(key string, names renames) {
	list, _ := t.get(key)
	earlier := maps.Clone(names)
	for _, item := range splitList(list) {
		from, to, found := cutLast(item, ":")
		if !found || from == "" || to == "" {
			t.refuse(key, "it has an item that is not of the form old:new")
		} else if t.isColumn(key, from) {
			names[earlier.columnOf(from)] = to
		}
	}
}

// extractKey makes the field each table's key, because it may be only a part of the primary one.
func (t *translation) extractKey(prefix string) {
	field, _ := t.get(prefix + "field")
	if field == "" || t.fields.bareKey != "" {
		t.refuse(prefix+"field", "it is missing, or another transform has extracted a field of the key already")
		return
	}
	t.lacks(prefix+"field.syntax.version", "a key's fields are not nested", "v1", "v2")
	route := newSection()
	route.set("tables", []string{"*.*"}, "")
	route.set("key", []string{t.fields.inKey.columnOf(field)}, "")
	t.sink.set("routes", []section{route}, printable(prefix+"field"))
	t.sink.set("key_format", "string", printable(prefix+"type"))
	t.fields.bareKey = prefix + "type"
}

// finishFields writes the combined effect of the transforms. Millrace gives a column one name, in
// keys and rows alike.
func (t *translation) finishFields(key converter) {
	f := &t.fields
	switch {
	case f.bareKey != "" && key.class != "StringConverter":
		t.differ(f.bareKey, "Millrace writes a bare key as StringConverter does, "+
			"which equals schemaless JSON only for integers")
	case f.bareKey != "":
		t.warn("A bare key that is a date, a time or bytes is written as docs/filters.md describes, " +
			"which differs from StringConverter.")
	case !maps.Equal(f.inKey, f.inValue):
		t.warn("If a renamed column is in a table's key, it gets its new name there too, which changes the key's bytes and its partition.")
	}
	if f.bareKey != "" && f.taggedKey != "" {
		t.differ(f.taggedKey, "ExtractField$Key drops the router's key field, but Millrace writes it before a bare key: "+
			"set this to false")
	}
	for column, name := range f.inKey {
		if f.bareKey == "" && f.inValue[column] != name {
			t.differ("transforms", "a key field is renamed, but the value field is not, or gets another name: "+
				"in Millrace a column has the same name in both")
		}
	}
	t.sink.setMap("rename_columns", f.inValue, "ReplaceField")
	t.sink.setMap("add_columns", f.added, "InsertField")
	if len(f.added) > 0 {
		t.warn("Added columns follow the table's own in the order of their names, and come before fields such as __deleted.")
	}
}
