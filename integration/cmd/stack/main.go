// Command stack manages test servers outside a test run.
//
//	stack with COMMAND...   run the tests, between a line on their servers and a line on what was skipped
//	stack fetch             get the servers that the tests run as local processes, and say which are missing
//	stack up                leave MySQL 8.4 and Kafka running, on MYSQL_PORT and KAFKA_PORT
//	stack down              stop them and remove their data
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func main() {
	commands := map[string]func() error{"fetch": fetch, "up": up, "serve": serve, "down": down}
	command := commands[strings.Join(os.Args[1:], " ")]
	if len(os.Args) > 2 && os.Args[1] == "with" {
		command = func() error { return with(os.Args[2:]) }
	}
	if command == nil {
		fmt.Fprintln(os.Stderr, "usage: stack with COMMAND... | fetch | up | down")
		os.Exit(2)
	}
	if err := command(); err != nil {
		if !errors.Is(err, errTestsFailed) {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1)
	}
}

func fetch() error {
	errs := harness.Fetch()
	for _, err := range errs {
		if harness.Required() || !errors.Is(err, harness.ErrUnavailable) {
			return errors.Join(errs...)
		}
		fmt.Fprintln(os.Stderr, "Some tests will be skipped.", err)
	}
	return nil
}

// up runs serve in the background and relays its report.
func up() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, "serve")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	report, err := io.ReadAll(output)
	if err != nil {
		return err
	}
	if !strings.HasSuffix(string(report), lastLine) {
		return errors.New(strings.TrimSpace(string(report)))
	}
	_, err = os.Stdout.Write(report)
	return err
}

const lastLine = "Stop them with: make stack-down\n"

// serve owns the servers, which end with it.
func serve() error {
	mysqlPort, err := port("MYSQL_PORT", "3306")
	if err != nil {
		return err
	}
	kafkaPort, err := port("KAFKA_PORT", "9092")
	if err != nil {
		return err
	}
	pidFile, running, err := claim()
	if err != nil {
		return err
	}
	defer pidFile.Close()
	if running {
		return errors.New("the stack is already running; make stack-down stops it")
	}
	if err := os.WriteFile(pidFile.Path(), []byte(strconv.Itoa(os.Getpid())), 0o600); err != nil {
		return err
	}
	assignment, err := harness.StartStack(mysqlPort, kafkaPort)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	fmt.Printf(`MySQL 8.4 (root, no password) and Kafka are running. Try:
  go run ./cmd/millrace run --source mysql://root@127.0.0.1:%d --kafka 127.0.0.1:%d
To have tests use them:
  export %s
%s`, mysqlPort, kafkaPort, assignment, lastLine)
	os.Stdout.Close()
	os.Stderr.Close()
	<-ctx.Done()
	return nil
}

func down() error {
	pidFile, running, err := claim()
	if err != nil {
		return err
	}
	defer pidFile.Close()
	if !running {
		fmt.Println("The stack is not running.")
		return nil
	}
	text, err := os.ReadFile(pidFile.Path())
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", pidFile.Path(), err)
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return err
	}
	return pidFile.Lock() // The lock is released when the process has ended.
}

// claim tries to lock the pid file. The lock, not the file, says that a stack
// is running, so a stale pid is never signalled.
func claim() (pidFile *flock.Flock, running bool, err error) {
	dir, err := harness.CacheDir()
	if err != nil {
		return nil, false, err
	}
	pidFile = flock.New(filepath.Join(dir, "stack.pid"))
	locked, err := pidFile.TryLock()
	return pidFile, !locked, err
}

func port(variable, byDefault string) (int, error) {
	text := cmp.Or(os.Getenv(variable), byDefault)
	number, err := strconv.ParseUint(text, 10, 16)
	if err != nil || number == 0 {
		return 0, fmt.Errorf("%s: %q is not a port", variable, text)
	}
	return int(number), nil
}
