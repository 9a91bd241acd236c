package migrate

import (
	"regexp"
	"slices"
	"strings"
)

const maxwellName = "(\\*|/(?:[^/\\\\]|\\\\.)*/|`[^`]*`|'[^']*'|\"[^\"]*\"|[^\\s.,=/]+)"

var maxwellRule = regexp.MustCompile(`^(?i)\s*(include|exclude|blacklist)\s*:\s*` + maxwellName + `\s*\.\s*` + maxwellName +
	`(\s*\.\s*` + maxwellName + `\s*=\s*(?:` + maxwellName + `|[^,]*))?\s*(?:,|$)`)

// tableRule holds expressions for a database and a table.
type tableRule struct{ database, table string }

var everyTable = tableRule{".*", ".*"}

func (r tableRule) pattern() string { return pattern(r.database + `\.` + r.table) }

// mayOverlap is false only if the two surely have no table in common.
func (r tableRule) mayOverlap(other tableRule) bool {
	apart := func(a, b string) bool {
		matches, err := regexp.MatchString(`(?i)^(?:`+b+`)$`, a)
		return plainName.MatchString(a) && err == nil && !matches
	}
	return !apart(r.database, other.database) && !apart(other.database, r.database) && !apart(r.table, other.table) && !apart(other.table, r.table)
}

// maxwellTables turns rules, of which the last that matches decides, into one
// list that includes and one that overrides it.
func (t *translation) maxwellTables(ownDatabase string) {
	text, key := t.get("filter")
	if text == "" {
		text, key = t.maxwellOldFilter()
	}
	if len(text) > 1 && (text[0] == '\'' || text[0] == '"') && text[0] == text[len(text)-1] {
		text = text[1 : len(text)-1] // as it was written for a shell
	}
	included, excluded, blacklisted := []tableRule{everyTable}, []tableRule{}, []tableRule{}
	for strings.TrimSpace(text) != "" {
		match := maxwellRule.FindStringSubmatch(text)
		if match == nil {
			t.differ(key, "it has a rule that is not like `include: database.table`")
			break
		}
		text = text[len(match[0]):]
		rule := tableRule{t.maxwellExpression(key, match[2]), t.maxwellExpression(key, match[3])}
		switch verb := strings.ToLower(match[1]); {
		case match[4] != "":
			t.differ(key, "Millrace does not choose rows by their values")
		case verb == "blacklist":
			blacklisted = append(blacklisted, rule)
		case rule == everyTable && verb == "exclude":
			included, excluded = nil, nil
		case rule == everyTable:
			included, excluded = []tableRule{everyTable}, nil
		case verb == "exclude":
			excluded = append(excluded, rule)
		case slices.ContainsFunc(excluded, rule.mayOverlap):
			t.differ(key, "it includes again what it has excluded, and source.exclude_tables always wins: list the tables by hand")
		default:
			included = append(included, rule)
		}
	}
	if len(included) == 0 {
		t.differ(key, "it includes no table")
	}
	var tables, exclusions []string
	if !slices.Contains(included, everyTable) {
		for _, rule := range included {
			tables = append(tables, rule.pattern())
		}
	}
	for _, rule := range slices.Concat(excluded, blacklisted, []tableRule{{regexp.QuoteMeta(ownDatabase), ".*"}}) {
		exclusions = append(exclusions, rule.pattern())
	}
	setList(t.source, "tables", tables, key)
	setList(t.source, "exclude_tables", exclusions, strings.TrimPrefix(key+", schema_database", ", "))

	names, key := t.get("exclude_columns")
	var columns []string
	for _, name := range splitList(names) {
		columns = append(columns, pattern(`.*\..*\.`+t.maxwellExpression(key, name)))
	}
	setList(t.source, "exclude_columns", columns, key)
}

// maxwellOldFilter writes the keys that preceded filter as its rules.
func (t *translation) maxwellOldFilter() (filter, firstKey string) {
	var rules []string
	if t.values["include_dbs"]+t.values["include_tables"] != "" {
		rules = append(rules, "exclude: *.*")
	}
	for key := range strings.FieldsSeq("blacklist_dbs blacklist_tables include_dbs exclude_dbs include_tables exclude_tables") {
		names, _ := t.get(key)
		verb, kind, _ := strings.Cut(key, "_")
		for _, name := range splitList(names) {
			if firstKey == "" {
				firstKey = key
			}
			if kind == "dbs" {
				rules = append(rules, verb+": "+name+".*")
			} else {
				rules = append(rules, verb+": *."+name)
			}
		}
	}
	return strings.Join(rules, ", "), firstKey
}

// maxwellExpression returns the expression for a whole name. Maxwell's own may match any part of one.
func (t *translation) maxwellExpression(key, name string) string {
	switch quoted := len(name) > 1 && name[0] == name[len(name)-1]; {
	case name == "*":
		return ".*"
	case quoted && strings.Contains("`'\"", name[:1]):
		return regexp.QuoteMeta(name[1 : len(name)-1])
	case !quoted || name[0] != '/':
		return regexp.QuoteMeta(name)
	}
	expression := name[1 : len(name)-1]
	if t.compile(key, expression) == nil || strings.TrimSpace(expression) == "" || expression == ".*" {
		return ".*"
	}
	alternatives := splitOutsideBrackets(expression, "|")
	for i, alternative := range alternatives {
		if alternatives[i] = part(alternative); !strings.HasPrefix(alternative, "^") {
			alternatives[i] = "[^.]*" + alternatives[i]
		}
		if !strings.HasSuffix(alternative, "$") {
			alternatives[i] += "[^.]*"
		}
	}
	return part(strings.Join(alternatives, "|"))
}
