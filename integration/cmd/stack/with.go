package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// errTestsFailed needs no message: the tests have printed theirs.
var errTestsFailed = errors.New("the tests failed")

// with runs a command in the environment that tests need on this machine. There, the
// Makefile's RACE is empty if the race detector cannot be built.
func with(command []string) error {
	fmt.Print("Servers (the first run downloads them): ")
	plan, err := harness.Prepare()
	if err != nil {
		fmt.Println("failed")
		return err
	}
	fmt.Println(plan.Servers)

	if exec.Command("go", "build", "-race", "runtime/race").Run() != nil {
		plan.Env = append(plan.Env, "RACE=")
		plan.Skipped = append(plan.Skipped, "the race detector (it needs cgo and a C compiler)")
	}
	tests := exec.Command(command[0], command[1:]...)
	tests.Env = append(os.Environ(), plan.Env...)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	err = tests.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		err = errTestsFailed
	}

	if plan.Skipped == nil {
		plan.Skipped = []string{"nothing for lack of a server or a program"}
	}
	fmt.Printf("Skipped: %s.\n", strings.Join(plan.Skipped, "; "))
	return err
}
