// Millrace follows a MySQL or MariaDB binlog and delivers every committed change
// to Kafka or to local files. See "millrace help".
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/millrace-cdc/millrace/connector"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	abortOnCrash()
	tuneCollector()
	followContainerLimit()
	os.Exit(execute(untilSignal(), os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs one command line and returns its exit code.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	app := &app{}
	root := app.rootCommand(pipeWatcher{stdout, cancel}, stderr)
	root.SetArgs(args)
	cmd, err := root, refuseSlips(root, args)
	if err == nil {
		cmd, err = root.ExecuteContextC(ctx)
	}
	switch _, usage := errors.AsType[usageError](err); {
	case errors.Is(context.Cause(ctx), errReaderGone):
		return exitFailed // quietly, as any program does before `| head`
	case err == nil:
		return 0
	case usage || app.log == nil:
		fmt.Fprintf(stderr, "millrace: %s\nSee '%s --help'.\n", printableLines(err.Error()), cmd.CommandPath())
		return exitUsage
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		err = errors.New(strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted"))
	}
	return app.reportFailure(stderr, err)
}

// reportFailure returns the exit code.
func (a *app) reportFailure(stderr io.Writer, err error) int {
	code, prefix := exitFailed, "millrace: "
	if fault, faulty := errors.AsType[*connector.ConfigError](err); faulty {
		if code = exitUsage; fault.File != "" {
			prefix = "" // each line starts with its file, for editors
		}
	}
	if a.logFormat == "json" {
		a.log.Error("failed", "error", err.Error(), "exit_code", code)
	} else {
		fmt.Fprintln(stderr, prefix+printableLines(err.Error()))
	}
	return code
}
