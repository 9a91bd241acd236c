package schema

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// maxStatementBytes is how much of a statement is read.
const maxStatementBytes = 16 << 20

// Query is a query event.
type Query struct {
	SQL      []byte // as logged, in the client's character set
	Database string
	SQLMode  uint64
	// Failed is true if the statement was logged with an error, because it had already made changes.
	Failed bool
	// InTransaction is true if BEGIN came first, as it does for CREATE TABLE ... SELECT.
	InTransaction bool
	// Direct is true if the event has the mark of a client's own CREATE TABLE. MariaDB before 10.6 has
	// none.
	Direct bool
	// SessionBound is true if the event is marked as depending on its session, as on a temporary table.
	SessionBound bool
	Author       Author
	// Atomic is true if MySQL committed it to its data dictionary, which has no temporary tables.
	Atomic bool
	// TimeZone is the session's, if the statement used it.
	TimeZone string
	// DatabaseCollation is zero unless the session has set character_set_database.
	DatabaseCollation uint16
	// A zero ClientCollation or ConnectionCollation means utf8mb4, and a zero
	// ServerCollation that it is unknown.
	ClientCollation, ConnectionCollation, ServerCollation uint16
	// ExplicitTimestampDefaults is nil if the event does not say, which means
	// on for MySQL 8 and later, and off for the others.
	ExplicitTimestampDefaults *bool
}

// Kind is what a Statement means to the stream.
type Kind uint8

// Kinds of Statement.
const (
	Unknown Kind = iota // its leading words are not known
	Ignored             // routines, accounts, maintenance, and most statements on views and temporary tables
	Begin
	Commit
	Rollback
	Savepoint
	RollbackTo
	ReleaseSavepoint
	XAStart
	XAEnd
	XACommit
	XARollback
	DML // rows were changed, and logged as a statement
	DDL
)

// Statement is a parsed Query. It shares no memory with the Query.
type Statement struct {
	Kind Kind
	// Name is a savepoint's name, folded for comparison, or an XID as X'..',X'..',n.
	Name string
	// SQL is the text of DDL, in UTF-8.
	SQL string
	// StartsTransaction marks CREATE TABLE ... START TRANSACTION.
	StartsTransaction bool
	// Tables are the tables that DML writes. Unless Certain is true, it may write others
	// too. Tables that triggers write are never known.
	Tables  []change.TableName
	Certain bool

	ddl     *ddl.Statement
	session session
	// deletesAll is the text of a DELETE that has nothing but its table's full name.
	deletesAll string
}

// session is what the meaning of DDL depends on besides its text.
type session struct {
	Server
	database           string
	serverCharset      string // empty if unknown
	databaseCharset    string // empty unless the session has overridden it
	client, connection *charset.Charset
	mode               lex.Mode
	// timeZone is empty for UTC. zones is the Tracker's.
	timeZone           string
	zones              Zones
	explicitTimestamps bool
	// printed marks text that the server wrote, in which labels may have lost characters.
	printed bool
	// charsetOmitted marks a printed CREATE TABLE that would omit the table's character set
	// even if it differed from the database's.
	charsetOmitted bool
	// described marks SHOW CREATE TABLE, to which the server has nothing to add.
	described bool
	// bound marks DDL that may have used a temporary table. atomic marks DDL that has changed a permanent
	// one.
	bound, atomic bool
	author        Author
}

func (s *session) setDescribed() { s.printed, s.described, s.explicitTimestamps = true, true, true }

var ignoredStatements = []string{
	"GRANT", "REVOKE", "FLUSH", "ANALYZE", "OPTIMIZE", "REPAIR", "CHECK", "INSTALL", "UNINSTALL", "USE", "XA PREPARE",
	"SET PASSWORD", "SET DEFAULT ROLE", "SET ROLE", "RENAME USER", "LOCK", "UNLOCK",
}

