package harness

import (
	"os"
	"strings"
	"sync"
	"testing"
)

// A Version names a server as the "servers:" line of a test case does.
type Version string

// The servers that Millrace is tested against.
const (
	MySQL57 Version = "5.7"
	MySQL80 Version = "8.0"
	MySQL84 Version = "8.4"
	MySQL96 Version = "9.6"
	MariaDB Version = "mariadb"
)

var allVersions = []Version{MySQL57, MySQL80, MySQL84, MySQL96, MariaDB}

// Versions returns the servers of this run: MySQL 8.4 and MariaDB, unless
// MILLRACE_TEST_VERSIONS lists others or says "all".
func Versions() []Version {
	if Exhaustive() {
		return allVersions
	}
	var versions []Version
	for _, name := range strings.Fields(strings.ReplaceAll(os.Getenv(envVersions), ",", " ")) {
		versions = append(versions, Version(strings.ToLower(name)))
	}
	if versions == nil {
		return []Version{MySQL84, MariaDB}
	}
	return versions
}

// Exhaustive reports whether this is `make test-all`, which has time for slow tests.
func Exhaustive() bool { return os.Getenv(envVersions) == "all" }

// Program returns the path of "mysql", "mysqlbinlog" or "mysqldump" in this
// version, or of MariaDB's counterpart. MySQL's images have no mysqlbinlog.
func (v Version) Program(t testing.TB, name string) string {
	t.Helper()
	at, program, err := v.locate(name)
	must(t, err)
	if at.inContainer() {
		program, err = at.client(program)
		must(t, err)
	}
	return program
}

func (v Version) title() string {
	if v == MariaDB {
		return "MariaDB"
	}
	return "MySQL " + string(v)
}

// A MySQL is a MySQL or MariaDB server that logs rows, to files named
// binlog.NNNNNN, with otherwise default binlog settings. User root has no password.
type MySQL struct {
	Version Version
	Addr    string

	peerHost string
}

// ReplicationHost returns the SOURCE_HOST at which other private servers reach this
// private one. The port is that of Addr.
func (m *MySQL) ReplicationHost() string { return m.peerHost }

// URL returns the server as source.url takes it.
func (m *MySQL) URL() string { return "mysql://root@" + m.Addr }

var sharedMySQL sync.Map // Version to func() (*MySQL, error)

// SharedMySQL returns the test binary's server of a version. MySQL 5.7 and 8.0
// run without GTIDs, so that the five servers cover both ways of resuming.
func SharedMySQL(t testing.TB, version Version) *MySQL {
	t.Helper()
	skipIfShort(t)
	start, _ := sharedMySQL.LoadOrStore(version, sync.OnceValues(func() (*MySQL, error) {
		if addr, err := external(string(version)); addr != "" || err != nil {
			return &MySQL{Version: version, Addr: addr}, err
		}
		server, err := startMySQL(version, MySQLOptions{NoGTIDs: version == MySQL57 || version == MySQL80})
		if err != nil {
			return nil, err
		}
		return server.MySQL, nil
	}))
	server, err := start.(func() (*MySQL, error))()
	must(t, err)
	return server
}

// EachMySQL runs test as a subtest on the shared server of each of [Versions].
func EachMySQL(t *testing.T, test func(t *testing.T, server *MySQL)) {
	t.Helper()
	for _, version := range Versions() {
		t.Run(string(version), func(t *testing.T) { test(t, SharedMySQL(t, version)) })
	}
}

// EachPrivateMySQL is [EachMySQL] for a test that needs a binlog to itself.
func EachPrivateMySQL(t *testing.T, test func(t *testing.T, server *MySQL)) {
	t.Helper()
	for _, version := range Versions() {
		t.Run(string(version), func(t *testing.T) { test(t, StartMySQL(t, version, MySQLOptions{}).MySQL) })
	}
}
