// Package harness gives tests real servers and the real millrace binary.
//
// Shared servers ([SharedMySQL], [SharedKafka]) start on first use and serve
// the whole test binary, so a test takes names of its own there and changes
// nothing global. Private ones ([StartMySQL], [StartKafka]) belong to one test,
// which may pause, kill and restart them. Everything listens on loopback only,
// and no process, container or file outlives the test binary, however that ends.
//
// Servers are Docker containers where an engine answers and has their images, and
// local processes elsewhere. Tests are the same for both.
//
// Deprecated: Exported only for Millrace's own packages.
package harness

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// The environment variables that docs/testing.md describes.
const (
	envRunning  = "MILLRACE_TEST_RUNNING"
	envVersions = "MILLRACE_TEST_VERSIONS"
	envKafka    = "MILLRACE_TEST_KAFKA"
	envProducer = "MILLRACE_TEST_PRODUCER"
	envRequire  = "MILLRACE_TEST_REQUIRE"
	envBackend  = "MILLRACE_TEST_BACKEND"
	envBinary   = "MILLRACE_TEST_BINARY"
)

// patience bounds every wait. It is there to turn a hang into a failure with
// logs, so it is far longer than anything takes on a busy machine.
const patience = 3 * time.Minute

// ErrUnavailable marks a server that is not installed and cannot be fetched, as
// opposed to one that is installed and fails.
var ErrUnavailable = errors.New("not available")

// Required reports whether an unavailable server fails tests instead of
// skipping them.
func Required() bool { return os.Getenv(envRequire) != "" }

// Name returns a fresh name that is valid for a database, a topic and a stream.
func Name(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:10]) }

// Eventually waits until holds returns true, and fails the test if it never does.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !poll(patience, holds) {
		t.Fatalf("waited %v for %s", patience, what)
	}
}

func poll(limit time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; !holds(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// must ends the test on an error.
func must(t testing.TB, err error) {
	t.Helper()
	switch {
	case err == nil:
	case errors.Is(err, ErrUnavailable) && !Required():
		t.Skip(err)
	default:
		t.Fatal(err)
	}
}

func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a real server, which -short leaves out")
	}
}

// external returns the address of a shared server that this process does not
// have to start itself, or "" if there is none.
func external(name string) (string, error) {
	if addr := addressIn(os.Getenv(envRunning), name); addr != "" {
		return addr, nil
	}
	e, err := engineIfAny()
	if e == nil {
		return "", err
	}
	return e.composeService(name)
}

// addressIn looks a server up in a list such as "8.4=127.0.0.1:3306,kafka=127.0.0.1:9092".
func addressIn(servers, name string) string {
	for entry := range strings.SplitSeq(servers, ",") {
		if addr, ok := strings.CutPrefix(strings.TrimSpace(entry), name+"="); ok {
			return addr
		}
	}
	return ""
}

// serverList is the reverse of addressIn, for MySQL 8.4 and Kafka.
func serverList(mysqlPort, kafkaPort int) string {
	return fmt.Sprintf("%s=%s,%s=%s", MySQL84, loopback(mysqlPort), kafkaName, loopback(kafkaPort))
}
