package cli

import (
	"os"
	"runtime/debug"
	"syscall"
)

// abortOnCrash makes a panic or a fatal error of the runtime end the process by SIGABRT. Go's
// default is exit code 2, which here means a configuration that no restart can fix.
func abortOnCrash() {
	if os.Getenv("GOTRACEBACK") != "crash" {
		// A core file would hold passwords and rows, so write one only under GOTRACEBACK=crash.
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}) // lowering a limit cannot fail
	}
	debug.SetTraceback("crash")
}
