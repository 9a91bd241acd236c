// Package check tests a MySQL or MariaDB server before a stream depends on it, and says how to fix
// each problem. It only reads.
package check

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Stream is what a stream expects of its source.
type Stream struct {
	Dialer mysqlconn.Dialer
	TLS    sinks.TLS
	// ServerID is 0 if a random one is used.
	ServerID uint32
	SemiSync bool
	// Queries is true if a sink has include_query.
	Queries bool
	// FailsOver is true if the stream has other servers to fail over to.
	FailsOver bool
	// Tables and ExcludeTables are the patterns from which Filter was built.
	Tables, ExcludeTables []string
	Filter                pipeline.Filter
	Connections           Connections
	LockKeyless           bool
}

// Result is the outcome of checking a server.
type Result struct {
	sinks.Findings
	// Captured is nil if the tables could not be listed.
	Captured []*change.Table
}

// server is one run of the checks.
type server struct {
	Stream
	Result
	conn      *mysqlconn.Conn
	info      pipeline.Server
	variables map[string]string
	// account is the account that the server matched the user to, quoted for GRANT.
	account string
	// retention also identifies the platform.
	retention source.Retention
}

// Server runs all checks that need only an SQL connection.
func Server(ctx context.Context, stream Stream) Result {
	s := &server{Stream: stream}
	if err := s.run(ctx); err != nil {
		s.Fail("connection", err.Error(), connectionFix(err)...)
	}
	return s.Result
}

func connectionFix(err error) []string {
	if mysqlconn.IsConnectionLimit(err) {
		return []string{"close other sessions of this user, or raise its MAX_USER_CONNECTIONS or the server's max_connections"}
	}
	if mysqlconn.IsLost(err) {
		return []string{"check the host and port in source.url, and the network between this machine and the server"}
	}
	return nil // a login error already includes its advice
}

func (s *server) run(ctx context.Context) (err error) {
	if err := s.readRetention(ctx); err != nil {
		return err
	}
	if s.conn, err = s.Dialer.Dial(ctx); err != nil {
		return err
	}
	defer s.conn.Close()
	if err := s.describe(); err != nil {
		return err
	}
	s.checkSettings()
	if err := s.checkReplica(); err != nil {
		return err
	}
	s.checkRetention()
	s.checkServerID()
	s.checkSemiSync()
	if err := s.conn.Patient(s.checkTables); err != nil {
		return err
	}
	if err := cmp.Or(s.checkLocking(), s.checkConnections()); err != nil {
		return err
	}
	return s.checkBinlogAccess(ctx)
}

// readRetention opens its own connection, because source.ReadRetention leaves it unusable.
func (s *server) readRetention(ctx context.Context) error {
	conn, err := s.Dialer.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	s.retention, err = source.ReadRetention(conn)
	return err
}

func (s *server) describe() error {
	rows, err := s.conn.Query("SHOW GLOBAL VARIABLES")
	if err != nil {
		return err
	}
	s.variables = make(map[string]string, len(rows))
	for _, row := range rows {
		s.variables[row[0]] = row[1]
	}
	s.info = source.ParseVersion(s.variables["version"])
	s.info.LowerCaseNames = s.number("lower_case_table_names")
	user, err := s.conn.QueryRow("SELECT CURRENT_USER()", 1)
	if err != nil {
		return err
	}
	at := strings.LastIndexByte(user[0], '@')
	s.account = Account(user[0][:max(at, 0)], user[0][at+1:])

	product, transport := "MySQL", "without TLS"
	if s.info.MariaDB {
		product = "MariaDB"
	}
	if row, err := s.conn.QueryRow("SHOW SESSION STATUS LIKE 'Ssl_version'", 2); err == nil && row[1] != "" {
		transport = "over " + row[1]
	}
	version, _, _ := strings.Cut(s.variables["version"], "-")
	s.Pass("connection", fmt.Sprintf("%s %s, as %s, %s", product, version, user[0], transport))
	if !s.TLS.Verifies() && !isLocal(s.Dialer.Address.Host) {
		s.Warn("tls", "anyone on the network between this machine and the server can read all changes", "source.tls: {mode: verify, ca_file: FILE}")
	}
	return nil
}

// isLocal reports whether HOST:PORT is on this machine.
func isLocal(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// named returns the first of a variable's names that the server knows, or "".
func (s *server) named(names ...string) string {
	for _, name := range names {
		if _, known := s.variables[name]; known {
			return name
		}
	}
	return ""
}

func (s *server) number(variable string) int {
	number, _ := strconv.ParseFloat(s.variables[variable], 64) // MariaDB has fractions of days
	return int(number)
}

// parameters names the place where each managed service keeps a server's settings.
var parameters = map[source.Platform]string{
	source.AmazonRDS: "the parameter group", source.Azure: "the server parameters", source.AliyunRDS: "the instance's parameters",
}

// set returns the instructions for changing a variable permanently.
func (s *server) set(variable, value string) []string {
	switch place, managed := parameters[s.retention.Platform]; {
	case managed:
		return []string{fmt.Sprintf("set %s to %s in %s", variable, value, place)}
	case !s.info.MariaDB && s.info.Version >= 80000:
		return []string{fmt.Sprintf("SET PERSIST %s = %s;", variable, value)}
	}
	return []string{fmt.Sprintf("SET GLOBAL %s = %s;", variable, value), fmt.Sprintf("and under [mysqld] in my.cnf: %s = %s", variable, value)}
}

// restartWith returns the instructions for changing options that need a server restart.
func (s *server) restartWith(options string) string {
	if place, managed := parameters[s.retention.Platform]; managed {
		return "in " + place + ", and then reboot: " + options
	}
	return "under [mysqld] in my.cnf, and then restart the server: " + options
}
