package change

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
)

// Patterns matches dotted names such as database.table. The zero value matches none.
type Patterns struct {
	list []*regexp.Regexp
}

// ParsePatterns reads globs, in which * matches any characters, and /regular
// expressions/. Both must match the whole name. Both ignore letter case, as
// servers with lower_case_table_names do; (?-i) in an expression turns that off.
func ParsePatterns(texts ...string) (Patterns, error) {
	var patterns Patterns
	var faults []error
	var allSteps int
	for _, text := range texts {
		text = strings.TrimSpace(text)
		expression := strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, `.*`)
		if len(text) > 1 && text[0] == '/' && text[len(text)-1] == '/' {
			expression = text[1 : len(text)-1]
			steps, err := stepsOf(expression)
			if err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", text, err))
				continue
			}
			allSteps += steps
			if allSteps > maxSteps {
				return Patterns{}, errors.New("the regular expressions are too large once repetitions are expanded: " +
					"use + or * instead of a large {n}")
			}
		} else if !strings.ContainsAny(text, ".*") {
			faults = append(faults, fmt.Errorf("%q has no dot: write database.table, database.* or /regex/", text))
			continue
		}
		compiled, err := regexp.Compile(`(?is)^(?:` + expression + `)$`)
		patterns.list, faults = append(patterns.list, compiled), append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return Patterns{}, err
	}
	return patterns, nil
}

// maxSteps bounds the instructions in a list's compiled expressions. a{1000} alone has a thousand.
const maxSteps = 1 << 20

func stepsOf(expression string) (int, error) {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return 0, err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return 0, err
	}
	return len(program.Inst), nil
}

// Match reports whether any pattern matches name.
func (p Patterns) Match(name string) bool {
	for _, pattern := range p.list {
		if pattern.MatchString(name) {
			return true
		}
	}
	return false
}
