package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Process is one run of a program, with its output in a file.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	// container is set if cmd only waits for a container, which then gets the signals.
	container *container
}

// spawn starts cmd and logs, in dir, whatever output cmd does not send elsewhere.
func spawn(cmd *exec.Cmd, dir string) (*Process, error) {
	log, err := os.CreateTemp(dir, time.Now().Format("150405.000")+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stderr = dir, log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if err := startConfined(cmd); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, logPath: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // The outcome is in cmd.ProcessState.
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process id. For a server in a container it is that of the program
// that waits for the container.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process has yet to exit. A paused one counts as running.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal os.Signal) {
	if p.container != nil && p.Running() {
		_ = p.container.signal(signal) // It may have exited since.
		return
	}
	_ = p.cmd.Process.Signal(signal)
}

// Pause freezes the process. Its connections stay open and unanswered.
func (p *Process) Pause() { p.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM and then does what Wait does.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGTERM)
	p.Resume()
	return p.Wait()
}

// Wait returns the exit code, or -1 if a signal ended the process. One that
// hangs is asked for a stack dump, which lands in its log, and then killed.
func (p *Process) Wait() int {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.ExitCode()
	case <-time.After(patience):
		p.Signal(syscall.SIGQUIT)
		poll(5*time.Second, func() bool { return !p.Running() })
		p.Kill()
		return -1
	}
}

// Log returns what the process has printed so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// AwaitLog waits until the process has printed text.
func (p *Process) AwaitLog(t testing.TB, text string) {
	t.Helper()
	must(t, p.await(func() error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("no %q in the log", text)
		}
		return nil
	}))
}

// await retries ready until it succeeds, and gives up early if the process exits.
func (p *Process) await(ready func() error) error {
	var err error
	poll(patience, func() bool {
		running := p.Running()
		if err = ready(); err != nil && !running {
			err = errors.Join(err, errors.New(p.cmd.ProcessState.String()))
		}
		return err == nil || !running
	})
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(p.cmd.Path), err, tail(p.Log()))
	}
	return nil
}

// tail returns the end of a log, enough to see why its writer failed.
func tail(log string) string {
	const limit = 8 << 10
	if len(log) > limit {
		log = "..." + log[len(log)-limit:]
	}
	return strings.TrimSpace(log)
}
