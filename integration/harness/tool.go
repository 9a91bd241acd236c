package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
)

// Tool returns the path of a program in integration/cmd that is a module of its own.
// Such modules keep libraries that only tests use out of Millrace's go.mod.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := buildTool(name)
	must(t, err)
	return path
}

// buildTool builds into the checkout's cache, so that the program is linked once
// and not by each test binary.
func buildTool(name string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	source, path := filepath.Join(root, "integration", "cmd", name), filepath.Join(root, ".cache", "bin", name)
	// Listing the sources makes go test's cached results depend on them.
	if _, err := os.ReadDir(source); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	// This downloads the modules, so that being offline is told from code that does not compile.
	if err := runConfined(exec.Command("go", "list", "-C", source, "-buildvcs=false", "-deps")); err != nil {
		return "", fmt.Errorf("a module that integration/cmd/%s needs is %w: %w", name, ErrUnavailable, err)
	}
	return path, runConfined(exec.Command("go", "build", "-C", source, "-buildvcs=false", "-o", path))
}
