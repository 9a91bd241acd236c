package cli

import (
	"context"
	"encoding/pem"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
)

// These tests check the README and docs/ against the program, without a server.
// integration/manual_test.go runs the commands that a real server allows.

const repository = "../../.."

// A page is one Markdown file of the manual.
type page struct {
	path   string // from the repository's root
	prose  string // the text outside code blocks
	blocks []block
}

// A block is a fenced code block.
type block struct{ language, text string }

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```")
	codeSpan    = regexp.MustCompile("`([^`]+)`")
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// readManual returns every page, the README first.
func readManual(t *testing.T) []page {
	t.Helper()
	docs, err := filepath.Glob(filepath.Join(repository, "docs", "*.md"))
	if err != nil || len(docs) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	paths := []string{"README.md"}
	for _, doc := range docs {
		paths = append(paths, filepath.Join("docs", filepath.Base(doc)))
	}
	var pages []page
	for _, path := range paths {
		text := readFile(t, filepath.Join(repository, path))
		p := page{path: path, prose: fencedBlock.ReplaceAllString(text, "")}
		for _, match := range fencedBlock.FindAllStringSubmatch(text, -1) {
			p.blocks = append(p.blocks, block{language: match[1], text: match[2]})
		}
		pages = append(pages, p)
	}
	return pages
}

// code returns the text of the page's blocks that are in one of the languages.
func (p page) code(languages ...string) (texts []string) {
	for _, b := range p.blocks {
		if slices.Contains(languages, b.language) {
			texts = append(texts, b.text)
		}
	}
	return texts
}

// captures returns the first group of each match.
func captures(expression *regexp.Regexp, text string) (found []string) {
	for _, match := range expression.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// needSome fails a test whose expressions no longer find what it is meant to check.
func needSome(t *testing.T, count int, what string) {
	t.Helper()
	t.Logf("checked %d %s", count, what)
	if count == 0 {
		t.Errorf("the manual has no %s", what)
	}
}

var (
	// invocation captures the arguments of millrace, up to a shell operator or a comment.
	invocation = regexp.MustCompile(`(?m)(?:^ *|^\$ |&& |\|\| |go run \./cmd/|sudo -u \w+ )millrace ((?:'[^']*'|"[^"]*"|[^|&>#\n])+)`)
	shellWord  = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
	address    = regexp.MustCompile(`(127\.0\.0\.1|localhost):\d+`)
)

// TestManualCommands runs each command of a code block with a cancelled context. The command
// then parses its flags, arguments and files as usual, but gives up at its first connection.
func TestManualCommands(t *testing.T) {
	pages := readManual(t)
	t.Chdir(t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	count := 0
	for _, p := range pages {
		for _, line := range captures(invocation, strings.Join(p.code("sh", "console"), "\n")) {
			count++
			args := shellWord.FindAllString(address.ReplaceAllString(line, "127.0.0.1:1"), -1)
			for i, arg := range args {
				args[i] = strings.Trim(arg, `'"`)
			}
			if cmd, _, _ := newRoot().Find(args); p.path == "docs/runbook.md" && cmd.Flag("config") != nil {
				args = append(args, "-c", "millrace.yaml") // as that page tells its reader to
			}
			createConfigs(t, args)
			var output strings.Builder
			if new(app).execute(ctx, args, io.Discard, &output) == exitUsage {
				t.Errorf("%s: millrace %s\n%s", p.path, line, &output)
			}
		}
	}
	needSome(t, count, "commands")
}

func newRoot() *cobra.Command { return new(app).rootCommand(io.Discard, io.Discard) }

// createConfigs points each -c at a new file that suits the command. Nothing listens at the file's addresses.
func createConfigs(t *testing.T, args []string) {
	t.Helper()
	for i := 1; i < len(args); i++ {
		if args[i-1] != "-c" {
			continue
		}
		name := strings.TrimSuffix(filepath.Base(args[i]), ".yaml")
		config := "name: " + name + "\nsource: {url: 'mysql://u@127.0.0.1:1'}\n"
		sink := "kafka"
		switch {
		case args[0] == "status":
			config += "http: 127.0.0.1:1\n"
		case args[1] == "carry":
			sink = args[3]
		case slices.Contains(args, "--shard"):
			config += "shards: {" + args[slices.Index(args, "--shard")+1] + ": {}}\n"
		}
		args[i] = writeConfig(t, config+"sinks: [{type: kafka, name: "+sink+", brokers: '127.0.0.1:1', cuts: true}]")
	}
}

// TestManualNamesRealCommands checks the commands that sentences mention, such as `verify --repair`.
// These are often incomplete, so it checks only the names of commands and flags.
func TestManualNamesRealCommands(t *testing.T) {
	root, makefile := newRoot(), readFile(t, filepath.Join(repository, "Makefile"))
	makeTarget := regexp.MustCompile("(?m)(?:^|`)make ([a-z-]+)")
	count := 0
	for _, p := range readManual(t) {
		for _, span := range captures(codeSpan, p.prose) {
			mention, named := strings.CutPrefix(span, "millrace ")
			words := strings.Fields(mention)
			cmd, rest, _ := root.Find(words)
			if cmd == root && !named {
				continue
			}
			count++
			if named && cmd.HasSubCommands() && len(rest) > 0 && isLowerWord(rest[0]) {
				t.Errorf("%s: `%s`: %s has no subcommand %s", p.path, span, cmd.Name(), rest[0])
			}
			for _, word := range rest {
				if name, isFlag := strings.CutPrefix(word, "--"); isFlag && cmd.Flag(name) == nil {
					t.Errorf("%s: `%s`: %s has no flag %s", p.path, span, cmd.Name(), word)
				}
			}
		}
		for _, target := range captures(makeTarget, strings.Join(append(p.code("sh"), codeSpan.FindAllString(p.prose, -1)...), "\n")) {
			if !strings.Contains(makefile, "\n"+target+":") {
				t.Errorf("%s: the Makefile has no target %s", p.path, target)
			}
		}
	}
	needSome(t, count, "mentions of commands")
}

var isLowerWord = regexp.MustCompile(`^[a-z]+$`).MatchString

func TestManualConfigurationsLoad(t *testing.T) {
	variable, secretFile := regexp.MustCompile(`\$\{(\w+)`), regexp.MustCompile(`/etc/millrace/[\w.-]+`)
	server := httptest.NewTLSServer(nil)
	server.Close()
	certificate := writeConfig(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	password := writeConfig(t, "secret")
	// Many examples show only the keys of their own subject.
	addSource := func(config *connector.Config) {
		if config.Source.URL == "" && config.Source.URLs == nil && config.Shards == nil {
			config.Source.URL = "mysql://u@127.0.0.1:1"
		}
	}
	count := 0
	for _, p := range readManual(t) {
		for _, example := range p.code("yaml") {
			count++
			for _, name := range captures(variable, example) {
				t.Setenv(name, "sixteen-characters-or-more")
			}
			example = secretFile.ReplaceAllStringFunc(example, func(path string) string {
				if strings.HasSuffix(path, ".pem") {
					return certificate
				}
				return password
			})
			if _, err := connector.LoadConfig(writeConfig(t, example), addSource); err != nil {
				t.Errorf("%s:\n%s%v", p.path, example, err)
			}
		}
	}
	needSome(t, count, "configurations")
}

var (
	relativeLink = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
)

// anchors returns the anchors that GitHub gives the page's headings.
func (p page) anchors() (anchors []string) {
	for _, title := range captures(heading, p.prose) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return anchors
}

func TestManualLinks(t *testing.T) {
	pages := readManual(t)
	anchors := map[string][]string{}
	for _, p := range pages {
		anchors[p.path] = p.anchors()
	}
	count := 0
	for _, p := range pages {
		for _, link := range captures(relativeLink, p.prose) {
			count++
			file, anchor, _ := strings.Cut(link, "#")
			target := p.path
			if file != "" {
				target = filepath.Join(filepath.Dir(p.path), file)
			}
			if _, err := os.Stat(filepath.Join(repository, target)); err != nil {
				t.Errorf("%s: %v", p.path, err)
			} else if anchor != "" && !slices.Contains(anchors[target], anchor) {
				t.Errorf("%s: %s has no heading #%s", p.path, target, anchor)
			}
		}
	}
	needSome(t, count, "links")
	for _, p := range pages[1:] {
		if !strings.Contains(pages[0].prose, "("+p.path+")") {
			t.Errorf("the README has no link to %s", p.path)
		}
	}
}
