package migrate

import (
	"regexp"
	"slices"
	"strings"
)

const overridesKey = "snapshot.select.statement.overrides"

// debeziumSnapshot carries over which tables and rows a snapshot has. A setting that it cannot
// carry over is a difference only if the stream begins with a snapshot.
func (t *translation) debeziumSnapshot(copies bool) {
	included, includeKey := t.expressions("snapshot.include.collection.list")
	isIncluded := func(table string) bool { return len(included) == 0 }
	if len(included) > 0 {
		if list := t.compile(includeKey, strings.Join(included, "|")); list != nil {
			isIncluded = list.MatchString
		}
	}
	var conditions []section
	overridden, _ := t.get(overridesKey)
	for _, table := range splitList(overridden) {
		statement, key := t.get(overridesKey + "." + table)
		if statement == "" || !isIncluded(table) { // Debezium ignores it
			continue
		}
		switch where, ok := conditionOf(statement, table); {
		case !ok && copies:
			t.differ(key, "snapshot.tables takes only the condition of SELECT * FROM the table WHERE …; source.exclude_columns leaves columns out")
		case !ok:
			t.warn(printable(key) + " is not carried over, and would matter only under start: snapshot.")
		case where != "":
			entry := newSection()
			entry.set("tables", pattern(regexp.QuoteMeta(table)), "")
			entry.set("where", where, "")
			conditions = append(conditions, entry)
		}
	}
	if len(included) == 0 && len(conditions) > 0 {
		included, includeKey = []string{`.*\..*`}, overridesKey
	}
	if len(included) == 0 {
		return
	}
	list := toNode(patterns(included))
	list.Content = append(list.Content, toNode(conditions).Content...)
	t.root.set("source", t.source.node, "") // so that it comes first
	t.root.set("snapshot.tables", list, includeKey)
}

var (
	selectAll = regexp.MustCompile("(?is)^SELECT\\s+\\*\\s+FROM\\s+([\\w$.`-]+)(.*?)[\\s;]*$")
	// sqlToken is quoted text, a word, the start of a comment, or any other character.
	sqlToken   = regexp.MustCompile("(?s)'(?:[^'\\\\]|\\\\.)*'|\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`|[\\w$.]+|--\\s|/\\*|\\S")
	sqlClauses = []string{"WHERE", "ORDER", "LIMIT", "GROUP", "HAVING", "WINDOW", "UNION", "EXCEPT", "INTERSECT", "INTO", "FOR", "LOCK", "PROCEDURE"}
)

// conditionOf returns the condition of a statement that selects whole rows of one table.
// It drops an ORDER BY, since a snapshot has the order of the key.
func conditionOf(statement, table string) (where string, ok bool) {
	match := selectAll.FindStringSubmatch(statement)
	if match == nil || !strings.EqualFold(strings.ReplaceAll(match[1], "`", ""), table) {
		return "", false
	}
	clauses, ok := splitClauses(match[2])
	if !ok {
		return "", false
	}
	for _, clause := range clauses {
		switch {
		case clause.keyword == "WHERE" && clause.text != "" && where == "":
			where = clause.text
		case clause.keyword == "LIMIT" && clause.text == "0":
			where = "FALSE"
		case clause.keyword == "ORDER", clause == sqlClause{}:
		default:
			return "", false
		}
	}
	return where, true
}

type sqlClause struct{ keyword, text string }

// splitClauses splits at the keywords outside brackets and quotes. The first clause has no keyword.
func splitClauses(text string) (clauses []sqlClause, ok bool) {
	var keyword string
	start, depth := 0, 0
	for _, span := range sqlToken.FindAllStringIndex(text, -1) {
		switch token := strings.ToUpper(strings.TrimSpace(text[span[0]:span[1]])); {
		case token == "(":
			depth++
		case token == ")" && depth > 0:
			depth--
		case slices.Contains([]string{")", ";", "#", "--", "/*", "'", `"`, "`"}, token):
			return nil, false
		case depth == 0 && slices.Contains(sqlClauses, token):
			clauses = append(clauses, sqlClause{keyword, strings.TrimSpace(text[start:span[0]])})
			keyword, start = token, span[1]
		}
	}
	return append(clauses, sqlClause{keyword, strings.TrimSpace(text[start:])}), depth == 0
}
