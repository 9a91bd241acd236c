package cli

import (
	"os"
	"runtime/debug"
	"syscall"
)

// abortOnCrash makes a panic or a fatal error of the runtime end the process by SIGABRT.
// Go's own way is exit code 2, which here means a configuration that no restart can fix.
func abortOnCrash() {
	if os.Getenv("GOTRACEBACK") != "crash" {
		// A core file would hold passwords and rows, so it takes that setting to ask for one.
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}) // lowering a limit cannot fail
	}
	debug.SetTraceback("crash")
}
