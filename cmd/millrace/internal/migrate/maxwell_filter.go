package migrate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxwellName = "(\\*|/(?:[^/\\\\]|\\\\.)*/|`[^`]*`|'[^']*'|\"[^\"]*\"|[^\\s.,=/]+)"

var maxwellRule = regexp.MustCompile(`^(?i)\s*(include|exclude|blacklist)\s*:\s*` + maxwellName + `\s*\.\s*` + maxwellName +
	`(\s*\.\s*` + maxwellName + `\s*=\s*(?:` + maxwellName + `|[^,]*))?\s*(?:,|$)`)

// nameRule is an expression for a whole name.
type nameRule struct {
	expression string
	matcher    *regexp.Regexp
}

// apart is true only if the two certainly match no common name.
func (r nameRule) apart(other nameRule) bool {
	lacks := func(r, name nameRule) bool {
		return r.matcher != nil && plainName.MatchString(name.expression) && !r.matcher.MatchString(name.expression)
	}
	return lacks(r, other) || lacks(other, r)
}

type tableRule struct{ database, table nameRule }

var everyTable = tableRule{nameRule{expression: ".*"}, nameRule{expression: ".*"}}

func (r tableRule) pattern() string {
	return pattern(r.database.expression + `\.` + r.table.expression)
}

func (r tableRule) isEveryTable() bool { return r.pattern() == everyTable.pattern() }

func (r tableRule) mayOverlap(other tableRule) bool {
	return !r.database.apart(other.database) && !r.table.apart(other.table)
}

// maxwellTables turns Maxwell's rules, of which the last match wins, into an include list and an
// exclude list that overrides it.
func (t *translation) maxwellTables(ownDatabase string) {
	text, key := t.get("filter")
	if text == "" {
		text, key = t.maxwellOldFilter()
	}
	if isQuoted(text) {
		text = text[1 : len(text)-1] // as it was written for a shell
	}
	included, excluded, blacklisted := []tableRule{everyTable}, []tableRule{}, []tableRule{}
	name := func(text string) nameRule {
		expression := t.maxwellExpression(key, text, true)
		return nameRule{expression, t.compile(key, expression)}
	}
	var steps []maxwellStep
	for rules := 0; strings.TrimSpace(text) != ""; rules++ {
		match := maxwellRule.FindStringSubmatch(text)
		if match == nil || rules == maxRules {
			t.refuse(key, fmt.Sprintf("it has a rule that is not of the form `include: database.table`, or more than %d", maxRules))
			return
		}
		text = text[len(match[0]):]
		rule, verb := tableRule{name(match[2]), name(match[3])}, strings.ToLower(match[1])
		step := maxwellStep{tables: rule, includes: verb == "include"}
		if _, value, hasValue := strings.Cut(strings.Replace(match[4], match[5], "", 1), "="); hasValue {
			step.test = t.maxwellTest(key, match[5], value)
		}
		steps = append(steps, step)
		if step.includes {
			excluded = slices.DeleteFunc(excluded, func(other tableRule) bool { return other.pattern() == rule.pattern() })
		}
		switch {
		case step.test != "" && !step.includes:
		case verb == "blacklist":
			blacklisted = append(blacklisted, rule)
		case rule.isEveryTable() && verb == "exclude":
			included, excluded = nil, nil
		case rule.isEveryTable() && step.test != "" && (len(excluded) > 0 || !slices.ContainsFunc(included, tableRule.isEveryTable)):
			t.differ(key, "a value rule for all tables includes rows of excluded tables, "+
				"but Millrace keeps those tables excluded")
		case rule.isEveryTable():
			included, excluded = []tableRule{everyTable}, nil
		case verb == "exclude":
			excluded = append(excluded, rule)
		case slices.ContainsFunc(excluded, rule.mayOverlap):
			t.differ(key, "it re-includes tables that it has excluded, but source.exclude_tables always wins: "+
				"list the tables by hand")
		default:
			included = append(included, rule)
		}
	}
	if len(included) == 0 {
		t.refuse(key, "it includes no table")
	}
	var tables, exclusions []string
	if !slices.ContainsFunc(included, tableRule.isEveryTable) {
		for _, rule := range included {
			tables = append(tables, rule.pattern())
		}
	}
	for _, rule := range slices.Concat(excluded, blacklisted, []tableRule{{nameRule{expression: regexp.QuoteMeta(ownDatabase)}, everyTable.table}}) {
		exclusions = append(exclusions, rule.pattern())
	}
	setList(t.source, "tables", tables, key)
	setList(t.source, "exclude_tables", append(exclusions, systemTables(tables)...), strings.TrimPrefix(key+", schema_database", ", "))
	t.maxwellValues(key, steps)
}

func (t *translation) maxwellColumns() {
	names, key := t.get("exclude_columns")
	var columns []string
	for _, name := range splitList(names) {
		columns = append(columns, pattern(`.*\..*\.`+t.maxwellExpression(key, name, false)))
	}
	setList(t.source, "exclude_columns", columns, key)
}

// maxwellOldFilter converts the legacy keys that filter replaced into filter rules.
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
	values, valuesKey := t.get("include_column_values")
	for _, item := range splitList(values) {
		column, _, _ := strings.Cut(item, "=")
		rules = append(rules, "exclude: *.*."+column+"=*", "include: *.*."+item)
	}
	return strings.Join(rules, ", "), cmp.Or(firstKey, valuesKey)
}

// maxwellExpression returns the expression for a whole name. Maxwell's expressions may match
// anywhere in a database or table name, but must match a whole column name.
func (t *translation) maxwellExpression(key, name string, anywhere bool) string {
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
	} else if !anywhere {
		return part(expression)
	}
	alternatives := splitOutsideBrackets(expression, "|")
	for i, alternative := range alternatives {
		alternatives[i] = part(alternative)
		if !strings.HasPrefix(alternative, "^") {
			alternatives[i] = "[^.]*" + alternatives[i]
		}
		if !strings.HasSuffix(alternative, "$") {
			alternatives[i] += "[^.]*"
		}
	}
	return part(strings.Join(alternatives, "|"))
}