// ignoredObjects may follow CREATE, ALTER or DROP. Only views and stored programs have the first three.
var ignoredObjects = []string{
	"DEFINER", "ALGORITHM", "SQL SECURITY", "TEMPORARY", "VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "AGGREGATE", "EVENT",
	"PACKAGE", "LIBRARY", "USER", "ROLE", "SERVER", "TABLESPACE", "UNDO TABLESPACE", "LOGFILE GROUP", "INSTANCE",
	"RESOURCE GROUP", "SPATIAL REFERENCE", "SEQUENCE", "JSON", "MATERIALIZED", "MASKING POLICY", "COMPRESSION_DICTIONARY",
}

// Parse reads a query event. It never fails: Tracker.Apply reports DDL that
// could not be understood, for the tables that it concerns.
func Parse(server Server, q Query) Statement {
	switch string(q.SQL) {
	case "BEGIN":
		return Statement{Kind: Begin}
	case "COMMIT":
		return Statement{Kind: Commit}
	}
	printed := isPrinted(server, q)
	dialect := lex.Dialect{MariaDB: server.MariaDB, Mode: lex.Mode(q.SQLMode)}
	if printed {
		dialect.Mode &^= lex.NoBackslashEscapes
	}
	if !printed || !utf8.Valid(q.SQL) {
		dialect.Charset = legacyCharset(q.ClientCollation, server)
	}
	text := string(q.SQL)
	s := parse(server, dialect, q.Database, text[:min(len(text), maxStatementBytes)])
	if len(text) > maxStatementBytes {
		s.distrust(fmt.Errorf("it is longer than %d MiB", maxStatementBytes>>20))
	}
	if s.Certain && text == "DELETE FROM "+keyOf(s.Tables[0]) {
		s.deletesAll = text
	}
	if s.ddl == nil {
		return s
	}
	if q.Failed && s.ddl.Verb == ddl.CreateTable && s.ddl.OrReplace { // it got as far as dropping the old table
		s.ddl.Verb, s.ddl.Kind = ddl.DropTables, change.DropTable
	}
	if q.Failed && s.ddl.Verb == ddl.DropViews { // some of its names were not views
		s.ddl.IfExists = true
	}
	s.SQL = lex.ToUTF8(dialect.Charset, text)
	// Only MariaDB always logs CREATE TABLE ... SELECT within a transaction.
	selects := q.InTransaction || !server.MariaDB
	likeTemporary := q.SessionBound && !q.InTransaction && s.ddl.Engine != ""
	s.session.charsetOmitted = printed && (likeTemporary || selects && dialect.Has(lex.NoTableOptions))
	s.session.bound, s.session.atomic, s.session.author = q.SessionBound && !printed, q.Atomic, q.Author
	s.session.mode, s.session.timeZone = lex.Mode(q.SQLMode), q.TimeZone
	if set := charset.ByCollationID(q.DatabaseCollation, server.MariaDB); set != nil {
		s.session.databaseCharset = set.Name
	}
	s.session.printed = printed
	if !printed {
		s.session.client = charset.ByCollationID(q.ClientCollation, server.MariaDB)
		s.session.connection = charset.ByCollationID(q.ConnectionCollation, server.MariaDB)
	}
	if set := charset.ByCollationID(q.ServerCollation, server.MariaDB); set != nil {
		s.session.serverCharset = set.Name
	}
	if q.ExplicitTimestampDefaults != nil {
		s.session.explicitTimestamps = *q.ExplicitTimestampDefaults
	}
	return s
}

// distrust discards everything about s except what its first words said.
func (s *Statement) distrust(why error) {
	s.Certain = false
	if s.ddl == nil {
		return
	}
	s.ddl.Err = why
	if s.ddl.Verb == ddl.DropTables || s.ddl.Verb == ddl.RenameTables {
		s.ddl.Names = nil
	}
}

// isPrinted recognizes the statements that the server writes in place of the
// client's. They are in UTF-8 with backslash escapes, whatever their event says.
func isPrinted(server Server, q Query) bool {
	switch {
	case bytes.HasPrefix(q.SQL, []byte("DROP ")):
		return bytes.HasSuffix(q.SQL, []byte("/* generated by server */"))
	case !bytes.HasPrefix(q.SQL, []byte("CREATE ")):
		return false
	case q.InTransaction:
		return true
	}
	_, body, laidOut := strings.Cut(string(q.SQL), " (\n  ")
	unquoted := strings.TrimLeft(body, "`\"")
	switch {
	case !laidOut:
		return false
	case !server.MariaDB: // which also prints a table to which it has added a primary key
		return !q.Direct || strings.HasPrefix(unquoted, "my_row_id")
	}
	// The remaining case is LIKE a temporary table. Unlike a restored dump, it never names a
	// character set.
	return !q.Direct && (unquoted != body || q.SessionBound) && !strings.Contains(body, " DEFAULT CHARSET=")
}

