package migrate

import (
	"regexp"
	"slices"
	"strings"
)

const (
	debeziumFilter = "io.debezium.transforms.Filter"
	connectFilter  = "org.apache.kafka.connect.transforms.Filter"
)

// dropsTombstones translates Connect's own Filter, if its predicate is RecordIsTombstone.
func (t *translation) dropsTombstones(prefix string) bool {
	class := t.values["predicates."+t.values[prefix+"predicate"]+".type"]
	if simpleName(class) != "RecordIsTombstone" || t.flag(prefix+"negate", false) {
		return false
	}
	t.drop(prefix+"predicate", "tombstones.on.delete")
	t.sink.set("debezium.tombstones_on_delete", false, printable(prefix+"predicate"))
	return true
}

// filter translates a Filter whose Groovy compares columns with constants, or tests the operation.
// Topics must still have their original names.
func (t *translation) filter(prefix string, flattened, renamed bool) {
	key := prefix + "condition"
	condition, _ := t.get(key)
	t.lacks(prefix+"null.handling.mode", "a deletion that passes the filter keeps its tombstone", "keep")
	tables, scoped := t.filteredTables(prefix, renamed)
	where, isSimple := groovyToSQL(condition, flattened, t.fields.inValue)
	kept := keptOperations(condition)
	switch language := t.word(prefix+"language", ""); {
	case tables == "":
	case language != "jsr223.groovy":
		t.differ(prefix+"language", "only conditions in jsr223.groovy are translated: write the condition in source.filters")
	case kept != nil && !flattened && !scoped && !t.sink.has("operations"):
		t.sink.set("operations", append(kept, "ddl"), printable(key))
	case !isSimple:
		t.differ(key, "it does more than compare columns with constants, so all rows are sent: "+
			"write it as SQL in source.filters")
	default:
		t.addFilter(tables, where, key)
	}
}

func (t *translation) addFilter(tables, where, key string) {
	filter := newSection()
	filter.set("tables", []string{tables}, "")
	filter.set("where", where, printable(key))
	t.filters = append(t.filters, filter)
	t.source.set("filters", t.filters, "")
	t.warn("Unlike in " + t.program + ", an update that enters a row filter is sent as an insert, and one that leaves it as a delete.")
	if strings.ContainsAny(tables, "*/") {
		t.warn("Every table that a row filter matches must have its columns: `millrace check` names those that do not.")
	}
}

// filteredTables returns the pattern of the tables that a Filter applies to, or "" if it cannot tell.
func (t *translation) filteredTables(prefix string, renamed bool) (tables string, scoped bool) {
	expression, key := t.get(prefix + "topic.regex")
	if predicate, _ := t.get(prefix + "predicate"); predicate != "" {
		class, _ := t.get("predicates." + predicate + ".type")
		if expression != "" || simpleName(class) != "TopicNameMatches" || t.flag(prefix+"negate", false) {
			t.differ(prefix+"predicate", "a row filter applies to the tables that one pattern matches, so all rows are sent")
			return "", true
		}
		expression, key = t.get("predicates." + predicate + ".pattern")
	}
	t.drop(prefix + "negate")
	if expression == "" {
		return "*.*", false
	}
	topicPrefix, _ := t.get("topic.prefix", "database.server.name")
	ownPrefix := regexp.MustCompile(`^` + strings.ReplaceAll(regexp.QuoteMeta(topicPrefix), `\.`, `\\?\.`) + `(?:\\\.|\[\.\]|\.)([^*+?{].*)$`)
	expression = part(expression)
	own, anyPrefix := ownPrefix.FindStringSubmatch(expression), afterAnyPrefix.FindStringSubmatch(expression)
	switch {
	case renamed || t.values["topic.delimiter"] != "" || t.compile(key, expression) == nil:
	case own != nil:
		return pattern(own[1]), true
	case anyPrefix != nil && (withEscapedDot.MatchString(anyPrefix[1]) || withBareDot.MatchString(anyPrefix[1])):
		return pattern(anyPrefix[1]), true
	case strings.HasPrefix(expression, ".*"):
		return pattern(expression), true
	}
	t.differ(key, "the tables that it matches cannot be determined, so all rows are sent: "+
		"write the condition in source.filters")
	return "", true
}

var (
	afterAnyPrefix = regexp.MustCompile(`^\.\*\\?\.(.+)$`)

	groovyComparison = regexp.MustCompile(`^\s*value\??\.(after\??\.)?(\w+)\s*(==|!=|<=|>=|<|>)\s*('[^'\\]*'|"[^"\\$]*"|-?\d+(?:\.\d+)?\b|(?:null|true|false)\b)`)
	groovyConnective = regexp.MustCompile(`^\s*(&&|\|\||!\s*\(|\(|\))`)
	sqlConnectives   = map[byte]string{'&': " AND ", '|': " OR ", '!': "NOT (", '(': "(", ')': ")"}

	groovyOperation = regexp.MustCompile(`^\s*value\.op\s*(==|!=)\s*['"]([cudr])['"]\s*$`)
)

// groovyToSQL makes each comparison true or false and never NULL, as it is in Groovy,
// where null is less than any value. The connectives then mean the same in both.
func groovyToSQL(condition string, flattened bool, names renames) (where string, ok bool) {
	for strings.TrimSpace(condition) != "" {
		if match := groovyConnective.FindStringSubmatch(condition); match != nil {
			where, condition = where+sqlConnectives[match[1][0]], condition[len(match[0]):]
			continue
		}
		match := groovyComparison.FindStringSubmatch(condition)
		if match == nil || flattened == (match[1] != "") || strings.HasPrefix(match[2], "__") {
			return "", false
		}
		column, operator, constant := quoteName(names.columnOf(match[2])), match[3], match[4]
		if isQuoted(constant) {
			constant = quoteText(constant[1 : len(constant)-1])
		}
		switch {
		case operator == "==":
			where += column + " <=> " + constant
		case operator == "!=":
			where += "NOT " + column + " <=> " + constant
		case constant == "null":
			return "", false
		case operator[0] == '<':
			where += "(" + column + " " + operator + " " + constant + ") IS NOT FALSE"
		default:
			where += "(" + column + " " + operator + " " + constant + ") IS TRUE"
		}
		condition = condition[len(match[0]):]
	}
	return where, where != ""
}

// keptOperations returns nil unless a condition is a list of operations to keep, or of those to drop.
func keptOperations(condition string) []string {
	operator, separator := "==", "||"
	if strings.Contains(condition, "!=") {
		operator, separator = "!=", "&&"
	}
	var listed []string
	for term := range strings.SplitSeq(condition, separator) {
		match := groovyOperation.FindStringSubmatch(term)
		if match == nil || match[1] != operator {
			return nil
		}
		listed = append(listed, map[string]string{"c": "insert", "u": "update", "d": "delete", "r": "snapshot"}[match[2]])
	}
	return slices.DeleteFunc([]string{"insert", "update", "delete", "snapshot"}, func(operation string) bool {
		return slices.Contains(listed, operation) == (operator == "!=")
	})
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func quoteText(text string) string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
}
