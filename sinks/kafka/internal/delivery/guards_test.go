package delivery

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// switchboard is compiled in beside the rewritten source, and is in no other build.
const switchboard = `package delivery

import "os"

var disabledGuard = os.Getenv("DISABLED_GUARD")
`

// guard is a condition in the package's source.
type guard struct {
	place, text string
	start, end  int
	// disabled is the value at which the condition decides nothing.
	disabled bool
}

// findGuards returns each condition of an if or a case, and each operand of && and ||.
func findGuards(t *testing.T, path string, text []byte) (guards []guard) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, text, 0)
	if err != nil {
		t.Fatal(err)
	}
	add := func(disabled bool, conditions ...ast.Expr) {
		for _, condition := range conditions {
			start, end := files.Position(condition.Pos()), files.Position(condition.End())
			g := guard{start.String(), string(text[start.Offset:end.Offset]), start.Offset, end.Offset, disabled}
			guards = append(guards, g)
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.IfStmt:
			add(false, node.Cond)
		case *ast.CaseClause:
			add(false, node.List...)
		case *ast.BinaryExpr:
			if node.Op == token.LAND || node.Op == token.LOR {
				add(node.Op == token.LAND, node.X, node.Y)
			}
		}
		return true
	})
	for i := range guards {
		guards[i].place += fmt.Sprint("-", i)
	}
	return guards
}

// withSwitches wraps each guard so that the switchboard can disable it. Outer guards come first.
func withSwitches(text []byte, guards []guard) string {
	before, after := map[int]string{}, map[int]string{}
	for _, g := range guards {
		operator := "&& disabledGuard !="
		if g.disabled {
			operator = "|| disabledGuard =="
		}
		before[g.start] += "(("
		after[g.end] = fmt.Sprintf(") %s %q)", operator, g.place) + after[g.end]
	}
	var out strings.Builder
	for i, b := range text {
		out.WriteString(after[i] + before[i])
		out.WriteByte(b)
	}
	return out.String()
}

// buildWithSwitches compiles this package's tests with every guard on a switch.
func buildWithSwitches(t *testing.T) (binary string, guards []guard) {
	dir, replace := t.TempDir(), map[string]string{}
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	paths, _ := filepath.Glob("*.go")
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		found := findGuards(t, path, text)
		guards, replace[path] = append(guards, found...), write(path, withSwitches(text, found))
	}
	replace["switchboard.go"] = write("switchboard.go", switchboard)
	overlay, _ := json.Marshal(map[string]any{"Replace": replace})
	binary = filepath.Join(dir, "search")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", write("overlay.json", string(overlay)), "-o", binary)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return binary, guards
}

var verdict = regexp.MustCompile(`(invariant \d|mode|waste|panic): .*`)

func TestEveryGuardIsNeeded(t *testing.T) {
	if os.Getenv("MILLRACE_TEST_VERSIONS") != "all" {
		t.Skip("it runs the search once for each guard; make test-all runs it")
	}
	binary, guards := buildWithSwitches(t)
	// Only the search with every guard in place includes the large scenarios.
	search := func(t *testing.T, disabled string) ([]byte, error) {
		run := exec.CommandContext(t.Context(), binary, "-test.run", "^TestSearch$", "-test.failfast", fmt.Sprint("-test.short=", disabled != ""))
		run.Env = append(os.Environ(), "DISABLED_GUARD="+disabled)
		return run.CombinedOutput()
	}
	if output, err := search(t, ""); err != nil {
		t.Fatalf("with every guard in place: %v\n%s", err, output)
	}
	for _, g := range guards {
		t.Run(g.place, func(t *testing.T) {
			output, err := search(t, g.place)
			if found := verdict.Find(output); err == nil || found == nil {
				t.Errorf("the search finds nothing wrong when %s is always %t: remove it, or add a scenario that needs it\n%s", g.text, g.disabled, output)
			} else {
				t.Logf("without %s: %s", g.text, found)
			}
		})
	}
}
