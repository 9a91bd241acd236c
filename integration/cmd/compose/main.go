// Command compose is the harness's Docker backend. It brings up services of a
// Compose file, prints "ready", and removes them when its standard input ends.
//
//	compose FILE SERVICE...
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/testcontainers/testcontainers-go/modules/compose"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: compose FILE SERVICE...")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, file string, services []string) (err error) {
	stack, err := compose.NewDockerCompose(file)
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, stack.Down(ctx, compose.RemoveOrphans(true), compose.RemoveVolumes(true)))
	}()
	// Wait holds Up back until the file's health checks pass.
	if err := stack.WithOsEnv().Up(ctx, compose.RunServices(services...), compose.Wait(true)); err != nil {
		return err
	}
	fmt.Println("ready")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
