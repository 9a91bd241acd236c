package peers

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Python returns a command that runs a script with one package from PyPI, NAME==VERSION,
// and all that it needs. pip fetches them into the user's cache the first time.
// The command is killed when the test ends.
func Python(t testing.TB, requirement string, args ...string) *exec.Cmd {
	t.Helper()
	// Compiled packages fit one version of Python.
	version, err := exec.Command("python3", "-c", "import sys; print(sys.implementation.cache_tag, end='')").Output()
	if err != nil {
		t.Fatalf("%s needs Python 3 and pip (on Debian: apt-get install python3-pip): %v", requirement, err)
	}
	libs, err := cached(strings.Replace(requirement, "==", "-", 1)+"-"+string(version), func(_, target string) error {
		return run(exec.Command("python3", "-m", "pip", "install", "--no-compile", "--only-binary=:all:", "--target", target, requirement))
	})
	if err != nil {
		t.Fatalf("fetch %s: %v", requirement, err)
	}
	cmd := exec.CommandContext(t.Context(), "python3", args...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+libs, "PYTHONUTF8=1")
	return cmd
}
