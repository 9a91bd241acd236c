package cli

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestACrashDoesNotLookLikeAnInvalidConfiguration(t *testing.T) {
	const child = "MILLRACE_TEST_CRASH"
	if os.Getenv(child) != "" {
		abortOnCrash()
		go panic("on purpose")
		select {}
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), child+"=1", "GOTRACEBACK=")
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGABRT || !strings.Contains(string(output), "panic: on purpose") {
		t.Errorf("it ended with %v:\n%s", err, output)
	}
}
