// Command containers is the harness's Docker backend, on testcontainers-go. It is a
// module of its own, which keeps Docker's libraries out of Millrace's go.mod.
//
//	containers compose PROJECT FILE [SERVICE...]   bring up a Compose file
//	containers session NAME DIRECTORY              create the network NAME, for run
//	containers run [FLAG...] IMAGE PROGRAM [ARG...]
//
// The first two print "ready", and remove what is theirs when standard input ends.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/testcontainers/testcontainers-go/log"
)

func main() {
	// Cleaning up must go on after the test binary, which reads our output, has ended.
	signal.Ignore(syscall.SIGPIPE)
	log.SetDefault(log.NewNoopLogger()) // Our output is that of the container.
	code, err := dispatch(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func dispatch(args []string) (code int, err error) {
	// testcontainers' reaper would publish a port on every interface. The end of
	// standard input does its job here.
	if err := os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true"); err != nil {
		return 0, err
	}
	switch {
	case len(args) >= 3 && args[0] == "compose":
		return 0, composeUp(untilInputEnds(), args[1], args[2], args[3:])
	case len(args) == 3 && args[0] == "session":
		return 0, session(untilInputEnds(), args[1], args[2])
	case len(args) >= 3 && args[0] == "run":
		return run(context.Background(), args[1:])
	}
	return 0, errors.New("usage: containers compose|session|run [ARG...]")
}

func untilInputEnds() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin) // An error ends the input too.
	}()
	return ctx
}

// serve tells the harness to go on, and waits until it has finished.
func serve(ctx context.Context) {
	fmt.Println("\nready")
	<-ctx.Done()
}