// legacyCharset returns a collation's character set, or nil if its text can be taken as UTF-8.
func legacyCharset(collation uint16, server Server) *charset.Charset {
	set := charset.ByCollationID(collation, server.MariaDB)
	if set == nil || set.Name == binary || strings.HasPrefix(set.Name, "utf8") {
		return nil
	}
	return set
}

func parse(server Server, dialect lex.Dialect, database, text string) Statement {
	c := lex.NewCursor(dialect, text)
	s := Statement{session: session{Server: server, database: database, explicitTimestamps: server.mysqlSince(80002)}}
	setsMode := false
	for c.Take("SET STATEMENT") {
		for !c.Done() && !c.Take("FOR") {
			setsMode = setsMode || c.At("SQL_MODE")
			if c.At("SQL_MODE") && dialect.Mode != 0 {
				// The event has this mode, but the text was read under the session's, which is not logged.
				dialect.Mode = 0
				return parse(server, dialect, database, text)
			}
			c.Skip()
		}
	}
	s.ddl = ddl.Read(c, dialect, server.Version, database)
	if s.ddl != nil {
		s.Kind, s.StartsTransaction = DDL, s.ddl.StartsTransaction
		if setsMode && s.ddl.Err == nil && len(s.ddl.Columns)+len(s.ddl.Edits) > 0 && strings.ContainsAny(text, `\"`) {
			s.ddl.Err = errors.New("SET STATEMENT hides the sql_mode that decides what its backslashes and double quotes mean")
		}
		if s.ddl.Selects {
			s.Kind, s.Tables = DML, server.foldAll(s.ddl.Names)
			s.Certain = len(s.Tables) > 0 && !callsFunction(skipToSelect(lex.NewCursor(dialect, text)))
		}
		return s
	}
	switch {
	case c.At(dmlStatements...):
		s.Kind = DML
		s.Tables, s.Certain = writtenTables(c, database)
		s.Tables = server.foldAll(s.Tables)
	case c.Take("CREATE OR REPLACE", "CREATE", "ALTER", "DROP"):
		if c.At(ignoredObjects...) {
			s.Kind = Ignored
		}
	case c.At(ignoredStatements...), c.Done() && c.Err() == nil:
		s.Kind = Ignored
	default:
		if kind, name := marker(c); c.Err() == nil {
			s.Kind, s.Name = kind, name
		}
	}
	return s
}

// touches returns the tables whose definition, and the databases whose default
// character set, s may change. Dropping a database also drops its tables. DDL that
// touches nothing is TRUNCATE, incidental, or so malformed that Err reports it.
func (s Statement) touches() (tables []change.TableName, databases []string) {
	if s.ddl == nil || s.ddl.Verb == ddl.Truncate || s.ddl.Verb.Incidental() {
		return nil, nil
	}
	for _, name := range s.session.foldAll(s.ddl.Names, s.ddl.RenameTo, s.ddl.Detached, s.ddl.Attached) {
		if name.Name != "" {
			tables = append(tables, name)
		} else if name.Database != "" {
			databases = append(databases, name.Database)
		}
	}
	return tables, databases
}

// Creates reports whether s is a CREATE TABLE.
func (s Statement) Creates() bool { return s.ddl != nil && s.ddl.Verb == ddl.CreateTable }

// Err is not nil for DDL in which not even the names could be read.
func (s Statement) Err() error {
	if s.ddl == nil || len(s.ddl.Names) > 0 || s.ddl.Verb.Incidental() {
		return nil
	}
	return fmt.Errorf("cannot tell what a %s statement names: %w", s.ddl.Kind, s.ddl.Err)
}
