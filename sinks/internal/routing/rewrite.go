package routing

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
)

// A match takes memory for an expression's steps times its groups, so these are
// tighter than the bounds of change.Patterns, which capture nothing.
const (
	maxExpression = 4096
	maxGroups     = 100
	maxSteps      = 1 << 15 // of all rewrites; a{1000} alone has a thousand
	// maxRewritten keeps rewrites that repeat their groups from multiplying a name without end.
	maxRewritten = 4 * MaxName
)

var errTooManySteps = errors.New("from: the expressions up to this one are too large with their repetitions written out: write + or * for a large {n}")

// rewrite renames the topics that an expression matches.
type rewrite struct {
	from *regexp.Regexp
	to   string // as regexp.Expand reads it
}

// AddRewrite reads an expression for a whole name, and a name in which {1} is its
// first group. It applies after those that were added before.
func (n *Naming) AddRewrite(from, to string) error {
	whole, err := n.compile(strings.TrimSpace(from))
	if err != nil {
		return err
	}
	to = strings.TrimSpace(to)
	if err := CheckName(placeholder.ReplaceAllString(to, "x")); err != nil {
		return fmt.Errorf("to, in which {1} is the first group: %w", err)
	}
	for _, field := range placeholder.FindAllString(to, -1) {
		digits := field[1 : len(field)-1]
		if group, err := strconv.Atoi(digits); err != nil || group < 0 || group > whole.NumSubexp() || strconv.Itoa(group) != digits {
			return fmt.Errorf("to: %.40s is no group of the expression: use {0} to {%d}", field, whole.NumSubexp())
		}
	}
	n.rewrites = append(n.rewrites, rewrite{whole, strings.ReplaceAll(to, "{", "${")})
	return nil
}

func (n *Naming) compile(from string) (*regexp.Regexp, error) {
	if len(from) > maxExpression {
		return nil, fmt.Errorf("from: it is longer than %d bytes: split it into several rewrites", maxExpression)
	} else if n.rewriteSteps > maxSteps {
		return nil, errTooManySteps
	}
	parsed, err := syntax.Parse(from, syntax.Perl)
	if err != nil || from == "" {
		return nil, fmt.Errorf("from: %.100q is no regular expression in Go's syntax, which has no look-around", from)
	} else if parsed.MaxCap() > maxGroups {
		return nil, fmt.Errorf("from: it has more than %d groups: write (?:...) for those that to does not use", maxGroups)
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, fmt.Errorf("from: %w", err)
	}
	if n.rewriteSteps += len(program.Inst); n.rewriteSteps > maxSteps {
		return nil, errTooManySteps
	}
	whole, err := regexp.Compile("^(?:" + from + ")$")
	if err != nil {
		return nil, fmt.Errorf("from: %w", err)
	}
	return whole, nil
}

func (n Naming) rewrite(topic string) string {
	for _, r := range n.rewrites {
		if len(topic) > maxRewritten {
			topic = Alternative(topic)
		}
		topic = r.from.ReplaceAllString(topic, r.to)
	}
	return topic
}
