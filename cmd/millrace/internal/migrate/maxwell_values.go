package migrate

import (
	"slices"
	"strings"
)

// maxwellStep is one of Maxwell's rules. Of those that match a row, the last decides.
type maxwellStep struct {
	tables   tableRule
	includes bool
	// test is SQL that is never NULL, or "" for a rule about whole tables.
	test string
}

// covers is true only if r surely matches every name that other does.
func (r nameRule) covers(other nameRule) bool {
	return r.expression == ".*" || r.expression == other.expression ||
		r.matcher != nil && plainName.MatchString(other.expression) && r.matcher.MatchString(other.expression)
}

// maxwellTest translates COLUMN=VALUE. Only the value null matches NULL.
func (t *translation) maxwellTest(key, column, value string) string {
	if isQuoted(column) || len(column) > 1 && column[0] == '`' {
		column = column[1 : len(column)-1]
	}
	column, value = quoteName(column), strings.TrimSpace(value)
	enclosed := len(value) > 1 && value[0] == value[len(value)-1]
	switch {
	case value == "*":
		return column + " IS NOT NULL"
	case enclosed && value[0] == '/':
		t.compile(key, value[1:len(value)-1])
		return "(" + column + " REGEXP " + quoteText(value[1:len(value)-1]) + ") IS TRUE"
	case enclosed && strings.Contains("`'\"", value[:1]):
		value = value[1 : len(value)-1]
	}
	if strings.EqualFold(value, "null") {
		return column + " IS NULL"
	}
	return column + " <=> " + quoteText(value)
}

// maxwellValues makes a row filter for each set of tables that a rule on values names.
func (t *translation) maxwellValues(key string, steps []maxwellStep) {
	var done []string
	for _, step := range steps {
		tables := step.tables.pattern()
		if step.test == "" || slices.Contains(done, tables) {
			continue
		}
		done = append(done, tables)
		if where, ok := maxwellCondition(step.tables, steps); !ok {
			t.differ(key, "a value rule overlaps another rule for only some of its tables, "+
				"so all of their rows are sent: write source.filters by hand")
		} else if where != "TRUE" && where != "FALSE" {
			t.addFilter(tables, where, key)
		}
	}
}

// maxwellCondition folds the rules in their order. It fails if a relevant rule applies to only some
// of the tables.
func maxwellCondition(tables tableRule, steps []maxwellStep) (where string, ok bool) {
	where, ok = "TRUE", true
	var connective string // the outermost in where
	join := func(with, test string) {
		if connective != "" && connective != with {
			where = "(" + where + ")"
		}
		where, connective = where+with+test, with
	}
	for _, step := range steps {
		whole := step.tables.database.covers(tables.database) && step.tables.table.covers(tables.table)
		switch {
		case !step.tables.mayOverlap(tables):
		case !whole:
			// A table that is excluded whole is not captured, whatever the condition says.
			ok = ok && step.test == "" && !step.includes
		case step.test == "" && step.includes:
			where, connective, ok = "TRUE", "", true
		case step.test == "":
			where, connective, ok = "FALSE", "", true
		case step.includes && where == "FALSE":
			where = step.test
		case step.includes && where != "TRUE":
			join(" OR ", step.test)
		case !step.includes && where == "TRUE":
			where = "NOT " + step.test
		case !step.includes && where != "FALSE":
			join(" AND ", "NOT "+step.test)
		}
	}
	return where, ok
}
