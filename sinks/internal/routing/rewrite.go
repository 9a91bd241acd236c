package routing

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// A match uses memory in proportion to the expression's steps times its groups. So
// these bounds are tighter than those of change.Patterns, which capture nothing.
const (
	maxExpression = 4096
	maxGroups     = 100
	maxSteps      = 1 << 15 // of all rewrites; a{1000} alone has a thousand
	// maxRewritten keeps rewrites that repeat their groups from growing a name without bound.
	maxRewritten = 4 * MaxName
)

var errTooManySteps = errors.New("from: the expressions up to this one are too large once repetitions are expanded: " +
	"use + or * instead of a large {n}")

// replacement changes the names that an expression matches.
type replacement struct {
	from *regexp.Regexp
	to   string // as regexp.Expand reads it
}

// rewrite renames topics.
type rewrite struct {
	replacement
	Logical
	key replacement // zero without KeyFrom
}

// Logical is what a rewrite does to the messages whose topic it renames, as Debezium's
// ByLogicalTableRouter does.
type Logical struct {
	// KeyField, if set, is added to keys. It holds the former topic, or KeyTo if that matches KeyFrom.
	KeyField, KeyFrom, KeyTo string
	// RenameKey and RenameValue name those schemas after the new topic.
	RenameKey, RenameValue bool
}

// AddRewrite adds a rewrite after the existing ones. from is a regular expression for a
// whole name. to is the new name, in which {1} is the first group.
func (n *Naming) AddRewrite(from, to string, logical Logical) (err error) {
	r := rewrite{Logical: logical}
	if r.replacement, err = n.newReplacement(from, to); err != nil {
		return err
	}
	if err := CheckName(placeholder.ReplaceAllString(strings.TrimSpace(to), "x")); err != nil {
		return fmt.Errorf("to (where {1} is the first group): %w", err)
	}
	if logical.KeyFrom != "" {
		if r.key, err = n.newReplacement(logical.KeyFrom, logical.KeyTo); err != nil {
			return fmt.Errorf("key_%w", err)
		}
	}
	n.rewrites = append(n.rewrites, r)
	return nil
}

// newReplacement begins each error with the word from or to.
func (n *Naming) newReplacement(from, to string) (replacement, error) {
	whole, err := n.compile(strings.TrimSpace(from))
	if err != nil {
		return replacement{}, err
	}
	to = strings.TrimSpace(to)
	for _, field := range placeholder.FindAllString(to, -1) {
		digits := field[1 : len(field)-1]
		if group, err := strconv.Atoi(digits); err != nil || group < 0 || group > whole.NumSubexp() || strconv.Itoa(group) != digits {
			return replacement{}, fmt.Errorf("to: %.40s is not a group of the expression: use {0} to {%d}", field, whole.NumSubexp())
		}
	}
	return replacement{whole, placeholder.ReplaceAllString(strings.ReplaceAll(to, "$", "$$"), "$$$0")}, nil
}

func (n *Naming) compile(from string) (*regexp.Regexp, error) {
	if len(from) > maxExpression {
		return nil, fmt.Errorf("from: it is longer than %d bytes: split it into several rewrites", maxExpression)
	} else if n.rewriteSteps > maxSteps {
		return nil, errTooManySteps
	}
	parsed, err := syntax.Parse(from, syntax.Perl)
	if err != nil || from == "" {
		return nil, fmt.Errorf("from: %.100q is not a valid regular expression in Go's syntax, which has no look-around", from)
	} else if parsed.MaxCap() > maxGroups {
		return nil, fmt.Errorf("from: it has more than %d groups: write (?:...) for groups that are not used in \"to\"", maxGroups)
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, fmt.Errorf("from: %w", err)
	}
	n.rewriteSteps += len(program.Inst)
	if n.rewriteSteps > maxSteps {
		return nil, errTooManySteps
	}
	whole, err := regexp.Compile("^(?:" + from + ")$")
	if err != nil {
		return nil, fmt.Errorf("from: %w", err)
	}
	return whole, nil
}

// rewrite applies the rewrites to a topic name. If m is not nil, it records their
// effect on the topic's messages.
func (n Naming) rewrite(topic string, m *format.Merging) string {
	for _, r := range n.rewrites {
		if len(topic) > maxRewritten {
			topic = Alternative(topic)
		}
		renamed := r.from.ReplaceAllString(topic, r.to)
		if m != nil && r.from.MatchString(topic) {
			r.note(m, topic, renamed)
		}
		topic = renamed
	}
	return topic
}

func (r *rewrite) note(m *format.Merging, former, renamed string) {
	if r.key.from != nil {
		former = r.key.from.ReplaceAllString(former, r.key.to)
	}
	if r.KeyField != "" {
		m.KeyFields = append(m.KeyFields, format.Constant{Name: r.KeyField, Value: former})
	}
	if r.RenameKey {
		m.KeyName = renamed
	}
	if r.RenameValue {
		m.ValueName = renamed
	}
}
