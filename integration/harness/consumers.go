package harness

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

//go:embed java/ReadTopics.java
var readTopicsSource []byte

// Lines returns records as ReadWithJava and ReadWithKcat do: a line for each, sorted.
// Keys and values must be ASCII without line breaks.
func Lines(records []*kgo.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%s %d %d %d %s %s\n", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value))
	}
	slices.Sort(lines)
	return lines
}

// ReadWithJava reads what is committed with the Java consumer of the brokers' version.
func (k *Kafka) ReadWithJava(t testing.TB, topics ...string) []string {
	t.Helper()
	jdk, err := localJDK()
	if errors.Is(err, ErrUnavailable) {
		t.Skip(err)
	}
	must(t, err)
	jdk.dir = t.TempDir()
	source := filepath.Join(jdk.dir, "ReadTopics.java")
	must(t, os.WriteFile(source, readTopicsSource, 0o600))
	java := jdk.command(append([]string{source, strings.Join(k.Addrs, ",")}, topics...)...)
	return slices.Sorted(strings.Lines(outputOf(t, java.Args...)))
}

// ReadWithKcat reads what is committed with librdkafka, which verifies each batch's checksum.
func (k *Kafka) ReadWithKcat(t testing.TB, topics ...string) []string {
	t.Helper()
	needs(t, "kcat")
	var text string
	for _, topic := range topics {
		text += outputOf(t, "kcat", "-C", "-q", "-e", "-b", strings.Join(k.Addrs, ","), "-t", topic, "-f", `%t %p %o %T %k %s\n`, "-m", "120",
			"-X", "isolation.level=read_committed", "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=20")
	}
	return slices.Sorted(strings.Lines(text))
}

func needs(t testing.TB, program string) {
	t.Helper()
	if !onPath(program) {
		t.Skipf("this test needs %s on PATH", program)
	}
}

func outputOf(t testing.TB, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", args[0], err, tail(stderr.String()))
	}
	return string(out)
}
