package cli

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// The manual quotes a message in a code block of the language "log", in the first column
// of one of these tables, or in a sentence after the words "the message".
var (
	messageTable    = regexp.MustCompile(`(?m)^\| (?:The log says|The error continues|Message) \|.*\n((?:\|.*\n)+)`)
	firstColumn     = regexp.MustCompile(`(?m)^\| ([^|]*)`)
	messageSentence = regexp.MustCompile("[Tt]he message\\s+`([^`]+)`")
)

func (p page) messages() []string {
	messages := captures(messageSentence, p.prose)
	for _, text := range p.code("log") {
		messages = slices.AppendSeq(messages, strings.Lines(text))
	}
	for _, rows := range captures(messageTable, p.prose) {
		for _, cell := range captures(firstColumn, rows) {
			messages = append(messages, captures(codeSpan, cell)...)
		}
	}
	return messages
}

// variablePart matches what a message gets at run time. The rest must be in the source.
var variablePart = regexp.MustCompile(strings.Join([]string{
	`^(?:INFO|WARN|ERROR) `,
	`…`,
	// What joins an error to its cause and its advice.
	`[:;.] `,
	// Log attributes, of which only a quoted value is checked.
	`\w+="|\w+=\S+|"`,
	// Numbers, positions, and the other values in the examples.
	`\S*(?:\d|shop|MYSQL_PASSWORD|MIXED|brokers\?)\S*|key "borkers"|sink kafka has`,
	// The errors of Go, the operating system and MySQL.
	`unexpected EOF|no space left on device|binlog truncated in the middle of event`,
}, "|"))

func TestManualQuotesRealMessages(t *testing.T) {
	literals := stringLiterals(t, "cmd", "connector", "pipeline", "sinks")
	count := 0
	for _, p := range readManual(t) {
		for _, message := range p.messages() {
			count++
			for _, phrase := range variablePart.Split(message, -1) {
				phrase = strings.Trim(phrase, " \n,;:.")
				if !strings.Contains(literals, phrase) {
					t.Errorf("%s: no string in the code has %q, from: %s", p.path, phrase, message)
				}
			}
		}
	}
	needSome(t, count, "messages")
}

// stringLiterals returns the strings in the directories' Go files, one on each line, without those of tests.
func stringLiterals(t *testing.T, directories ...string) string {
	t.Helper()
	var literals strings.Builder
	for _, directory := range directories {
		err := filepath.WalkDir(filepath.Join(repository, directory), func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
				writeLiterals(&literals, []byte(readFile(t, path)))
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return literals.String()
}

// writeLiterals writes "a" + "b" as one string.
func writeLiterals(out *strings.Builder, source []byte) {
	var tokens scanner.Scanner
	tokens.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, 0)
	for open := false; ; {
		switch _, kind, text := tokens.Scan(); {
		case kind == token.EOF:
			return
		case kind == token.STRING:
			value, _ := strconv.Unquote(text) // The compiler has accepted it.
			out.WriteString(value)
			open = true
		case open && kind != token.ADD:
			out.WriteByte('\n')
			open = false
		}
	}
}
