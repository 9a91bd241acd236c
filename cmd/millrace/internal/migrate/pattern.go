package migrate

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// splitList splits at commas, and drops blank items.
func splitList(text string) []string { return splitOutsideBrackets(text, ",") }

// splitOutsideBrackets splits at separators, except those inside brackets, as in a{1,2}.
func splitOutsideBrackets(text, separators string) (items []string) {
	start, depth := 0, 0
	add := func(end int) {
		if item := strings.TrimSpace(text[start:end]); item != "" {
			items = append(items, item)
		}
		start = end + 1
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '(' || c == '[' || c == '{':
			depth++
		case c == ')' || c == ']' || c == '}':
			depth = max(depth-1, 0)
		case depth == 0 && strings.IndexByte(separators, c) >= 0:
			add(i)
		}
	}
	add(len(text))
	return items
}

var (
	plainName = regexp.MustCompile(`^[\w-]+$`)
	// likeGlob matches the expressions whose parts are all plain names or wildcards.
	likeGlob = regexp.MustCompile(`^(?:[\w-]+|\.\*)(?:\\\.(?:[\w-]+|\.\*)|\.[\w-]+)+$`)
	toGlob   = strings.NewReplacer(`\.`, ".", ".*", "*")
)

// pattern writes an expression for a whole dotted name as a Millrace pattern, using a glob if that
// is equivalent.
func pattern(expression string) string {
	if likeGlob.MatchString(expression) && !strings.Contains(expression, ".*.") {
		return toGlob.Replace(expression)
	}
	return "/" + expression + "/"
}

// compile reads a Java expression for a whole name, in any letter case. It reports one that Go cannot read.
func (t *translation) compile(key, expression string) *regexp.Regexp {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err == nil {
		t.expressionsSize += writtenOut(parsed)
		if t.expressionsSize > maxExpressionsSize {
			t.refuse(key, "the regular expressions are too large, once their repetitions are expanded")
			return nil
		}
		var whole *regexp.Regexp
		if whole, err = regexp.Compile(`(?i)^(?:` + expression + `)$`); err == nil {
			return whole
		}
	}
	t.refuse(key, "it has a regular expression that is invalid, or uses look-around or back-references, "+
		"which Go does not support")
	return nil
}

// writtenOut estimates what an expression costs to compile.
func writtenOut(expression *syntax.Regexp) int {
	size := 1 + len(expression.Rune)
	for _, sub := range expression.Sub {
		size += writtenOut(sub)
	}
	return size * max(expression.Min, expression.Max, 1)
}

// expressions returns the usable ones of a list.
func (t *translation) expressions(keys ...string) (list []string, key string) {
	text, key := t.get(keys...)
	for _, expression := range splitList(text) {
		if t.compile(key, expression) != nil {
			list = append(list, expression)
		}
	}
	return list, key
}

func patterns(expressions []string) (list []string) {
	for _, expression := range expressions {
		list = append(list, pattern(expression))
	}
	return list
}

// part rewrites an expression for a whole name so that it can be joined to others.
func part(expression string) string {
	alternatives := splitOutsideBrackets(expression, "|")
	for i, alternative := range alternatives {
		alternative = strings.TrimPrefix(alternative, "^")
		if !strings.HasSuffix(alternative, `\$`) {
			alternative = strings.TrimSuffix(alternative, "$")
		}
		alternatives[i] = alternative
	}
	if len(alternatives) == 1 {
		return alternatives[0]
	}
	return "(?:" + strings.Join(alternatives, "|") + ")"
}

// inDatabase returns an expression for all tables of the databases that expression matches.
func inDatabase(expression string) string { return part(expression) + `\..*` }

// systemTables returns what must be excluded so that tables, like an empty list, omits the system databases.
func systemTables(tables []string) []string {
	for _, table := range tables {
		if database, _, _ := strings.Cut(table, "."); !plainName.MatchString(database) {
			return []string{"mysql.*", "sys.*"}
		}
	}
	return nil
}

func cutLast(text, separator string) (before, after string, found bool) {
	i := strings.LastIndex(text, separator)
	if i < 0 {
		return text, "", false
	}
	return strings.TrimSpace(text[:i]), strings.TrimSpace(text[i+len(separator):]), true
}
