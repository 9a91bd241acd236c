package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// A Compose is a running copy of docker-compose.yml, on ports of its own.
type Compose struct {
	MySQL *MySQL
	Kafka *Kafka
	// HTTP is the address of Millrace's status page.
	HTTP string

	engine  *engine
	project string
	down    func() error
}

// StartCompose builds Millrace's image and brings up the whole Compose file, which is
// removed when the test ends. Without Docker it skips the test.
func StartCompose(t testing.TB) *Compose {
	t.Helper()
	skipIfShort(t)
	e, err := theEngine()
	if errors.Is(err, errNoDocker) {
		t.Skip(err)
	}
	must(t, err)
	must(t, e.pullForCompose())
	c, err := e.composeUp()
	must(t, err)
	t.Cleanup(func() { must(t, c.down()) })
	return c
}

// Kill is kill -9 for a service's container, which stays down until Start.
func (c *Compose) Kill(t testing.TB, service string) {
	t.Helper()
	c.docker(t, service, "kill")
	c.docker(t, service, "wait")
}

// Start starts a killed service again, and waits until its health check passes.
func (c *Compose) Start(t testing.TB, service string) {
	t.Helper()
	c.docker(t, service, "start")
	Eventually(t, service+" to be healthy", func() bool {
		return c.docker(t, service, "inspect", "--format", "{{.State.Health.Status}}") == "healthy"
	})
}

// Log returns what a service has printed so far.
func (c *Compose) Log(t testing.TB, service string) string {
	t.Helper()
	return c.docker(t, service, "logs")
}

func (c *Compose) docker(t testing.TB, service string, args ...string) string {
	t.Helper()
	output, err := c.engine.docker(patience, append(args, c.project+"-"+service+"-1")...)
	must(t, err)
	return output
}

// composeUp starts the given services, or all.
func (e *engine) composeUp(services ...string) (*Compose, error) {
	root, err := productRoot()
	if err != nil {
		return nil, err
	}
	// Listing these makes go test's cached results depend on them.
	for _, dir := range []string{root, filepath.Join(root, "integration", "deploy")} {
		if _, err := os.ReadDir(dir); err != nil {
			return nil, err
		}
	}
	c := &Compose{engine: e, project: Name("millrace")}
	cmd := e.command(append([]string{"compose", c.project, filepath.Join(root, "docker-compose.yml")}, services...)...)
	addrs := map[string]string{}
	for _, variable := range []string{"MYSQL_PORT", "KAFKA_PORT", "HTTP_PORT"} {
		port, err := reservePort()
		if err != nil {
			return nil, err
		}
		addrs[variable] = loopback(port)
		cmd.Env = append(cmd.Env, fmt.Sprint(variable, "=", port))
	}
	c.MySQL = &MySQL{Version: MySQL84, Addr: addrs["MYSQL_PORT"]}
	c.Kafka = &Kafka{Addrs: []string{addrs["KAFKA_PORT"]}}
	c.HTTP = addrs["HTTP_PORT"]
	c.down, err = startService(cmd)
	return c, err
}

// composeService starts a shared server from the Compose file and returns its
// address, or "" if the file has no such server.
func (e *engine) composeService(name string) (string, error) {
	switch name {
	case string(MySQL84):
		c, err := e.composeUp("mysql")
		if err != nil {
			return "", err
		}
		// As on private servers, commits do not wait for the disk.
		return c.MySQL.Addr, c.MySQL.exec("SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 2")
	case kafkaName:
		c, err := e.composeUp("kafka")
		if err != nil {
			return "", err
		}
		return c.Kafka.Addrs[0], nil
	}
	return "", nil
}

var baseImage = regexp.MustCompile(`(?m)^FROM (\S+)`)

// pullForCompose gets the images that the Compose file runs and builds on.
func (e *engine) pullForCompose() error {
	root, err := moduleRoot()
	if err != nil {
		return err
	}
	dockerfile, err := os.ReadFile(filepath.Join(root, "integration", "deploy", "Dockerfile"))
	if err != nil {
		return err
	}
	images := []string{MySQL84.image(), kafkaImageOf(Kafka44)}
	for _, match := range baseImage.FindAllSubmatch(dockerfile, -1) {
		images = append(images, string(match[1]))
	}
	return e.pull(images...)
}
