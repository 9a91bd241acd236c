package change

import (
	"errors"
	"fmt"
	"regexp"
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
	for _, text := range texts {
		text = strings.TrimSpace(text)
		expression := strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, `.*`)
		if len(text) > 1 && text[0] == '/' && text[len(text)-1] == '/' {
			expression = text[1 : len(text)-1]
			if _, err := regexp.Compile(expression); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", text, err))
				continue
			}
		} else if !strings.ContainsAny(text, ".*") {
			faults = append(faults, fmt.Errorf("%q lacks a dot: write database.table, database.* or /regex/", text))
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

// Match reports whether any pattern matches name.
func (p Patterns) Match(name string) bool {
	for _, pattern := range p.list {
		if pattern.MatchString(name) {
			return true
		}
	}
	return false
}
