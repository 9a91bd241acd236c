// Package migrate translates the configuration and the position of Canal, Debezium or Maxwell into
// a Millrace configuration.
//
// Every setting is accounted for: each is carried over, or known to have no effect on the messages,
// or else counted as a difference. Only the values of carried-over settings are printed, and never
// a secret. All output has passed Millrace's own loader.
package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Result is a translated configuration.
type Result struct {
	// YAML is the file, whose comments repeat the differences and warnings.
	YAML string
	// Differences would change the messages.
	Differences []string
	// Warnings are for the operator to read before the cut-over.
	Warnings []string
}

// translation is one import in progress.
type translation struct {
	program string
	values  settings
	used    map[string]bool
	// resolve turns the text between ${ and } in a key's value into text or a variable. It is nil
	// for a program that has no such references.
	resolve func(key, reference string) string
	// substituted counts the bytes that resolve has copied from other settings.
	substituted     int
	expressionsSize int

	root, source, sink    section
	shards                section
	filters               []section
	fields                fields
	variables             map[string]string // what each stands for
	differences, warnings []string
	refusals, dropped     []string
}

func newTranslation(program string, values settings) *translation {
	t := &translation{
		program: program, values: values, used: map[string]bool{}, variables: map[string]string{},
		root: newSection(), source: newSection(), sink: newSection(), shards: newSection(),
	}
	t.sink.set("type", "kafka", "")
	return t
}

var reference = regexp.MustCompile(`\$\{[^{}]*\}`)

// text returns the value of the first key that has one, and that key. The value may hold variables.
// All the keys are marked as used.
func (t *translation) text(keys ...string) (value, key string) {
	for _, candidate := range keys {
		t.used[candidate] = true
		if value == "" && t.values[candidate] != "" {
			value, key = t.values[candidate], candidate
		}
	}
	if t.resolve != nil {
		value = reference.ReplaceAllStringFunc(value, func(s string) string { return t.resolve(key, s[2:len(s)-1]) })
	}
	return value, key
}

// get is like text, for a value that the import must interpret, and that therefore cannot be a variable.
func (t *translation) get(keys ...string) (value, key string) {
	value, key = t.text(keys...)
	if strings.Contains(value, variableStart) {
		t.refuse(key, "its value comes from an external provider: write the value into the file")
		return "", key
	}
	return value, key
}

// word returns a value in lower case.
func (t *translation) word(key, otherwise string) string {
	value, _ := t.get(key)
	return cmp.Or(strings.ToLower(value), otherwise)
}

func (t *translation) flag(key string, otherwise bool) bool {
	value := t.word(key, strconv.FormatBool(otherwise))
	if value != "true" && value != "false" {
		t.refuse(key, "it is neither true nor false")
	}
	return value == "true"
}

func (t *translation) number(key string, otherwise int) int {
	n, err := strconv.Atoi(t.word(key, strconv.Itoa(otherwise)))
	if err != nil {
		t.refuse(key, "it is not a whole number")
		return otherwise
	}
	return n
}

// carryFlag copies a boolean, if it is set.
func (t *translation) carryFlag(key, path string) {
	if t.values[key] != "" {
		t.sink.set(path, t.flag(key, false), key)
	}
}

// carryChoice copies a word that has the same meaning in Millrace, if it is set.
func (t *translation) carryChoice(key, path string, choices ...string) {
	if value := t.word(key, ""); slices.Contains(choices, value) {
		t.sink.set(path, value, key)
	} else if value != "" {
		t.differ(key, "Millrace supports only "+strings.Join(choices, ", "))
	}
}

// lacks reports a feature that Millrace lacks, unless the key is unset or has one of the given values.
func (t *translation) lacks(key, why string, off ...string) {
	if value, _ := t.text(key); value != "" && !slices.Contains(off, strings.ToLower(value)) {
		t.differ(key, why)
	}
}

func (t *translation) differ(key, why string) {
	t.used[key], t.differences = true, appendNew(t.differences, t.complaint(key, why))
}

