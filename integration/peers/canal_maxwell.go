package peers

import (
	_ "embed" // Canal's launcher
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// CanalClassPath has Canal's server and Kafka producer, in the newest release
// that Maven Central has of them.
func CanalClassPath(t testing.TB) string {
	t.Helper()
	return ClassPath(t, "com.alibaba.otter:canal.server:1.1.7", "com.alibaba.otter:connector.kafka:1.1.7")
}

// MaxwellClassPath has the newest Maxwell on Maven Central, the Kafka client that
// later releases default to, and what it needs of Java 8.
func MaxwellClassPath(t testing.TB) string {
	t.Helper()
	jars := ClassPath(t, "com.zendesk:maxwell:1.22.6", "org.apache.kafka:kafka-clients:2.7.0", "javax.xml.bind:jaxb-api:2.3.1")
	// Maxwell checks each value against a JavaScript class that Java 15 dropped.
	dir := t.TempDir()
	source := filepath.Join(dir, "ScriptObjectMirror.java")
	must(t, os.WriteFile(source, []byte("package jdk.nashorn.api.scripting; public class ScriptObjectMirror {}"), 0o600))
	if output, err := Java(t, dir, "com.sun.tools.javac.Main", "-d", dir, source).CombinedOutput(); err != nil {
		t.Fatalf("javac: %v\n%s", err, output)
	}
	return jars + string(filepath.ListSeparator) + dir
}

//go:embed testdata/canal/CanalToKafka.java
var canalLauncher []byte

// Feed says what Canal or Maxwell is to copy into Kafka.
type Feed struct {
	Server *harness.MySQL
	// Database is the one to capture. Its tables must still be as they were at
	// File and Offset, where reading starts.
	Database, File string
	Offset         uint64

	Kafka *harness.Kafka
	// Topic must exist.
	Topic string

	// Properties override ours, under the program's own names.
	Properties map[string]string
	// FullSpeed gives the JVM its optimizing compiler and more heap, for a measurement.
	FullSpeed bool
}

// A Feeder is a running Canal or Maxwell. It is killed when the test ends.
type Feeder struct {
	cmd *exec.Cmd
	log string
}

// StartCanal starts Canal 1.1.7 with the settings that it ships with. It does not wait.
func StartCanal(t testing.TB, feed Feed) *Feeder {
	t.Helper()
	launcher := filepath.Join(t.TempDir(), "CanalToKafka.java")
	must(t, os.WriteFile(launcher, canalLauncher, 0o600))
	return feed.start(t, CanalClassPath(t), launcher, "", map[string]string{
		"canal.instance.master.address":      feed.Server.Addr,
		"canal.instance.master.journal.name": feed.File,
		"canal.instance.master.position":     strconv.FormatUint(feed.Offset, 10),
		"canal.instance.filter.regex":        feed.Database + `\..*`,
		"canal.mq.topic":                     feed.Topic,
		"canal.mq.flatMessage":               "true",
		"kafka.bootstrap.servers":            strings.Join(feed.Kafka.Addrs, ","),
		"kafka.acks":                         "all",
		"kafka.linger.ms":                    "1",
		"kafka.retries":                      "0",
	})
}

// StartMaxwell starts Maxwell 1.22.6. It does not wait. Maxwell writes to a
// database of its own, so give it a private server; this release predates MySQL 8.4.
func StartMaxwell(t testing.TB, feed Feed) *Feeder {
	t.Helper()
	host, port, err := net.SplitHostPort(feed.Server.Addr)
	must(t, err)
	return feed.start(t, MaxwellClassPath(t), "com.zendesk.maxwell.Maxwell", "--", map[string]string{
		"host": host, "port": port, "user": "root", "password": "", "log_level": "warn",
		"schema_database":         harness.Name("maxwell"),
		"init_position":           feed.File + ":" + strconv.FormatUint(feed.Offset, 10) + ":0",
		"filter":                  "exclude: *.*, include: " + feed.Database + ".*",
		"producer":                "kafka",
		"kafka_topic":             feed.Topic,
		"kafka.bootstrap.servers": strings.Join(feed.Kafka.Addrs, ","),
	})
}

func (feed Feed) start(t testing.TB, classPath, main, prefix string, properties map[string]string) *Feeder {
	t.Helper()
	maps.Copy(properties, feed.Properties)
	args := []string{main}
	for name, value := range properties {
		args = append(args, prefix+name+"="+value)
		if prefix != "" && value == "" {
			args = append(args, "") // otherwise Maxwell reads the next option as the value
		}
	}
	flags := append([]string{"-Xmx1g"}, quickStart...)
	if feed.FullSpeed {
		flags = []string{"-Xms256m", "-Xmx2g", "-XX:+UseG1GC"}
	}
	dir := t.TempDir()
	f := &Feeder{cmd: java(t, flags, classPath, args...), log: filepath.Join(dir, "log")}
	log, err := os.Create(f.log)
	must(t, err)
	defer log.Close()
	f.cmd.Dir, f.cmd.Stdout, f.cmd.Stderr = dir, log, log
	must(t, f.cmd.Start())
	t.Cleanup(func() {
		f.Kill()
		if text, err := os.ReadFile(f.log); err == nil && t.Failed() {
			t.Logf("log of %s:\n%s", filepath.Base(main), text[max(0, len(text)-8000):])
		}
	})
	return f
}

// PID returns the JVM's process id.
func (f *Feeder) PID() int { return f.cmd.Process.Pid }

// Kill ends the program and waits until it is gone.
func (f *Feeder) Kill() {
	_ = f.cmd.Process.Kill() // Both fail if it has ended before.
	_ = f.cmd.Wait()
}
