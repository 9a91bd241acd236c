package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A site is where the programs of one server run: on this machine, or in containers.
//
// A container runs the program itself and not the image's entry point, and has the
// server's directory mounted at the same path. So both kinds of server have the same
// settings, start from a copy of initialised data, and show their files to the test.
// All that we ask of an image is that its programs are on PATH.
type site struct {
	engine *engine // nil on this machine
	image  string
	dir    string
	ports  []int // that clients connect to; a container publishes them on loopback
}

// newSite returns a site with no directory or ports yet.
func newSite(image string) (site, error) {
	e, err := engineIfAny()
	if e == nil {
		return site{}, err
	}
	return site{engine: e, image: image}, e.pull(image)
}

func (s site) inContainer() bool { return s.engine != nil }

func (s site) asRoot() bool {
	if s.inContainer() {
		return strings.HasPrefix(s.engine.user, "0:")
	}
	return os.Geteuid() == 0
}

// bindHost is where the server listens for clients.
func (s site) bindHost() string {
	if s.inContainer() {
		return "0.0.0.0" // The engine forwards to the container's own interface.
	}
	return "127.0.0.1"
}

// peerHost is where other private servers reach this one.
func (s site) peerHost() string {
	if s.inContainer() {
		return fmt.Sprint("server-", s.ports[0])
	}
	return "127.0.0.1"
}

// run runs a program that needs no network to its end.
func (s site) run(cmd *exec.Cmd) error {
	if s.inContainer() {
		cmd = s.contain(cmd.Args, "-host", "localhost")
	}
	return runConfined(cmd)
}

// spawn starts the server.
func (s site) spawn(cmd *exec.Cmd) (*Process, error) {
	if !s.inContainer() {
		return spawn(cmd, s.dir)
	}
	name := Name("millrace")
	flags := []string{"-name", name, "-network", s.engine.session, "-host", s.peerHost()}
	for _, port := range s.ports {
		flags = append(flags, "-publish", strconv.Itoa(port))
	}
	process, err := spawn(s.contain(cmd.Args, flags...), s.dir)
	if err != nil {
		return nil, err
	}
	process.container = &container{engine: s.engine, name: name}
	return process, nil
}

type container struct {
	engine *engine
	name   string
}

// signal returns once the container's program has been sent the signal.
func (c *container) signal(signal os.Signal) error {
	// By name, because this system's numbers need not be those of Linux.
	_, err := c.engine.docker(patience, "kill", "--signal", unix.SignalName(signal.(syscall.Signal)), c.name)
	return err
}

// client returns the path of a script that runs a program of the image. It has this
// machine's network, and so reaches servers at the addresses that tests know.
func (s site) client(program string) (string, error) {
	var err error
	if s.dir, err = scratchDir(program); err != nil {
		return "", err
	}
	script := "#!/bin/sh\nexec env"
	for _, word := range append([]string{"DOCKER_HOST=" + s.engine.socket}, s.contain([]string{program}, "-network", "host").Args...) {
		script += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// A process that is forked while we write the script would keep it busy, so a copy is run.
	draft, path := filepath.Join(s.dir, "draft"), filepath.Join(s.dir, program)
	if err := os.WriteFile(draft, []byte(script+` "$@"`+"\n"), 0o700); err != nil {
		return "", err
	}
	return path, runConfined(exec.Command("cp", draft, path))
}

// contain returns the command that runs args in a container.
func (s site) contain(args []string, flags ...string) *exec.Cmd {
	e := s.engine
	common := []string{"run", "-session", e.session, "-user", e.user, "-dir", s.dir, "-mount", e.sandbox}
	if !strings.HasPrefix(s.dir, e.sandbox) {
		common = append(common, "-mount", s.dir)
	}
	return e.command(slices.Concat(common, flags, []string{s.image}, args)...)
}
