package migrate

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// transforms translates the chain of transforms, and reports whether it includes the outbox router.
func (t *translation) transforms(key, value converter) (outbox bool) {
	names, _ := t.get("transforms")
	var rewrites []section
	var flattened bool
	chain := splitList(names)
	for _, name := range chain {
		prefix := "transforms." + name + "."
		class, _ := t.get(prefix + "type")
		if class == debeziumFilter && !outbox {
			t.filter(prefix, flattened, len(rewrites) > 0)
			continue
		}
		if class == connectFilter && !flattened && !outbox && t.dropsTombstones(prefix) {
			continue
		}
		t.lacks(prefix+"predicate", "the transform would apply to every message")
		t.drop(prefix + "negate")
		switch simpleName(class) {
		case "ExtractNewRecordState", "UnwrapFromEnvelope":
			if flattened || outbox {
				t.differ(prefix+"type", "only whole envelopes are flattened")
			}
			flattened = true
			t.flatten(prefix)
		case "RegexRouter":
			rewrites = append(rewrites, t.rewrite(prefix+"regex", prefix+"replacement"))
			t.warn(sharedKeys)
		case "ByLogicalTableRouter", "ToLogicalTopicRouter":
			if outbox && t.flag(prefix+"key.enforce.uniqueness", true) {
				t.differ(prefix+"key.enforce.uniqueness", "the keys of outbox events get no field")
			}
			rewrites = append(rewrites, t.logicalRouter(prefix, flattened, key, value))
		case "EventRouter":
			if flattened || outbox || len(rewrites) > 0 {
				t.differ(prefix+"type", "the outbox router must come before every other transform, and only once")
			}
			outbox = true
			t.outbox(prefix, key, value)
		case "ReplaceField$Value", "ReplaceField$Key", "InsertField$Value", "ExtractField$Key":
			if outbox {
				t.differ(prefix+"type", "an outbox's events are sent as they are")
			} else {
				t.fieldTransform(prefix, simpleName(class), flattened)
			}
		default:
			t.differ(prefix+"type", "Millrace has no such transform")
		}
	}
	t.finishFields(key)
	setList(t.sink, "topic_rewrites", rewrites, "transforms")
	for _, key := range t.unused() {
		rest, found := strings.CutPrefix(key, "transforms.")
		if found && !slices.ContainsFunc(chain, func(name string) bool { return strings.HasPrefix(rest, name+".") }) {
			t.drop(key)
		}
	}
	return outbox
}

var lazyQuantifier = regexp.MustCompile(`[^\\][*+?}]\?`)

const sharedKeys = "If the router sends several tables to one compacted topic, they need a route with unique_keys."

// logicalRouter renames a value's schemas only while the value is still an envelope, as the
// transform does.
func (t *translation) logicalRouter(prefix string, flattened bool, key, value converter) section {
	rewrite := t.rewrite(prefix+"topic.regex", prefix+"topic.replacement")
	if t.flag(prefix+"key.enforce.uniqueness", true) {
		t.fields.taggedKey = prefix + "key.enforce.uniqueness"
		field, _ := t.get(prefix + "key.field.name")
		rewrite.set("key_field", cmp.Or(field, "__dbz__physicalTableIdentifier"), "")
		if t.values[prefix+"key.field.regex"] != "" {
			t.setReplacement(rewrite, "key_", prefix+"key.field.regex", prefix+"key.field.replacement")
		}
	} else {
		t.warn(sharedKeys)
	}
	t.drop(prefix+"key.field.name", prefix+"key.field.regex", prefix+"key.field.replacement", prefix+"logical.table.cache.size")
	t.lacks(prefix+"schema.name.adjustment.mode", "names are adjusted only for Avro", "none", avroOnly(value))
	switch {
	case !key.schemas && !value.schemas:
	case flattened:
		rewrite.set("rename_schemas", "key", "")
	default:
		rewrite.set("rename_schemas", "all", "")
	}
	return rewrite
}

// javaReplacement matches what is special to Java's Matcher, and braces, which are special to Millrace.
var javaReplacement = regexp.MustCompile(`\\.|\$\d+|\$\{\w+\}|[{}]`)

