package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/millrace-cdc/millrace/connector"
)

// These noncharacters enclose variables until the text is written. That keeps variables apart from
// the dollar signs of regular expressions.
const variableStart, variableEnd = "\ufdd0", "\ufdd1"

var (
	spellVariables  = strings.NewReplacer("$", "$$", variableStart, "${", variableEnd, "}")
	spelledVariable = regexp.MustCompile(`\$\$|\$\{(\w+)\}`)
	notInVariable   = regexp.MustCompile(`^[^A-Za-z_]+|\W+`)
)

// variable returns a reference to an environment variable, and records its meaning.
func (t *translation) variable(name, meaning string) string {
	name = cmp.Or(notInVariable.ReplaceAllString(name, "_"), "_")
	t.variables[name] = meaning
	return variableStart + name + variableEnd
}

// secret returns a variable in place of the value of the first key that has one, or else "".
func (t *translation) secret(name string, keys ...string) (variable string) {
	for _, key := range keys {
		t.used[key] = true
		if variable == "" && t.values[key] != "" {
			variable = t.variable(name, "the value of "+printable(key))
		}
	}
	return variable
}

// section is a YAML mapping that keeps its order.
type section struct{ node *yaml.Node }

func newSection() section { return section{&yaml.Node{Kind: yaml.MappingNode}} }

// set adds or replaces a key, which may lie in a nested section. The comment
// names the setting that it comes from.
func (s section) set(path string, value any, comment string) {
	name, rest, nested := strings.Cut(path, ".")
	i := 0
	for i < len(s.node.Content) && s.node.Content[i].Value != name {
		i += 2
	}
	if i == len(s.node.Content) {
		s.node.Content = append(s.node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, newSection().node)
	}
	if nested {
		section{s.node.Content[i+1]}.set(rest, value, comment)
		return
	}
	node := toNode(value)
	s.node.Content[i+1] = node
	if node.Kind == yaml.ScalarNode {
		node.LineComment = comment
	} else {
		s.node.Content[i].LineComment = comment
	}
}

// find returns the value of a key, or nil.
func (s section) find(name string) *yaml.Node {
	for i := 0; i < len(s.node.Content); i += 2 {
		if s.node.Content[i].Value == name {
			return s.node.Content[i+1]
		}
	}
	return nil
}

// extend adds to a list, which need not exist yet.
func (s section) extend(name string, items []string, comment string) {
	if list := s.find(name); list != nil {
		list.Content = append(list.Content, toNode(items).Content...)
	} else {
		setList(s, name, items, comment)
	}
}

// setMap leaves an empty map out. Its keys may be any text.
func (s section) setMap(path string, values map[string]string, comment string) {
	node := newSection().node
	for _, key := range slices.Sorted(maps.Keys(values)) {
		name := toNode(key)
		name.Value = key // keys have no variables, so a dollar sign is not doubled
		node.Content = append(node.Content, name, toNode(values[key]))
	}
	if len(values) > 0 {
		s.set(path, node, comment)
	}
}

func (s section) has(name string) bool {
	return s.find(name) != nil
}

func toNode(value any) *yaml.Node {
	list := &yaml.Node{Kind: yaml.SequenceNode}
	switch value := value.(type) {
	case *yaml.Node:
		return value
	case string:
		node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: spellVariables.Replace(value)}
		if strings.ContainsFunc(node.Value, func(r rune) bool { return !unicode.IsPrint(r) }) {
			node.Style = yaml.DoubleQuotedStyle // which keeps it on its line
		}
		return node
	case []string:
		for _, item := range value {
			list.Content = append(list.Content, toNode(item))
		}
		return list
	case []section:
		for _, item := range value {
			list.Content = append(list.Content, item.node)
		}
		return list
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
}

// setList leaves an empty list out.
func setList[T string | section](s section, path string, list []T, comment string) {
	if len(list) > 0 {
		s.set(path, list, comment)
	}
}

func (s section) render() (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(s.node), encoder.Close())
	return text.String(), err
}

func (t *translation) header(body string) string {
	spelled := map[string]bool{}
	for _, match := range spelledVariable.FindAllStringSubmatch(body, -1) {
		spelled[match[1]] = true
	}
	var variables []string
	for _, name := range slices.Sorted(maps.Keys(t.variables)) {
		if spelled[name] {
			variables = append(variables, name+": "+t.variables[name])
		}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "# Imported from %s. A comment after a key names the setting that it comes from.\n", t.program)
	list := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&text, "#\n# %s\n", title)
		}
		for _, line := range lines {
			fmt.Fprintf(&text, "#   - %s\n", wrap(line))
		}
	}
	list("NOT CARRIED OVER, so the messages may differ:", t.differences)
	list("Before you run it:", t.warnings)
	list("Set these environment variables:", variables)
	if len(t.dropped) > 0 {
		list("Not carried over, with no effect on the messages:", []string{strings.Join(t.dropped, ", ")})
	}
	return text.String() + "\n"
}

// wrap breaks an item of the header into lines.
func wrap(item string) string {
	const width = 110
	var text strings.Builder
	column := 0
	for word := range strings.FieldsSeq(item) {
		if column > 0 && column+len(word) > width {
			text.WriteString("\n#     ")
			column = 0
		} else if column > 0 {
			text.WriteByte(' ')
		}
		text.WriteString(word)
		column += len(word) + 1
	}
	return text.String()
}

var likelyValues = map[string]string{zoneVariable: "UTC", maskVariable: "long-enough-for-a-secret", registryVariable: "https://registry"}

var urlUpToPort = regexp.MustCompile(`mysql://\S*@[^:\s]*`)

func fillVariables(text, otherwise string) string {
	return spelledVariable.ReplaceAllStringFunc(text, func(spelled string) string {
		if spelled == "$$" {
			return spelled
		}
		return cmp.Or(likelyValues[spelled[2:len(spelled)-1]], otherwise)
	})
}

// load returns the errors that Millrace's own loader finds in the file. It fills the variables with
// plausible values.
func (t *translation) load(text string) (problems []string, err error) {
	text = urlUpToPort.ReplaceAllStringFunc(text, func(url string) string { return fillVariables(url, "name") })
	text = fillVariables(text, "1") // 1 is valid as a broker, a port, a name and a password
	file, err := os.CreateTemp("", "millrace-import-*.yaml")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	if _, err := connector.LoadConfig(file.Name()); err != nil {
		place := regexp.MustCompile(`^` + regexp.QuoteMeta(file.Name()) + `[:\d]* `)
		for line := range strings.Lines(err.Error()) {
			problems = append(problems, "Millrace would reject "+place.ReplaceAllString(strings.TrimSpace(line), ""))
		}
	}
	return problems, nil
}
