package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Server is a MySQL or MariaDB server whose settings allow streaming.
type Server struct {
	dialer  mysqlconn.Dialer
	options Options
	conn    *mysqlconn.Conn
	info    pipeline.Server
	// replication was read when the connection was opened.
	replication Replication
	galera      galera
	oldest      atomic.Pointer[change.Checkpoint]
	// instance is instanceOf its settings.
	instance string

	// lending guards lent. lent is conn until conn fails, and then a replacement or nil.
	lending sync.Mutex
	lent    *mysqlconn.Conn
}

// galera says whether a server is a node of MariaDB's Galera, and what its GTIDs mean on the other nodes.
type galera int

const (
	noGalera galera = iota
	// ownGTIDs are numbered by each node for itself, so one GTID can name different transactions on
	// different nodes.
	ownGTIDs
	// sharedGTIDs are those of wsrep_gtid_mode, under which the nodes usually share their server_id too.
	sharedGTIDs
)

func galeraOf(server pipeline.Server, settings map[string]string) galera {
	switch {
	case !server.MariaDB || settings["wsrep_on"] != "ON":
		return noGalera
	case settings["wsrep_gtid_mode"] == "ON":
		return sharedGTIDs
	}
	return ownGTIDs
}

func openServer(ctx context.Context, address mysqlconn.Address, options Options) (*Server, error) {
	s := &Server{options: options, dialer: options.Dialer(address)}
	var err error
	if s.conn, err = s.dialer.Dial(ctx); err != nil {
		return nil, err
	}
	s.lent = s.conn
	if err := s.inspect(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *Server) close() { s.conn.Close() }

// lend runs look on the server's main connection, so that the periodic queries during streaming
// need no extra connection. After an error it opens a new connection, which is closed when ctx ends.
func (s *Server) lend(ctx context.Context, look func(*mysqlconn.Conn) error) (err error) {
	s.lending.Lock()
	defer s.lending.Unlock()
	if s.lent == nil {
		if s.lent, err = s.Dial(ctx); err != nil {
			return err
		}
	}
	defer context.AfterFunc(ctx, s.lent.Close)()
	if err = look(s.lent); err != nil {
		s.lent.Close()
		s.lent = nil
	}
	return err
}

// Describe returns the kind and version of the server.
func (s *Server) Describe() pipeline.Server { return s.info }

// Dial opens another connection, and makes sure that it is to the same server.
func (s *Server) Dial(ctx context.Context) (*mysqlconn.Conn, error) {
	conn, err := s.dialer.Dial(ctx)
	if err != nil {
		return nil, err
	}
	// Behind a proxy or a floating address, it may be another server.
	identity, err := s.readIdentity(conn)
	if err == nil && identity != s.info.Identity {
		err = mysqlconn.Lost(errors.New("another server has taken over the address"))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// inspect runs on every connect, since a server can be upgraded or replaced meanwhile.
func (s *Server) inspect() error {
	settings, err := s.conn.Variables(append([]string{
		"log_bin", "binlog_format", "binlog_storage_engine", "gtid_mode", "lower_case_table_names", "innodb_read_only",
		"rpl_semi_sync_source_enabled", "rpl_semi_sync_master_enabled", "wsrep_on", "wsrep_gtid_mode",
		"server_uuid", "server_id", "hostname", "port",
	}, platformVariables...)...)
	if err != nil {
		return err
	}
	s.info = ParseVersion(settings["version"])
	s.info.GTIDs = s.info.MariaDB || settings["gtid_mode"] == "ON"
	s.galera, s.instance = galeraOf(s.info, settings), instanceOf(settings)
	s.info.HiddenRowIDs = platformOf(settings) == AliyunRDS
	s.info.LowerCaseNames, _ = strconv.Atoi(settings["lower_case_table_names"])
	if s.info.Identity, err = s.readIdentity(s.conn); err != nil {
		return err
	}
	if s.replication, err = ReadReplication(s.conn, s.info, s.options.Captures); err != nil {
		return err
	}
	return s.preflight(settings)
}

// preflight rejects settings under which changes would be lost silently.
func (s *Server) preflight(settings map[string]string) error {
	// Nothing can be written to this server, so nothing is lost while the stream waits.
	if settings["log_bin"] != "ON" && settings["innodb_read_only"] == "ON" {
		return mysqlconn.Lost(errors.New("the server is read-only and has no binlog, like an Aurora reader; " +
			"this is normal during a failover, but if it lasts, put the writer's endpoint in source.url"))
	}
	var problems []error
	if settings["binlog_storage_engine"] != "" {
		problems = append(problems, fmt.Errorf("%w: restart the server without it, or stream from a replica that has it unset", ErrEngineBinlog))
	}
	if settings["log_bin"] != "ON" {
		problems = append(problems, errors.New("log_bin is OFF: start the server with log_bin and a server_id; "+
			"if the stream has run before, send the missed changes with `millrace verify --repair`"))
	}
	if format := settings["binlog_format"]; format != "ROW" {
		problems = append(problems, fmt.Errorf("binlog_format is %s, so changes are not logged as rows: run SET GLOBAL binlog_format = 'ROW', "+
			"put that in the server's configuration, and reconnect its sessions", format))
	}
	problems = append(problems, s.replication.check())
	if s.options.SemiSync && settings["rpl_semi_sync_source_enabled"] != "ON" && settings["rpl_semi_sync_master_enabled"] != "ON" {
		problems = append(problems, errors.New("source.semi_sync is true, but semi-sync is off on the server: "+
			"install the semi-sync plugin and turn on rpl_semi_sync_source_enabled (rpl_semi_sync_master_enabled on "+
			"MySQL 5.7 and MariaDB)"))
	}
	return errors.Join(problems...)
}

var versionPattern = regexp.MustCompile(`^(\d+)\.(\d+)\.(\d+)`)

// ParseVersion returns a server's kind and version, from its version variable.
func ParseVersion(text string) pipeline.Server {
	server := pipeline.Server{MariaDB: strings.Contains(text, "MariaDB")}
	if parts := versionPattern.FindStringSubmatch(text); parts != nil {
		for _, part := range parts[1:] {
			number, _ := strconv.Atoi(part)
			server.Version = server.Version*100 + min(number, 99)
		}
	}
	return server
}

func (s *Server) readIdentity(conn *mysqlconn.Conn) (string, error) {
	query := "SELECT @@server_uuid"
	if s.galera == sharedGTIDs {
		query = "SELECT CONCAT('mariadb-', @@global.server_id, '-', @@global.hostname, ':', @@global.port)"
	} else if s.info.MariaDB {
		query = "SELECT CONCAT('mariadb-', @@global.server_id)"
	}
	row, err := conn.QueryRow(query, 1)
	if err != nil {
		return "", err
	}
	return row[0], nil
}

// BinlogEnd returns the end of the binlog, and the transactions that are committed. On MySQL the
// position can be ahead of the GTID set, because of commits in progress.
func (s *Server) BinlogEnd(conn *mysqlconn.Conn) (*change.Checkpoint, error) {
	query := "SHOW MASTER STATUS"
	if !s.info.MariaDB && s.info.Version >= 80200 {
		query = "SHOW BINARY LOG STATUS"
	}
	row, err := conn.QueryRow(query, 2)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", query, err)
	}
	end := &change.Checkpoint{Server: s.info.Identity}
	if end.Position, err = change.ParsePosition(row[0] + ":" + row[1]); err != nil {
		return nil, err
	}
	if s.info.GTIDs && !s.info.MariaDB {
		end.GTIDs, err = change.ParseGTIDSet(row[len(row)-1])
		conn.Visible.GTIDs = end.GTIDs.Clone() // gtid_executed, unlike the position, includes only visible commits
	}
	return end, err
}

func (s *Server) end() (*change.Checkpoint, error) { return s.BinlogEnd(s.conn) }

func (s *Server) gtidSet(expression string) (change.GTIDSet, error) {
	return queryGTIDs(s.conn, expression)
}

func queryGTIDs(conn *mysqlconn.Conn, expression string) (change.GTIDSet, error) {
	row, err := conn.QueryRow("SELECT "+expression, 1)
	if err != nil {
		return change.GTIDSet{}, err
	}
	return change.ParseGTIDSet(row[0])
}

func (s *Server) files() ([]change.Position, error) { return queryFiles(s.conn) }

func queryFiles(conn *mysqlconn.Conn) ([]change.Position, error) {
	rows, err := conn.Query("SHOW BINARY LOGS")
	if err != nil || len(rows) == 0 {
		return nil, fmt.Errorf("SHOW BINARY LOGS: %w", cmp.Or(err, errors.New("there are none")))
	}
	files := make([]change.Position, len(rows))
	for i, row := range rows {
		if files[i], err = change.ParsePosition(row[0] + ":" + row[1]); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (s *Server) read(ctx context.Context, position change.Position, gtids change.GTIDSet, follow bool) (pipeline.Source, error) {
	request := mysqlconn.DumpRequest{Position: position, GTIDs: gtids, Heartbeat: s.options.Heartbeat}
	if follow {
		request.ServerID, request.SemiSync, request.Queries = s.options.ServerID, s.options.SemiSync, s.options.Queries
	}
	return s.dump(ctx, request)
}

// checkExecuted fails unless the server has every transaction of a set.
func (s *Server) checkExecuted(delivered change.GTIDSet) error {
	if s.info.MariaDB {
		return s.checkLogged(delivered)
	}
	missing, err := s.gtidSet("GTID_SUBTRACT('" + delivered.String() + "', @@global.gtid_executed)")
	if err == nil && !missing.IsZero() {
		err = fmt.Errorf("%w: it lacks the transactions %s, which the stream has passed; %s", ErrDiverged, missing, divergedAdvice)
	}
	return err
}

// checkLogged is checkExecuted for MariaDB. A promoted replica continues numbering from the last
// transaction that it received, so sequence numbers are comparable only within one writer.
func (s *Server) checkLogged(delivered change.GTIDSet) error {
	row, err := s.conn.QueryRow("SELECT @@global.gtid_binlog_state", 1)
	if err != nil {
		return err
	}
	if missing := notAmong(parseGTIDs(delivered.String()), parseGTIDs(row[0])); missing != nil {
		return fmt.Errorf("%w: it lacks the transaction %s, which the stream has passed, and has only %q; %s",
			ErrDiverged, missing[0], row[0], divergedAdvice)
	}
	return nil
}

func parseGTIDs(list string) (gtids []change.GTID) {
	for text := range strings.SplitSeq(list, ",") {
		var gtid change.GTID
		if gtid.UnmarshalText([]byte(strings.TrimSpace(text))) == nil {
			gtids = append(gtids, gtid)
		}
	}
	return gtids
}

// checkNotPurged fails unless the binlog has every transaction outside a set.
func (s *Server) checkNotPurged(passed change.GTIDSet) error {
	if s.info.MariaDB { // MariaDB reports a purge itself when the binlog is requested
		return nil
	}
	gap, err := s.gtidSet("GTID_SUBTRACT(@@global.gtid_purged, '" + passed.String() + "')")
	if err == nil && !gap.IsZero() {
		err = fmt.Errorf("%w: the transactions %s; %s", ErrPurged, gap, purgedAdvice)
	}
	return err
}

// StreamConnections is how many connections a stream keeps open: one for the binlog, and one for queries.
const StreamConnections = 2

func (s *Server) dump(ctx context.Context, request mysqlconn.DumpRequest) (pipeline.Source, error) {
	conn, err := s.Dial(ctx)
	if err != nil {
		return nil, err
	}
	request.Server = s.info
	request.Explain = func(refusal *mysql.MyError) error { return dumpError(refusal, request.ServerID) }
	stream, err := conn.Dump(request)
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("ask for the binlog: %w", err)
	}
	return stream, nil
}
