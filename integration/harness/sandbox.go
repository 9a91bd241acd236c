package harness

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
)

// A sandbox is the process group of all children and the folder of all their
// files. A janitor process removes both once its standard input closes, which
// the kernel does when this process ends. Unlike a cleanup in TestMain, that
// also works after a panic, a timeout or kill -9.
type sandbox struct {
	dir   string
	group int
}

var theSandbox = sync.OnceValues(func() (sandbox, error) {
	dir, err := os.MkdirTemp("", "millrace-test-")
	if err != nil {
		return sandbox{}, err
	}
	// The janitor has to survive the group, so another process leads that.
	leader := exec.Command("cat")
	if _, err := startTethered(leader); err != nil {
		return sandbox{}, err
	}
	group := leader.Process.Pid
	const sweep = `read _; kill -9 "-$1"; rm -rf "$2" || { sleep 2; rm -rf "$2"; }`
	_, err = startTethered(exec.Command("sh", "-c", sweep, "janitor", strconv.Itoa(group), dir))
	return sandbox{dir, group}, err
})

// held keeps open what only the end of this process may close.
var held sync.Map

func hold(c io.Closer) { held.Store(c, nil) }

// startTethered starts a process outside the sandbox, out of reach of the
// terminal's Ctrl-C, whose standard input ends when this process does.
func startTethered(cmd *exec.Cmd) (stdin io.Closer, err error) {
	stdin, err = cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	hold(stdin)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return stdin, cmd.Start()
}

// startConfined starts a process inside the sandbox.
func startConfined(cmd *exec.Cmd) error {
	box, err := theSandbox()
	if err != nil {
		return err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: box.group}
	return cmd.Start()
}

// runConfined runs a process to its end. An error carries its last output.
func runConfined(cmd *exec.Cmd) error {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := startConfined(cmd); err != nil {
		return err
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, tail(output.String()))
	}
	return nil
}

func scratchDir(prefix string) (string, error) {
	box, err := theSandbox()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(box.dir, prefix+"-")
}

// FreeAddr returns an address on loopback that no other test, and no outgoing connection, will take.
func FreeAddr(t testing.TB) string {
	t.Helper()
	port, err := reservePort()
	must(t, err)
	return loopback(port)
}

// reservePort returns a TCP port that stays this process's own while its server
// is down: it lies below the range of outgoing connections, and other test
// binaries pass it over because we keep the UDP port of the same number.
func reservePort() (int, error) {
	for range 100 {
		port := 10000 + rand.IntN(10000)
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		hold(claim)
		if checkFree(port) == nil {
			return port, nil
		}
	}
	return 0, errors.New("no free port on loopback between 10000 and 20000")
}

func checkFree(port int) error {
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
