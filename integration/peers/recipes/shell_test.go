//go:build peers

package recipes_test

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"
)

// A shell is a program that runs SQL. It reads one statement a line, in hexadecimal, and
// answers each with its result and a zero byte. A result is CSV with a header and \N for NULL.
// On an error the program exits.
type shell struct {
	t      *testing.T
	stdin  io.Writer
	stdout *bufio.Reader
}

// startShell starts a command that is killed when the test ends.
func startShell(t *testing.T, cmd *exec.Cmd) *shell {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = t.Output()
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // It reports the kill.
	return &shell{t: t, stdin: stdin, stdout: bufio.NewReader(stdout)}
}

func (s *shell) query(statement string) string {
	s.t.Helper()
	_, err := fmt.Fprintf(s.stdin, "%x\n", statement)
	must(s.t, err)
	result, err := s.stdout.ReadString(0)
	if err != nil {
		s.t.Fatalf("the shell has exited (%v) in: %s", err, statement)
	}
	return strings.TrimSuffix(result, "\x00")
}

func (s *shell) run(script string) {
	s.t.Helper()
	for _, statement := range statements(script) {
		s.query(statement)
	}
}

// statements splits a script where a line ends in a semicolon.
func statements(script string) (all []string) {
	for statement := range strings.SplitSeq(script, ";\n") {
		if trimmed := strings.TrimSpace(statement); trimmed != "" {
			all = append(all, trimmed)
		}
	}
	return all
}
