package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const asExample = "MILLRACE_TEST_EXAMPLE_MAIN"

// TestMain lets the test binary stand in for the program of ExampleMain.
func TestMain(m *testing.M) {
	if os.Getenv(asExample) != "" {
		ExampleMain()
	}
	m.Run()
}

func TestAThirdSenderGetsTheCommandLine(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config, sink := filepath.Join(dir, "m.yaml"), &counter{file: filepath.Join(dir, "counts.json")}
	text := fmt.Sprintf(`
state_dir: %q
source: {url: "file://../internal/demo/binlog", start: earliest, tables: shop.orders}
sinks: [{type: counter, file: %q}]`, dir, sink.file)
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}

	const changes = 5 // of shop.orders, in ../internal/demo/shop.sql
	for _, step := range []struct {
		args    []string
		code    int
		says    string
		counted int
	}{
		{[]string{"version"}, 0, "v1.0.0-counter", 0},
		{[]string{"schema"}, 0, `"counter"`, 0},
		{[]string{"check", "-c", config}, 0, "no errors", 0},
		{[]string{"run", "-c", config, "--format", "canal"}, 2, "--format", 0},
		{[]string{"run", "-c", config}, 0, "", changes},
		{[]string{"run", "-c", config}, 0, "", changes},
		{[]string{"position", "-c", config}, 0, "binlog.", changes},
		{[]string{"position", "set", "earliest", "--yes", "-c", config}, 0, "counter", changes},
		{[]string{"run", "-c", config}, 0, "", 2 * changes},
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], step.args...)
		// The race detector would sleep for a second at each exit.
		cmd.Env = append(os.Environ(), asExample+"=1", "GORACE=atexit_sleep_ms=0")
		output, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != step.code || !strings.Contains(string(output), step.says) {
			t.Fatalf("%v: got %v, want exit code %d and %q in:\n%s", step.args, err, step.code, step.says, output)
		}
		if stored, err := sink.read(); err != nil || stored.Rows["shop.orders"] != step.counted {
			t.Fatalf("after %v the counts are %v, want %d; error %v", step.args, stored.Rows, step.counted, err)
		}
	}
}
