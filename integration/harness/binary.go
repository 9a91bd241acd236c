package harness

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var moduleRoot = sync.OnceValues(func() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(goMod))), nil
})

// productRoot is moduleRoot for a test that builds millrace. go test caches results by
// what the test itself has opened. Walking the sources keeps it from reporting a pass
// for an earlier product.
func productRoot() (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	for _, sources := range []string{"cmd", "connector", "pipeline", "sinks"} {
		if err := filepath.WalkDir(filepath.Join(root, sources), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	return root, nil
}

var (
	plainBinary = sync.OnceValues(func() (string, error) { return buildBinary(false) })
	raceBinary  = sync.OnceValues(func() (string, error) { return buildBinary(true) })
)

func buildBinary(race bool) (string, error) {
	if path := os.Getenv(envBinary); path != "" {
		return filepath.Abs(path)
	}
	root, err := productRoot()
	if err != nil {
		return "", err
	}
	dir, err := scratchDir("bin")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "millrace")
	build := exec.Command("go", "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-o", path, "./cmd/millrace")
	build.Dir = root
	return path, runConfined(build)
}

// Binary returns the path of millrace, built once from this checkout, with the
// race detector if the test has it or has called [DetectRaces].
func Binary(t testing.TB) string {
	t.Helper()
	built := plainBinary
	if raceDetector(t) {
		built = raceBinary
	}
	path, err := built()
	must(t, err)
	return path
}

// A Result is what a finished command left.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs millrace to its end in a folder, which also receives its log.
func Run(t testing.TB, dir string, args ...string) Result {
	t.Helper()
	var stdout bytes.Buffer
	cmd := exec.Command(Binary(t), args...)
	cmd.Stdout = &stdout
	// The test keeps cmd to its end, and a long chaos run prints whole dumps by the hundred.
	defer func() { stdout = bytes.Buffer{} }()
	process := startMillrace(t, cmd, dir)
	code := process.Wait()
	return Result{Code: code, Stdout: stdout.String(), Stderr: process.Log()}
}

// Start starts millrace in a folder, which also receives its log. It is killed when the test ends.
func Start(t testing.TB, dir string, args ...string) *Process {
	t.Helper()
	return startMillrace(t, exec.Command(Binary(t), args...), dir)
}

func startMillrace(t testing.TB, cmd *exec.Cmd, dir string) *Process {
	t.Helper()
	cmd.Env = append(cmd.Environ(), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	process, err := spawn(cmd, dir)
	must(t, err)
	t.Cleanup(func() {
		process.Kill()
		// A test that kills the process, or expects it to fail, would miss these.
		log := "\n" + process.Log()
		for _, fault := range []string{"\nWARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
			if at := strings.Index(log, fault); at >= 0 {
				t.Errorf("millrace %s:%.16000s", strings.Join(cmd.Args[1:], " "), log[at:])
				return
			}
		}
	})
	return process
}
