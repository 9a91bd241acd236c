// Millrace follows a MySQL or MariaDB binlog and delivers every committed change
// to Kafka or to local files. See "millrace help".
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/millrace-cdc/millrace/connector"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// gcPercent is lower than Go's 100. The heap is nearly all buffers that are reused,
// so collections are rare, and room for as much garbage again would only be filled.
const gcPercent = 25

func main() {
	if _, chosen := os.LookupEnv("GOGC"); !chosen {
		debug.SetGCPercent(gcPercent)
	}
	os.Exit(execute(untilSignal(), os.Args[1:], os.Stdout, os.Stderr))
}

// untilSignal returns a context that the first signal cancels. The second ends
// the process, which is as safe as any crash.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		fmt.Fprintln(os.Stderr, "millrace: second signal: exiting without waiting")
		os.Exit(exitFailed)
	}()
	return ctx
}

// execute runs one command line and returns its exit code.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	app := &app{}
	root := app.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if _, usage := errors.AsType[usageError](err); usage || app.log == nil {
		fmt.Fprintf(stderr, "millrace: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		return exitUsage
	}
	code, text := exitFailed, "millrace: "+err.Error()
	if _, faulty := errors.AsType[*connector.ConfigError](err); faulty {
		code, text = exitUsage, err.Error() // each line starts with its file, for editors
	}
	if app.logFormat == "json" {
		app.log.Error("failed", "error", err.Error(), "exit_code", code)
	} else {
		fmt.Fprintln(stderr, text)
	}
	return code
}

// usageError is a fault in the command line that cobra cannot see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
