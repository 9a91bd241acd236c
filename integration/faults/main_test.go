// Package faults_test tests the built binary against docs/guarantees.md under injected faults. The
// product has no switches for this: faults are injected from outside, and the delivered messages
// are compared with SELECT.
package faults_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for timeouts, so more can run than there are cores.
	// The command line is parsed later and overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A flavour is a server, and whether a stream resumes there by GTID or by position.
type flavour struct {
	version harness.Version
	gtids   bool
}

var (
	mysql84 = flavour{harness.MySQL84, true}
	mariaDB = flavour{harness.MariaDB, true}
	noGTIDs = flavour{harness.MySQL84, false}
)

// withGTIDs returns the servers of this run.
func withGTIDs() (flavours []flavour) {
	for _, version := range harness.Versions() {
		flavours = append(flavours, flavour{version, true})
	}
	return flavours
}

// allFlavours covers every way of resuming.
func allFlavours() []flavour { return append(withGTIDs(), noGTIDs) }

// each runs test on all the flavours at once.
func each(t *testing.T, flavours []flavour, test func(*testing.T, flavour)) {
	t.Parallel()
	for _, f := range flavours {
		t.Run(f.String(), func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

// eachShared is each on the shared servers.
func eachShared(t *testing.T, test func(*testing.T, *harness.MySQL)) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) { test(t, harness.SharedMySQL(t, f.version)) })
}

// anyShared is for faults in which the kind of source plays no part.
func anyShared(t *testing.T) *harness.MySQL { return harness.SharedMySQL(t, harness.Versions()[0]) }

// anyPrivate is the flavour that starts fastest.
var anyPrivate = mariaDB

func (f flavour) String() string {
	if !f.gtids {
		return string(f.version) + "-no-gtids"
	}
	return string(f.version)
}

func (f flavour) start(t *testing.T, flags ...string) *harness.PrivateMySQL {
	t.Helper()
	return harness.StartMySQL(t, f.version, harness.MySQLOptions{NoGTIDs: !f.gtids, Flags: flags})
}

func (f flavour) startReplica(t *testing.T, primary *harness.PrivateMySQL, flags ...string) *harness.PrivateMySQL {
	t.Helper()
	return harness.StartMySQL(t, f.version, harness.MySQLOptions{NoGTIDs: !f.gtids, ReplicaOf: primary, Flags: flags})
}

// dialect rewrites SQL for MySQL 8.4 in the syntax of an older server.
func dialect(version harness.Version, sql string) string {
	if version == harness.MySQL84 || version == harness.MySQL96 {
		return sql
	}
	sql = strings.ReplaceAll(sql, "RESET BINARY LOGS AND GTIDS", "RESET MASTER")
	if version == harness.MySQL80 {
		return sql
	}
	return strings.NewReplacer("semi_sync_source", "semi_sync_master", "REPLICA", "SLAVE").Replace(sql)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// slow leaves a test to `make test-all`.
func slow(t *testing.T, why string) {
	t.Helper()
	if !harness.Exhaustive() {
		t.Skipf("%s; make test-all runs it", why)
	}
}
