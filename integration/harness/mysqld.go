package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// MySQLOptions say how a private server differs from the usual.
type MySQLOptions struct {
	// NoGTIDs turns MySQL's GTIDs off. MariaDB always has them.
	NoGTIDs bool
	// SemiSync makes commits wait for a replica's acknowledgement, up to the
	// server's default of ten seconds.
	SemiSync bool
	// ReplicaOf is a private server of the same version to replicate, from its
	// first transaction on. The replica logs what it applies.
	ReplicaOf *PrivateMySQL
	// Flags go last on the server's command line, and so override ours.
	Flags []string
	// Keep is a folder for the server's files that outlives the test. A server
	// started there again has the same data.
	Keep string

	port int
}

// A PrivateMySQL is a server that belongs to one test.
type PrivateMySQL struct {
	*MySQL
	// Process is the current run; Restart replaces it.
	*Process
	// DataDir holds the tables and the binlog.
	DataDir string

	port    int
	program string
	flags   []string
}

// StartMySQL starts an empty server, which is removed when the test ends.
func StartMySQL(t testing.TB, version Version, options MySQLOptions) *PrivateMySQL {
	t.Helper()
	skipIfShort(t)
	m, err := startMySQL(version, options)
	must(t, err)
	t.Cleanup(func() {
		m.Kill()
		if options.Keep == "" {
			must(t, os.RemoveAll(filepath.Dir(m.DataDir)))
		}
	})
	if options.ReplicaOf != nil {
		m.replicate(t, options.ReplicaOf, !options.NoGTIDs)
	}
	return m
}

// Restart stops the server cleanly if it still runs, and starts it on the same
// port and data, with flags added for this run.
func (m *PrivateMySQL) Restart(t testing.TB, flags ...string) {
	t.Helper()
	m.Stop()
	must(t, m.launch(flags...))
}

func startMySQL(version Version, options MySQLOptions) (*PrivateMySQL, error) {
	program, err := version.program("mysqld")
	if err != nil {
		return nil, err
	}
	dir := options.Keep
	if dir == "" {
		if dir, err = scratchDir(string(version)); err != nil {
			return nil, err
		}
	}
	if options.port == 0 {
		if options.port, err = reservePort(); err != nil {
			return nil, err
		}
	}
	m := &PrivateMySQL{
		MySQL:   &MySQL{Version: version, Addr: loopback(options.port)},
		DataDir: filepath.Join(dir, "data"),
		port:    options.port,
		program: program,
		flags:   slices.Concat(storageFlags(version, dir), serverFlags(version, program, options), options.Flags),
	}
	if _, err := os.Stat(m.DataDir); err != nil {
		if err := prepareData(version, dir, options.Flags); err != nil {
			return nil, err
		}
	}
	return m, m.launch()
}

func (m *PrivateMySQL) launch(extra ...string) error {
	process, err := spawn(exec.Command(m.program, slices.Concat(m.flags, extra)...), filepath.Dir(m.DataDir))
	if err != nil {
		return err
	}
	m.Process = process
	return m.await(m.ping)
}

// prepareData fills dir/data, where it can from a cached copy: initialising
// takes several times as long as starting.
func prepareData(version Version, dir string, flags []string) error {
	for _, flag := range flags {
		// MySQL fixes this one setting for good when it initialises.
		if strings.HasPrefix(strings.ReplaceAll(flag, "_", "-"), "--lower-case-table-names") {
			return initialise(version, dir, flag)
		}
	}
	name := "empty-" + string(version)
	if packages, ok := condaPackages[version]; ok {
		name = "empty-" + packages.release
	}
	template, err := cached(name, func(dir string) error { return initialise(version, dir) })
	if err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(dir, "data"), os.DirFS(filepath.Join(template, "data")))
}

func initialise(version Version, dir string, flags ...string) error {
	name, own := "mysqld", []string{"--initialize-insecure"}
	if version == MariaDB {
		name, own = "mysql_install_db", []string{"--auth-root-authentication-method=normal", "--skip-test-db"}
	}
	program, err := version.program(name)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := runConfined(exec.Command(program, slices.Concat(storageFlags(version, dir), own, flags)...)); err != nil {
		return err
	}
	// Without this file each copy draws a server_uuid of its own.
	return os.RemoveAll(filepath.Join(dir, "data", "auto.cnf"))
}