// refuse reports a setting that cannot safely be omitted, for example because more would be
// captured without it.
func (t *translation) refuse(key, why string) {
	t.used[key], t.refusals = true, appendNew(t.refusals, t.complaint(key, why))
}

func (t *translation) complaint(key, why string) string {
	if isQuoted(t.values[key]) {
		why += " (the quotes around its value are part of it)"
	}
	return printable(key) + ": " + why
}

func isQuoted(text string) bool {
	return len(text) > 1 && (text[0] == '\'' || text[0] == '"') && text[0] == text[len(text)-1]
}

// drop notes settings that have no effect on the messages.
func (t *translation) drop(keys ...string) {
	for _, key := range keys {
		if !t.used[key] && t.values[key] != "" {
			t.used[key], t.dropped = true, append(t.dropped, printable(key))
		}
	}
}

func (t *translation) warn(text string) { t.warnings = appendNew(t.warnings, text) }

func appendNew(lines []string, line string) []string {
	if slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}

// unused returns, in order, the keys with a value that are not marked as used yet.
func (t *translation) unused() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.values)), func(key string) bool { return t.used[key] || t.values[key] == "" })
}

var (
	salt     = regexp.MustCompile(`(?s)(\.with\.salt\.).*`)
	plainKey = regexp.MustCompile(`^[\w.*-]{1,200}$`)
)

func printable(key string) string {
	key = salt.ReplaceAllString(key, "${1}*")
	if plainKey.MatchString(key) {
		return key
	}
	return fmt.Sprintf("%+.80q", key)
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// name sets the stream's name. Different names stay different, because two streams with one name
// would share their state in Kafka.
func (t *translation) name(theirs string) {
	ours := strings.Trim(notInName.ReplaceAllString(theirs, "-"), "-_")
	if ours != theirs || ours == "" || len(ours) > 64 {
		ours = fmt.Sprintf("%.55s-%08x", cmp.Or(ours, strings.ToLower(t.program)), crc32.ChecksumIEEE([]byte(theirs)))
	}
	t.root.set("name", ours, "must be unique among the streams on these brokers")
}

// finish accounts for the remaining keys, and writes the file. harmless matches the keys that have
// no effect on the messages.
func (t *translation) finish(harmless *regexp.Regexp) (Result, error) {
	for _, key := range t.unused() {
		if harmless.MatchString(key) {
			t.drop(key)
		} else {
			t.differ(key, "Millrace has no equivalent, or does not know this setting")
		}
	}
	t.warn("Where " + t.program + " changes or loses data, Millrace sends the value that the server has: docs/" + strings.ToLower(t.program) + ".md lists the differences.")
	t.warn("Delivery is exactly-once only for consumers with isolation.level=read_committed. " +
		"Java's default is read_uncommitted, which also sees the messages of aborted transactions.")
	t.root.set("source", t.source.node, "")
	if len(t.shards.node.Content) > 0 {
		t.root.set("shards", t.shards.node, "")
	}
	t.root.set("sinks", &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{t.sink.node}}, "")
	body, err := t.root.render()
	if err != nil {
		return Result{}, err
	}
	text := t.header(body) + body
	if len(t.refusals) == 0 {
		if t.refusals, err = t.load(text); err != nil {
			return Result{}, err
		}
	}
	if len(t.refusals) > 0 {
		return Result{}, errors.New("these settings cannot be carried over; fix them in a copy of the file:\n  " +
			strings.Join(slices.Concat(t.refusals, t.differences), "\n  "))
	}
	return Result{YAML: text, Differences: t.differences, Warnings: t.warnings}, nil
}

// keys returns an expression for keys, each of which is a full key, or a prefix followed by *.
func keys(list string) *regexp.Regexp {
	quoted := strings.Join(strings.Fields(regexp.QuoteMeta(list)), "|")
	return regexp.MustCompile(`^(?:` + strings.ReplaceAll(quoted, `\*`, `.*`) + `)$`)
}
