package peers

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const postgreSQLPackage = "postgresql=18.6"

// PostgreSQL is a server on loopback whose user postgres needs no password.
type PostgreSQL struct {
	Addr string

	t   testing.TB
	bin string
}

// StartPostgreSQL starts an empty server. It is stopped and removed when the test ends.
//
// PostgreSQL does not run as root, so root's tests run it as nobody, who cannot read root's
// cache. Each server is therefore installed beside its data, from micromamba's package cache.
func StartPostgreSQL(t testing.TB) *PostgreSQL {
	t.Helper()
	dir, err := os.MkdirTemp("", "millrace-postgresql-") // Only its owner can enter t.TempDir.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	prefix, data := filepath.Join(dir, "install"), filepath.Join(dir, "data")
	install := exec.Command("micromamba", "create", "--quiet", "--yes", "--prefix", prefix,
		"--override-channels", "--channel", "conda-forge", postgreSQLPackage)
	if err := run(install); err != nil {
		t.Fatalf("fetch %s, which needs micromamba: %v", postgreSQLPackage, err)
	}
	var owner syscall.SysProcAttr
	if os.Geteuid() == 0 {
		const nobody = 65534
		owner.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		must(t, os.Chown(dir, nobody, nobody))
	}

	p := &PostgreSQL{Addr: harness.FreeAddr(t), t: t, bin: filepath.Join(prefix, "bin")}
	initdb := p.command("initdb", "--pgdata", data, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
	initdb.Dir, initdb.SysProcAttr = dir, &owner
	must(t, run(initdb))

	host, port, err := net.SplitHostPort(p.Addr)
	must(t, err)
	server := p.command("postgres", "-D", data, "-h", host, "-p", port, "--unix_socket_directories=", "--fsync=off")
	server.Dir, server.SysProcAttr, server.Stderr = dir, &owner, t.Output()
	// SIGKILL would leave the server's children and shared memory behind.
	server.Cancel = func() error { return server.Process.Signal(syscall.SIGQUIT) }
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // It reports the cancellation.
	harness.Eventually(t, "PostgreSQL to start", func() bool { return p.psql("SELECT 1").Run() == nil })
	return p
}

// Query runs a statement and returns its result as CSV, with a header and \N for NULL.
func (p *PostgreSQL) Query(statement string) string {
	p.t.Helper()
	var stderr bytes.Buffer
	psql := p.psql(statement)
	psql.Stderr = &stderr
	output, err := psql.Output()
	if err != nil {
		p.t.Fatalf("psql: %v\n%s", err, &stderr)
	}
	return string(output)
}

func (p *PostgreSQL) psql(statement string) *exec.Cmd {
	return p.command("psql", "--no-psqlrc", "--csv", `--pset=null=\N`, "--command", statement,
		"postgresql://postgres@"+p.Addr+"/postgres?client_encoding=UTF8")
}

func (p *PostgreSQL) command(program string, args ...string) *exec.Cmd {
	return exec.CommandContext(p.t.Context(), filepath.Join(p.bin, program), args...)
}