func storageFlags(version Version, dir string) []string {
	flags := []string{
		"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir,
		// The log is written at each commit but not synced: enough to survive kill -9.
		"--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=0",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	if version == MySQL57 || version == MariaDB {
		return append(flags, "--innodb-log-file-size=32M")
	}
	return append(flags, "--innodb-redo-log-capacity=32M")
}

func serverFlags(version Version, program string, options MySQLOptions) []string {
	port := strconv.Itoa(options.port)
	flags := []string{
		"--bind-address=127.0.0.1", "--port=" + port, "--socket=mysqld.sock", "--pid-file=mysqld.pid",
		"--server-id=" + port, "--log-bin=binlog", "--relay-log=relay", "--binlog-format=ROW", "--sync-binlog=0",
		"--max-allowed-packet=256M", "--max-connections=500", "--performance-schema=OFF",
	}
	if options.Keep == "" {
		// Most of these files are removed before the kernel has to write them.
		flags = append(flags, "--innodb-flush-method=nosync")
	}
	if version == MySQL57 {
		// This build looks for its own files in the wrong place.
		prefix := filepath.Dir(filepath.Dir(program))
		flags = append(flags, "--plugin-dir="+prefix+"/lib/plugin", "--lc-messages-dir="+prefix+"/share/mysql",
			"--character-sets-dir="+prefix+"/share/mysql/charsets")
	}
	if version == MySQL57 || version == MariaDB {
		flags = append(flags, "--log-slave-updates")
	} else {
		flags = append(flags, "--mysqlx=OFF")
	}
	switch {
	case version == MariaDB:
	case options.NoGTIDs:
		flags = append(flags, "--gtid-mode=OFF", "--enforce-gtid-consistency=OFF")
	default:
		flags = append(flags, "--gtid-mode=ON", "--enforce-gtid-consistency=ON")
	}
	switch {
	case !options.SemiSync:
	case version == MariaDB:
		flags = append(flags, "--rpl-semi-sync-master-enabled=ON")
	case version == MySQL57:
		flags = append(flags, "--plugin-load-add=semisync_master.so", "--rpl-semi-sync-master-enabled=ON")
	default:
		flags = append(flags, "--plugin-load-add=semisync_source.so", "--rpl-semi-sync-source-enabled=ON")
	}
	return flags
}

func (m *PrivateMySQL) replicate(t testing.TB, source *PrivateMySQL, byGTID bool) {
	t.Helper()
	start := "SOURCE_LOG_FILE='binlog.000001', SOURCE_LOG_POS=4"
	switch {
	case m.Version == MariaDB:
		start = "MASTER_USE_GTID=slave_pos"
	case byGTID:
		start = "SOURCE_AUTO_POSITION=1"
	}
	m.Connect(t, "").Exec(m.Dialect(fmt.Sprintf(
		"CHANGE REPLICATION SOURCE TO SOURCE_HOST='127.0.0.1', SOURCE_PORT=%d, SOURCE_USER='root', %s; START REPLICA",
		source.port, start)))
}

// AwaitReplication waits until this replica has applied all that source has logged.
func (m *PrivateMySQL) AwaitReplication(t testing.TB, source *PrivateMySQL) {
	t.Helper()
	file, offset := source.Connect(t, "").BinlogEnd()
	// The function gives NULL if replication has stopped, and -1 on a timeout.
	wait := m.Dialect("SELECT IFNULL(SOURCE_POS_WAIT(?, ?, ?), -1)")
	if m.Connect(t, "").Value(wait, file, offset, patience.Seconds()) == "-1" {
		t.Fatalf("the replica did not reach %s:%d\n%s", file, offset, tail(m.Log()))
	}
}

// Promote makes a replica forget its source.
func (m *PrivateMySQL) Promote(t testing.TB) {
	t.Helper()
	m.Connect(t, "").Exec(m.Dialect("STOP REPLICA; RESET REPLICA ALL"))
}

// Dialect puts a replication statement into the words that the server knows.
func (m *PrivateMySQL) Dialect(statement string) string {
	if m.Version != MySQL57 && m.Version != MariaDB {
		return statement
	}
	return strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE", "MASTER", "REPLICA", "SLAVE").Replace(statement)
}
