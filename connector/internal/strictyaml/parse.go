package strictyaml

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These limits apply with all aliases expanded.
const (
	maxDepth = 32
	maxNodes = 100_000
)

// parse returns the file's only document. Walking it through its aliases is safe.
func parse(data []byte) (*yaml.Node, *Problem) {
	text, problem := normalize(data)
	if problem != nil {
		return nil, problem
	}
	roots, err := documents(text)
	switch {
	case err != nil:
		return nil, syntaxProblem(text, err)
	case len(roots) == 0:
		return nil, &Problem{Err: errors.New("the file is empty")}
	case len(roots) > 1:
		return nil, &Problem{Line: roots[1].Line, Err: errors.New("a second document begins here: " +
			"give each stream its own file")}
	}
	return roots[0], new(weight).add(roots[0], 0)
}

// documents returns the first two documents that are not empty.
func documents(text string) (roots []*yaml.Node, err error) {
	for parser := yaml.NewDecoder(strings.NewReader(text)); len(roots) < 2; {
		var document yaml.Node
		if err := parser.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) {
			roots = append(roots, root)
		}
	}
	return roots, nil
}

type weight struct{ nodes, bytes int }

// add adds the size of node, and stops at the first limit. That also ends an alias cycle.
func (w *weight) add(node *yaml.Node, depth int) *Problem {
	line := node.Line
	node = resolve(node)
	w.nodes++
	w.bytes += len(node.Value)
	switch {
	case depth > maxDepth:
		return &Problem{Line: line, Err: fmt.Errorf("nested more than %d levels deep", maxDepth)}
	case w.nodes > maxNodes || w.bytes > MaxSize:
		return &Problem{Line: line, Err: fmt.Errorf("more than %d values or %d MiB, with aliases expanded", maxNodes, MaxSize>>20)}
	}
	for _, inner := range node.Content {
		if problem := w.add(inner, depth+1); problem != nil {
			return problem
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

var (
	libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	anchorName    = regexp.MustCompile(`anchor '.*'`) // it may be a password that starts with *
	slashComment  = regexp.MustCompile(`^\s*/[/*]`)

	// hints are tried on the line that does not parse, in this order.
	hints = []struct {
		line   *regexp.Regexp
		advice string
	}{
		{regexp.MustCompile(`^ *\t`), "YAML cannot be indented with tabs: use spaces"},
		{regexp.MustCompile("^\\s*```"), "remove the ``` lines that came with the text"},
		{slashComment, "a comment starts with #"},
		{regexp.MustCompile(`[\[{][^"']*\$\{`), "inside [ ] or { }, put a value with ${VARIABLE} in quotes"},
		{regexp.MustCompile(`(:\s|-\s|[\[,])\s*([*@%&!` + "`" + `]|\{\w+\})`), "put a value that starts with one of * { @ % & ! in quotes"},
		{regexp.MustCompile(`"[^"]*\\`), `inside "double quotes" a backslash is an escape: use 'single quotes', or write it twice`},
		{regexp.MustCompile(`^[\s-]*\w+(:\S|\s*=)`), "write key: value, with a space after the colon"},
		{regexp.MustCompile(``), "check the indentation, quotes and brackets on and around this line"},
	}
)

// syntaxProblem explains err. The library reports the line where the enclosing block begins. So the
// offending line is found as the end of the shortest prefix that fails in the same way.
func syntaxProblem(text string, err error) *Problem {
	message := anchorName.ReplaceAllString(libraryPrefix.ReplaceAllString(err.Error(), ""), "anchor")
	if strings.Contains(message, "max depth") {
		return &Problem{Err: fmt.Errorf("nested more than %d levels deep", maxDepth)}
	}
	lines := strings.SplitAfter(text, "\n")
	last := sort.Search(len(lines)-1, func(i int) bool {
		_, earlier := documents(strings.Join(lines[:i+1], ""))
		return earlier != nil && earlier.Error() == err.Error()
	})
	if last > 0 && slashComment.MatchString(lines[last-1]) {
		last-- // it was read as the start of the next line's key
	}
	for _, hint := range hints {
		if hint.line.MatchString(lines[last]) {
			message = hint.advice + " (" + message + ")"
			break
		}
	}
	return &Problem{Line: last + 1, Err: errors.New(message)}
}