func (t *translation) rewrite(fromKey, toKey string) section {
	rewrite := newSection()
	t.setReplacement(rewrite, "", fromKey, toKey)
	return rewrite
}

// setReplacement sets the keys from and to, after a prefix.
func (t *translation) setReplacement(rewrite section, prefix, fromKey, toKey string) {
	from, _ := t.get(fromKey)
	if from == "" || t.values[toKey] == "" {
		t.refuse(fromKey, "it and "+printable(toKey)+" are both needed")
		return
	}
	expression := t.compile(fromKey, from)
	t.used[toKey] = true
	if expression == nil {
		return
	}
	if lazyQuantifier.MatchString(from) && !strings.HasSuffix(from, "$") {
		t.warn("With a lazy quantifier, Java may replace only the start of a name, where Millrace replaces all of it: " +
			"compare the topics of " + printable(fromKey) + " with those that exist.")
	}
	to := javaReplacement.ReplaceAllStringFunc(t.values[toKey], func(special string) string {
		group, rest := javaGroup(expression, special)
		switch {
		case special[0] == '\\' && special[1] != '{':
			return special[1:]
		case group < 0:
			t.refuse(toKey, "it names a group that the expression lacks, or a value from an external provider")
		}
		return "{" + strconv.Itoa(group) + "}" + rest
	})
	rewrite.set(prefix+"from", from, "")
	rewrite.set(prefix+"to", to, "")
}

// javaGroup returns the group that $1 or ${name} means, or -1. Java takes as many digits as make a
// group, and treats the rest as text.
func javaGroup(expression *regexp.Regexp, reference string) (group int, rest string) {
	if name, named := strings.CutPrefix(reference, "${"); named {
		return expression.SubexpIndex(strings.TrimSuffix(name, "}")), ""
	}
	for end := min(len(reference), len("$9999")); end > 1 && reference[0] == '$'; end-- {
		group, _ = strconv.Atoi(reference[1:end])
		if group <= expression.NumSubexp() {
			return group, reference[end:]
		}
	}
	return -1, ""
}

// oldDeleteModes maps delete.handling.mode and drop.tombstones, which Debezium had up to 3.1.
var oldDeleteModes = map[string]string{
	"drop true": "drop", "drop false": "delete-to-tombstone", "none true": "delete-to-tombstone", "none false": "delete-to-tombstone",
	"rewrite true": "rewrite", "rewrite false": "rewrite-with-tombstone",
}

func (t *translation) flatten(prefix string) {
	t.sink.set("debezium.flatten", true, printable(prefix+"type"))
	modeKey, oldModeKey, dropKey := prefix+"delete.tombstone.handling.mode", prefix+"delete.handling.mode", prefix+"drop.tombstones"
	switch old := oldDeleteModes[t.word(oldModeKey, "drop")+" "+t.word(dropKey, "true")]; {
	case t.values[modeKey] != "":
		t.sink.set("debezium.flatten_deletes", t.word(modeKey, ""), printable(modeKey))
	case t.values[oldModeKey]+t.values[dropKey] != "":
		if old == "" {
			t.refuse(oldModeKey, "it is not drop, none or rewrite, or drop.tombstones is neither true nor false")
		}
		t.sink.set("debezium.flatten_deletes", old, "delete.handling.mode, drop.tombstones")
	default:
		t.warn("Deletes are sent as in Debezium 3.2 and later. Earlier versions dropped them, " +
			"as debezium.flatten_deletes: drop does.")
	}
	for _, what := range []string{"fields", "headers"} {
		list, key := t.get(prefix + "add." + what)
		setList(t.sink, "debezium.add_"+what, splitList(list), printable(key))
		if _, set := t.values[prefix+"add."+what+".prefix"]; set { // even if it is empty
			text, _ := t.get(prefix + "add." + what + ".prefix")
			t.sink.set("debezium.add_"+what+"_prefix", text, "")
		}
	}
	t.lacks(prefix+"replace.null.with.default", "Millrace keeps NULL", "false")
}
