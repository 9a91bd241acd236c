package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestContainersAreOnLoopbackAndEndWithTheTestBinary(t *testing.T) {
	t.Parallel()
	skipIfShort(t)
	e, err := theEngine()
	if errors.Is(err, errNoDocker) {
		t.Skip(err)
	}
	must(t, err)

	const envVictim = "MILLRACE_TEST_VICTIM"
	if os.Getenv(envVictim) != "" {
		server := StartMySQL(t, Versions()[0], MySQLOptions{})
		server.Pause()
		fmt.Println(e.session, e.sandbox, server.Addr)
		server.Wait()
		return
	}
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), envVictim+"=1")
	output, err := victim.StdoutPipe()
	must(t, err)
	must(t, startConfined(victim))
	var session, dir, addr string
	_, err = fmt.Fscanln(output, &session, &dir, &addr)
	must(t, err)

	docker := func(args ...string) string {
		text, err := e.docker(patience, args...)
		must(t, err)
		return text
	}
	containers := func() string {
		return docker("ps", "--all", "--quiet", "--filter", "label=millrace.test.session="+session)
	}
	if published := docker("port", containers()); strings.Contains(published, "\n") || !strings.HasSuffix(published, " -> "+addr) {
		t.Errorf("the container publishes %q, want only %s", published, addr)
	}

	must(t, victim.Process.Kill())
	_ = victim.Wait() // It reports the kill.
	Eventually(t, "the removal of the container, its network and its files", func() bool {
		_, err := os.Stat(dir)
		return errors.Is(err, os.ErrNotExist) && containers() == "" && docker("network", "ls", "--quiet", "--filter", "name="+session) == ""
	})
}
