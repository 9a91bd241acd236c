package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// signalEcho is the interval within which repeated signals count as one. timeout(1) and other
// wrappers signal both their child and its process group.
const signalEcho = 100 * time.Millisecond

// untilSignal returns a context that the first signal cancels. The second ends
// the process, which is as safe as any crash.
func untilSignal() context.Context {
	// A stream must survive the exit of whatever reads its logs. pipeWatcher handles standard output.
	signal.Ignore(syscall.SIGPIPE)
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		awaitTwo(signals, cancel)
		fmt.Fprintln(os.Stderr, "millrace: second signal: exiting without waiting")
		os.Exit(exitFailed)
	}()
	return ctx
}

// awaitTwo returns at the second signal.
func awaitTwo(signals <-chan os.Signal, atFirst func()) {
	<-signals
	first := time.Now()
	atFirst()
	for range signals {
		if time.Since(first) > signalEcho {
			return
		}
	}
}

var errReaderGone = errors.New("standard output was closed")

// pipeWatcher ends a command whose output is no longer read. Unlike SIGPIPE, it
// lets the command clean up.
type pipeWatcher struct {
	out    io.Writer
	cancel context.CancelCauseFunc
}

func (w pipeWatcher) Write(p []byte) (int, error) {
	n, err := w.out.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		w.cancel(errReaderGone)
	}
	return n, err
}
