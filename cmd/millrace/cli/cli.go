// Package cli is the millrace command line. A program that registers a sink type
// of its own with sinks.Register and then calls Main has every command, and its
// configuration files can use that type.
package cli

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

// Main runs the command that os.Args gives, and exits. It takes over the process: the
// signals, the garbage collector's settings, core dumps and the default logger.
//
// "millrace version" prints version, or if that is empty the main module's version.
func Main(version string) {
	abortOnCrash()
	tuneCollector()
	followContainerLimit()
	app := &app{version: version}
	os.Exit(app.execute(untilSignal(), os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs one command line and returns its exit code.
func (a *app) execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	root := a.rootCommand(pipeWatcher{stdout, cancel}, stderr)
	root.SetArgs(args)
	cmd, err := root, refuseSlips(root, args)
	if err == nil {
		cmd, err = root.ExecuteContextC(ctx)
	}
	switch _, usage := errors.AsType[usageError](err); {
	case errors.Is(context.Cause(ctx), errReaderGone):
		return exitFailed // quietly, as any program does when piped to head
	case err == nil:
		return 0
	case usage || a.log == nil:
		fmt.Fprintf(stderr, "millrace: %s\nSee '%s --help'.\n", printableLines(err.Error()), cmd.CommandPath())
		return exitUsage
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		err = errors.New(strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted"))
	}
	return a.reportFailure(stderr, err)
}

// reportFailure prints err and returns the exit code.
func (a *app) reportFailure(stderr io.Writer, err error) int {
	code, prefix := exitFailed, "millrace: "
	if configErr, invalid := errors.AsType[*connector.ConfigError](err); invalid {
		code = exitUsage
		if configErr.File != "" {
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
