// Package security tests secured connections, least privilege and `millrace check`
// on real servers.
package security

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
)

type keys = harness.Keys

// secret is in every password, so that one search finds any leak.
const secret = "s3cret"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// run runs a command that must end with code, and returns all that it printed.
func run(t *testing.T, s *harness.Stream, code int, args ...string) harness.Result {
	t.Helper()
	result := s.Run(args...)
	if result.Code != code || strings.Contains(result.Stdout+result.Stderr, secret) {
		t.Fatalf("millrace %v: want exit code %d and no secret, got %d\n%s%s", args, code, result.Code, result.Stdout, result.Stderr)
	}
	return result
}

func check(t *testing.T, s *harness.Stream, code int) sinks.Findings {
	t.Helper()
	var report struct{ Errors, Warnings sinks.Findings }
	must(t, json.Unmarshal([]byte(run(t, s, code, "check", "--json").Stdout), &report))
	return append(report.Errors, report.Warnings...)
}

// expect returns the fix of the finding that has text in its message or fix.
func expect(t *testing.T, found sinks.Findings, level sinks.Level, name, text string) []string {
	t.Helper()
	for _, f := range found.At(level) {
		if f.Check == name && strings.Contains(f.Message+strings.Join(f.Fix, "\n"), text) {
			return f.Fix
		}
	}
	t.Errorf("no %s of %q with %q in %+v", level, name, text, found)
	return nil
}

func printed(t *testing.T, s *harness.Stream, what string) []string {
	t.Helper()
	return strings.Split(strings.TrimSpace(run(t, s, 0, "check", "--print", what).Stdout), "\n")
}

// values returns what follows each use of a flag in a command without quotes.
func values(command, flag string) (found []string) {
	words := strings.Fields(command)
	for i, word := range words[1:] {
		if words[i] == flag {
			found = append(found, word)
		}
	}
	return found
}

// acls returns one ACL for each operation of kafka-acls.sh commands.
func acls(t *testing.T, commands []string) (list []*kadm.ACLBuilder) {
	t.Helper()
	for _, command := range commands {
		for _, name := range values(command, "--operation") {
			var operation kadm.ACLOperation
			must(t, operation.UnmarshalText([]byte(name)))
			pattern := kadm.ACLPatternLiteral
			if slices.Contains(values(command, "--resource-pattern-type"), "prefixed") {
				pattern = kadm.ACLPatternPrefixed
			}
			list = append(list, kadm.NewACLs().Allow(values(command, "--allow-principal")...).AllowHosts("*").Operations(operation).
				ResourcePatternType(pattern).MaybeTopics(values(command, "--topic")...).MaybeTransactionalIDs(values(command, "--transactional-id")...))
		}
	}
	return list
}

// setACLs returns once the broker has them, or has dropped them.
func setACLs(t *testing.T, admin *kadm.Client, allowed bool, list ...*kadm.ACLBuilder) {
	t.Helper()
	for _, acl := range list {
		var err error
		if allowed {
			_, err = admin.CreateACLs(t.Context(), acl)
		} else {
			_, err = admin.DeleteACLs(t.Context(), acl)
		}
		must(t, err)
		harness.Eventually(t, "the ACL to change", func() bool {
			results, err := admin.DescribeACLs(t.Context(), acl)
			return err == nil && len(results) == 1 && (len(results[0].Described) > 0) == allowed
		})
	}
}

// createTopics carries out kafka-topics.sh commands.
func createTopics(t *testing.T, admin *kadm.Client, commands []string) {
	t.Helper()
	for _, command := range commands {
		command, _, _ = strings.Cut(command, " || ") // Apache Kafka takes the first
		config := map[string]*string{}
		for _, setting := range values(command, "--config") {
			name, value, _ := strings.Cut(setting, "=")
			config[name] = &value
		}
		partitions, err := strconv.Atoi(append(values(command, "--partitions"), "-1")[0])
		must(t, err)
		topic := values(command, "--topic")[0]
		_, err = admin.CreateTopic(t.Context(), int32(partitions), -1, config, topic)
		must(t, err)
		harness.Eventually(t, "the topic", func() bool {
			ends, err := admin.ListEndOffsets(t.Context(), topic)
			return err == nil && ends.Error() == nil
		})
	}
}
