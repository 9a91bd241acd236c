package peers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const debeziumMySQL = "io.debezium:debezium-connector-mysql:3.7.1.Final"

// Properties configure a connector or a worker.
type Properties map[string]string

// ConnectOptions say how a worker differs from the usual.
type ConnectOptions struct {
	// Plugin is the Maven artifact of a connector to use instead of Debezium's for MySQL.
	Plugin string
	// Worker overrides the worker's properties.
	Worker Properties
	// FullSpeed gives the JVM its optimizing compiler and Connect's usual heap
	// and collector, for a measurement.
	FullSpeed bool
}

// Connect is a standalone Kafka Connect worker that has Debezium's MySQL connector.
type Connect struct {
	// URL is that of the REST interface, on loopback.
	URL string
	// OffsetsFile is where the worker stores its connectors' offsets.
	OffsetsFile string

	t       testing.TB
	dir     string
	cmd     *exec.Cmd
	exited  chan struct{}
	started int // connectors
}

// StartConnect starts a worker with no connector. It is killed when the test ends.
func StartConnect(t testing.TB, kafka *harness.Kafka, options ConnectOptions) *Connect {
	t.Helper()
	dir := t.TempDir()
	c := &Connect{URL: "http://" + freeAddress(t), OffsetsFile: filepath.Join(dir, "offsets"), t: t, dir: dir, exited: make(chan struct{})}
	worker := Properties{
		"bootstrap.servers":              strings.Join(kafka.Addrs, ","),
		"listeners":                      c.URL,
		"offset.storage.file.filename":   c.OffsetsFile,
		"offset.flush.interval.ms":       "1000",
		"plugin.discovery":               "service_load",
		"key.converter":                  "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"key.converter.schemas.enable":   "false",
		"value.converter.schemas.enable": "false",
	}
	maps.Copy(worker, options.Worker)
	var text bytes.Buffer
	for name, value := range worker {
		fmt.Fprintf(&text, "%s=%s\n", name, strings.ReplaceAll(value, `\`, `\\`))
	}
	config := filepath.Join(dir, "worker.properties")
	must(t, os.WriteFile(config, text.Bytes(), 0o600))

	flags := append([]string{"-Xmx1g"}, quickStart...)
	if options.FullSpeed {
		flags = []string{"-Xms256m", "-Xmx2g", "-XX:+UseG1GC"}
	}
	classPath := ClassPath(t, cmp.Or(options.Plugin, debeziumMySQL), "org.apache.kafka:connect-runtime:4.4.0", "org.slf4j:slf4j-simple:1.7.36")
	c.cmd = java(t, flags, classPath,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.log."+streamingLogger+"=info",
		"org.apache.kafka.connect.cli.ConnectStandalone", config)
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	c.cmd.Stdout, c.cmd.Stderr = log, log
	must(t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait() // await reports an early exit.
		close(c.exited)
	}()
	t.Cleanup(func() { <-c.exited })

	c.await("the REST interface", func() bool {
		_, err := c.call(http.MethodGet, "/health", nil)
		return err == nil
	})
	return c
}

const streamingLogger = "io.debezium.connector.binlog.BinlogStreamingChangeEventSource"

// StartDebezium adds a connector that reads a server as root, and returns once
// it is past its snapshot and follows the binlog. The properties override ours,
// which take no rows in the snapshot and make name the topic prefix.
func (c *Connect) StartDebezium(name string, server *harness.MySQL, properties Properties) {
	c.t.Helper()
	const connected = "Connected to binlog"
	before := strings.Count(c.Log(), connected)
	c.Call(http.MethodPut, "/connectors/"+name+"/config", c.configure(name, server, properties))
	c.await(name+" to follow the binlog", func() bool {
		c.Check(name)
		return strings.Count(c.Log(), connected) > before
	})
}

// LaunchDebezium adds a connector as StartDebezium does, and does not wait. Given an offset, such
// as {"file": "binlog.000002", "pos": 4}, it starts there, under the current table definitions.
func (c *Connect) LaunchDebezium(name string, server *harness.MySQL, properties Properties, offset map[string]any) {
	c.t.Helper()
	config := c.configure(name, server, properties)
	if offset == nil {
		c.Call(http.MethodPut, "/connectors/"+name+"/config", config)
		return
	}
	config["snapshot.mode"] = "recovery"
	c.Call(http.MethodPost, "/connectors", map[string]any{"name": name, "config": config, "initial_state": "STOPPED"})
	c.Call(http.MethodPatch, "/connectors/"+name+"/offsets", map[string]any{
		"offsets": []any{map[string]any{"partition": Properties{"server": config["topic.prefix"]}, "offset": offset}},
	})
	c.ResumeDebezium(name)
}

// ResumeDebezium starts a stopped connector again, and does not wait.
func (c *Connect) ResumeDebezium(name string) {
	c.t.Helper()
	c.Call(http.MethodPut, "/connectors/"+name+"/resume", nil)
}

func (c *Connect) configure(name string, server *harness.MySQL, properties Properties) Properties {
	c.t.Helper()
	host, port, err := net.SplitHostPort(server.Addr)
	must(c.t, err)
	c.started++
	config := Properties{
		"connector.class":                       "io.debezium.connector.mysql.MySqlConnector",
		"database.hostname":                     host,
		"database.port":                         port,
		"database.user":                         "root",
		"database.server.id":                    strconv.Itoa(1<<30 + c.PID()<<6 + c.started),
		"database.connectionTimeZone":           "UTC",
		"topic.prefix":                          name,
		"snapshot.mode":                         "no_data",
		"schema.history.internal":               "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename": filepath.Join(c.dir, name+".history"),
	}
	maps.Copy(config, properties)
	return config
}

// Check fails the test if a connector has failed.
func (c *Connect) Check(name string) {
	c.t.Helper()
	if trace := c.Failure(name); trace != "" {
		c.t.Fatalf("connector %s failed: %s", name, trace)
	}
}

// Failure returns why a connector has failed, or "" if it has not.
func (c *Connect) Failure(name string) string {
	c.t.Helper()
	for _, task := range c.status(name).Tasks {
		if task.State == "FAILED" {
			return task.Trace
		}
	}
	return ""
}

// StopDebezium stops a connector, which stores its last offsets.
func (c *Connect) StopDebezium(name string) {
	c.t.Helper()
	c.Call(http.MethodPut, "/connectors/"+name+"/stop", nil)
	c.await(name+" to stop", func() bool {
		status := c.status(name)
		return status.Connector.State == "STOPPED" && len(status.Tasks) == 0
	})
}

// Offsets returns a connector's stored offsets, as GET /connectors/NAME/offsets does.
func (c *Connect) Offsets(name string) []byte {
	c.t.Helper()
	return c.Call(http.MethodGet, "/connectors/"+name+"/offsets", nil)
}

// Stop shuts the worker down cleanly.
func (c *Connect) Stop() {
	c.t.Helper()
	_ = c.cmd.Process.Signal(syscall.SIGTERM) // It may have exited.
	harness.Eventually(c.t, "Kafka Connect to exit", c.hasExited)
}

// PID returns the JVM's process id.
func (c *Connect) PID() int { return c.cmd.Process.Pid }

// Log returns what the worker has printed so far.
func (c *Connect) Log() string {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(c.dir, "log"))
	must(c.t, err)
	return string(text)
}

type connectorStatus struct {
	Connector struct{ State string }
	Tasks     []struct{ State, Trace string }
}

// status is empty until the worker has one to report.
func (c *Connect) status(name string) (status connectorStatus) {
	c.t.Helper()
	if body, err := c.call(http.MethodGet, "/connectors/"+name+"/status", nil); err == nil {
		must(c.t, json.Unmarshal(body, &status))
	}
	return status
}

func (c *Connect) hasExited() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (c *Connect) await(what string, holds func() bool) {
	c.t.Helper()
	harness.Eventually(c.t, what, func() bool {
		if c.hasExited() {
			c.t.Fatalf("Kafka Connect exited while we waited for %s:\n%s", what, c.Log())
		}
		return holds()
	})
}

// Call makes a request of the REST interface, which must succeed.
func (c *Connect) Call(method, path string, request any) []byte {
	c.t.Helper()
	body, err := c.call(method, path, request)
	must(c.t, err)
	return body
}

func (c *Connect) call(method, path string, content any) ([]byte, error) {
	var body []byte
	if content != nil {
		var err error
		if body, err = json.Marshal(content); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Client{Timeout: 3 * time.Minute}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= 300 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, body)
	}
	return body, err
}

func freeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
