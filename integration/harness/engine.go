package harness

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// The values of MILLRACE_TEST_BACKEND.
const (
	backendDocker = "docker"
	backendLocal  = "local"
)

// An engine is a Docker engine that can run this test binary's servers.
type engine struct {
	socket  string // as DOCKER_HOST has it
	tool    string // the path of integration/cmd/containers
	session string // names the servers' network, and labels their containers
	user    string // the UID:GID under which a container's files are ours
	sandbox string
}

// errNoDocker wraps the reason why servers are local processes.
var errNoDocker = errors.New("no Docker")

// theEngine returns the engine of this run, or errNoDocker. Any other error ends
// the tests: Docker was asked for and cannot be used, or our own code is broken.
var theEngine = sync.OnceValues(func() (*engine, error) {
	switch backend := strings.ToLower(strings.TrimSpace(os.Getenv(envBackend))); backend {
	case backendLocal:
		return nil, fmt.Errorf("%w: %s is %s", errNoDocker, envBackend, backend)
	case backendDocker:
		e, err := openEngine()
		if err != nil {
			// Not %w: this must not read as a reason to skip or to use local servers.
			return nil, errors.New(envBackend + " is docker, but: " + err.Error())
		}
		return e, nil
	case "":
		return openEngine()
	default:
		return nil, fmt.Errorf("%s is %q: set it to docker or local, or unset it", envBackend, backend)
	}
})

// engineIfAny returns nil if servers are local processes.
func engineIfAny() (*engine, error) {
	e, err := theEngine()
	if errors.Is(err, errNoDocker) {
		return nil, nil
	}
	return e, err
}

// openEngine takes the cheap steps first, so that a machine with no engine builds nothing.
func openEngine() (*engine, error) {
	unusable := func(err error) (*engine, error) { return nil, fmt.Errorf("%w: %s", errNoDocker, err.Error()) }
	if KafkaVersion() == Kafka28 {
		return unusable(errors.New("there is no official image of Kafka 2.8"))
	}
	socket, err := engineSocket()
	if err != nil {
		return unusable(err)
	}
	e := &engine{socket: socket, session: Name("millrace")}
	if _, err := e.docker(time.Minute, "version"); err != nil {
		return unusable(fmt.Errorf("no engine answers at %s\n%w", socket, err))
	}
	images := []string{kafkaImage()}
	for _, version := range Versions() {
		images = append(images, version.image())
	}
	if err := e.pull(images...); err != nil {
		return unusable(err)
	}
	e.tool, err = buildTool("containers")
	if errors.Is(err, ErrUnavailable) {
		return unusable(err)
	} else if err != nil {
		return nil, err
	}
	box, err := theSandbox()
	if err != nil {
		return nil, err
	}
	e.sandbox = box.dir
	if _, err := startService(e.command("session", e.session, e.sandbox)); err != nil {
		return unusable(err)
	}
	if err := e.findUser(); err != nil {
		return unusable(err)
	}
	return e, nil
}

// engineSocket returns the address that the docker command uses, if it is on this machine.
func engineSocket() (string, error) {
	if _, err := exec.LookPath("docker"); err != nil {
		return "", errors.New("the docker command is not on PATH")
	}
	socket := os.Getenv("DOCKER_HOST")
	if socket == "" {
		configured, err := exec.Command("docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}").Output()
		if err != nil {
			return "", fmt.Errorf("docker context inspect: %w", err)
		}
		socket = strings.TrimSpace(string(configured))
	}
	path, local := strings.CutPrefix(socket, "unix://")
	if !local {
		return "", errors.New("the engine is not on a Unix socket, and tests must share its loopback and files")
	}
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("no engine at %s", path)
	}
	return socket, nil
}

// findUser finds the user as whom a container shares files with us: our own, or
// root where the engine is rootless. An engine that does not see our files has none.
func (e *engine) findUser() error {
	var err error
	for _, e.user = range []string{fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()), "0:0"} {
		probe := site{engine: e, image: kafkaImage(), dir: e.sandbox}
		name := Name("probe")
		if err = probe.run(exec.Command("sh", "-c", "umask 077; : >"+name)); err != nil {
			continue
		}
		if _, err = os.ReadFile(filepath.Join(e.sandbox, name)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("containers cannot share files in %s\n%w", os.TempDir(), err)
}

// pull gets the images that the engine does not have yet.
func (e *engine) pull(images ...string) error {
	for _, image := range images {
		if _, err := e.docker(patience, "image", "inspect", image); err == nil {
			continue
		}
		if _, err := e.docker(time.Hour, "pull", "--quiet", image); err != nil {
			return fmt.Errorf("the image %s is %w\n%w", image, ErrUnavailable, err)
		}
	}
	return nil
}

// docker runs the docker command and returns its output.
func (e *engine) docker(limit time.Duration, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	output, err := exec.CommandContext(ctx, "docker", append([]string{"--host", e.socket}, args...)...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("docker %s: %w\n%s", args[0], err, tail(string(output)))
	}
	return string(bytes.TrimSpace(output)), nil
}

// command returns a run of integration/cmd/containers.
func (e *engine) command(args ...string) *exec.Cmd {
	cmd := exec.Command(e.tool, args...)
	cmd.Env = append(os.Environ(), "DOCKER_HOST="+e.socket)
	return cmd
}

// startService starts a command that prints "ready" and cleans up when its standard
// input ends. That is when stop is called, or else when this process ends.
func startService(cmd *exec.Cmd) (stop func() error, err error) {
	output, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = writer, writer
	input, err := startTethered(cmd)
	if err := cmp.Or(err, writer.Close()); err != nil {
		return nil, err
	}
	var log string
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if line == "ready\n" {
			break
		}
		log += line
		if err != nil {
			return nil, fmt.Errorf("containers %s: %w\n%s", cmd.Args[1], cmp.Or(cmd.Wait(), err), tail(log))
		}
	}
	hold(output)
	return func() error {
		input.Close()
		rest, _ := io.ReadAll(output) // It only explains a failure.
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("containers %s: %w\n%s", cmd.Args[1], err, tail(string(rest)))
		}
		return nil
	}, nil
}
