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

	site    site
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
	at, program, err := version.locate("mysqld")
	if err != nil {
		return nil, err
	}
	at.dir = options.Keep
	if at.dir == "" {
		if at.dir, err = scratchDir(string(version)); err != nil {
			return nil, err
		}
	}
	if options.port == 0 {
		if options.port, err = reservePort(); err != nil {
			return nil, err
		}
	}
	at.ports = []int{options.port}
	m := &PrivateMySQL{
		MySQL:   &MySQL{Version: version, Addr: loopback(options.port), peerHost: at.peerHost()},
		DataDir: filepath.Join(at.dir, "data"),
		site:    at,
		port:    options.port,
		program: program,
		flags:   slices.Concat(storageFlags(version, at), serverFlags(version, at, program, options), options.Flags),
	}
	if _, err := os.Stat(m.DataDir); err != nil {
		if err := prepareData(version, at, options.Flags); err != nil {
			return nil, err
		}
	}
	if !at.inContainer() {
		return m, m.launch()
	}
	// Clients of a container do not come from localhost, where alone root may log in at first.
	const openRoot = "SET sql_log_bin = 0;\nCREATE USER IF NOT EXISTS root;\nGRANT ALL ON *.* TO root WITH GRANT OPTION;\n"
	script := filepath.Join(at.dir, "root.sql")
	if err := os.WriteFile(script, []byte(openRoot), 0o600); err != nil {
		return nil, err
	}
	return m, m.launch("--init-file=" + script)
}

func (m *PrivateMySQL) launch(extra ...string) error {
	process, err := m.site.spawn(exec.Command(m.program, slices.Concat(m.flags, extra)...))
	if err != nil {
		return err
	}
	m.Process = process
	return m.await(m.ping)
}

// prepareData fills the site's data directory, where it can from a cached copy: initialising
// takes several times as long as starting.
func prepareData(version Version, at site, flags []string) error {
	for _, flag := range flags {
		// MySQL fixes this one setting for good when it initialises.
		if strings.HasPrefix(strings.ReplaceAll(flag, "_", "-"), "--lower-case-table-names") {
			return initialise(version, at.dir, flag)
		}
	}
	name := "empty-" + string(version)
	if packages, ok := condaPackages[version]; ok {
		name = "empty-" + packages.release
	}
	if at.inContainer() {
		name = "empty-image-" + strings.ReplaceAll(at.image, ":", "-")
	}
	template, err := cached(name, func(dir string) error { return initialise(version, dir) })
	if err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(at.dir, "data"), os.DirFS(filepath.Join(template, "data")))
}

func initialise(version Version, dir string, flags ...string) error {
	name, own := "mysqld", []string{"--initialize-insecure"}
	if version == MariaDB {
		name, own = "mysql_install_db", []string{"--auth-root-authentication-method=normal", "--skip-test-db"}
	}
	at, program, err := version.locate(name)
	if err != nil {
		return err
	}
	at.dir = dir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := at.run(exec.Command(program, slices.Concat(storageFlags(version, at), own, flags)...)); err != nil {
		return err
	}
	// Without this file each copy draws a server_uuid of its own.
	return os.RemoveAll(filepath.Join(dir, "data", "auto.cnf"))
}

func storageFlags(version Version, at site) []string {
	flags := []string{
		"--no-defaults", "--datadir=" + filepath.Join(at.dir, "data"), "--tmpdir=" + at.dir,
		// The log is written at each commit but not synced: enough to survive kill -9.
		"--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=0",
	}
	if at.asRoot() {
		flags = append(flags, "--user=root")
	}
	if at.inContainer() {
		// An image's default for this is a directory that only its own user may open.
		flags = append(flags, "--secure-file-priv="+at.dir, "--skip-name-resolve")
	}
	if version == MySQL57 || version == MariaDB {
		return append(flags, "--innodb-log-file-size=32M")
	}
	return append(flags, "--innodb-redo-log-capacity=32M")
}

func serverFlags(version Version, at site, program string, options MySQLOptions) []string {
	port := strconv.Itoa(options.port)
	flags := []string{
		"--bind-address=" + at.bindHost(), "--port=" + port, "--socket=mysqld.sock", "--pid-file=mysqld.pid",
		"--server-id=" + port, "--log-bin=binlog", "--relay-log=relay", "--binlog-format=ROW", "--sync-binlog=0",
		"--max-allowed-packet=256M", "--max-connections=500", "--performance-schema=OFF",
	}
	if options.Keep == "" {
		// Most of these files are removed before the kernel has to write them.
		flags = append(flags, "--innodb-flush-method=nosync")
	}
	if version == MySQL57 && !at.inContainer() {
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
		"CHANGE REPLICATION SOURCE TO SOURCE_HOST='%s', SOURCE_PORT=%d, SOURCE_USER='root', %s; START REPLICA",
		source.peerHost, source.port, start)))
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
