package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// cascade matches, in what SHOW CREATE TABLE prints, a foreign key that changes rows.
// information_schema would be simpler, but MariaDB hides foreign keys there from a user who may
// only SELECT.
var cascade = regexp.MustCompile(`(?m)^  CONSTRAINT .* FOREIGN KEY .*\)( ON [A-Z ]+)? ON (DELETE|UPDATE) (CASCADE|SET NULL)[A-Z ]*,?$`)

func (s *server) checkTables() error {
	visible, err := source.Tables(s.conn)
	if err != nil {
		return err
	}
	if err := s.checkHiddenTables(visible); err != nil {
		return err
	}
	s.CheckPatterns("source.tables", s.Tables, visible)
	s.CheckPatterns("source.exclude_tables", s.ExcludeTables, visible)

	s.Captured = []*change.Table{}
	catalog := pipeline.NewCatalog(s.info, nil)
	var unreadable, keyless, cascading []change.TableName
	for _, name := range slices.DeleteFunc(visible, func(name change.TableName) bool { return !s.Filter.Table(name) }) {
		definition, err := s.definition(name)
		switch {
		case denied(err):
			unreadable = append(unreadable, name)
			continue
		case mysqlconn.IsLost(err):
			return err
		case mysqlconn.HasCode(err, mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR): // just dropped
			continue
		case err == nil:
			err = catalog.DefineTable(name, definition, nil)
		}
		var selection pipeline.Selection
		if err == nil {
			selection, err = catalog.Selection(name, s.Filter)
		}
		if err == nil {
			err = selection.Unlogged()
		}
		if err != nil {
			s.Fail("tables", fmt.Sprintf("%s cannot be streamed: %v", name, err))
			continue
		}
		s.Captured = append(s.Captured, selection.Table())
		if len(selection.Table().Key) == 0 {
			keyless = append(keyless, name)
		}
		if cascade.MatchString(definition) {
			cascading = append(cascading, name)
		}
	}
	s.reportTables(unreadable, keyless, cascading)
	return nil
}

func (s *server) definition(name change.TableName) (string, error) {
	if err := s.conn.Exec("SELECT * FROM " + mysqlconn.QuoteTable(name) + " LIMIT 0"); err != nil {
		return "", err
	}
	row, err := s.conn.QueryRow("SHOW CREATE TABLE "+mysqlconn.QuoteTable(name), 2)
	if err != nil {
		return "", err
	}
	return row[1], nil
}

// absent names a table or database that does not exist.
const absent = "millrace check"

// checkHiddenTables accounts for tables that the user cannot even see. The binlog still has their
// rows, and the first such row would stop the stream.
func (s *server) checkHiddenTables(visible []change.TableName) error {
	var fix []string
	for _, database := range databases(s.Tables) {
		// Patterns ignore letter case, and the server may not.
		if i := slices.IndexFunc(visible, func(name change.TableName) bool { return strings.EqualFold(name.Database, database) }); i >= 0 {
			database = visible[i].Database
		}
		// The server reports a missing table only to a user who would be allowed to read it.
		err := s.conn.Exec("SELECT 1 FROM " + mysqlconn.QuoteTable(change.TableName{Database: cmp.Or(database, absent), Name: absent}))
		if mysqlconn.IsLost(err) {
			return err
		}
		if denied(err) {
			fix = append(fix, grantOn(database, "SELECT", s.account))
		}
	}
	report := s.Fail
	if slices.ContainsFunc(visible, s.Filter.Table) { // table-level grants may cover every existing table
		report = s.Warn
	}
	if fix != nil {
		report("grants", "the user may not read every database that source.tables covers; "+
			"a captured table that the user cannot read stops the stream", fix...)
	}
	return nil
}

func (s *server) reportTables(unreadable, keyless, cascading []change.TableName) {
	forEach := func(names []change.TableName, format string, args ...any) (statements []string) {
		for _, name := range names {
			statements = append(statements, fmt.Sprintf(format, append([]any{mysqlconn.QuoteTable(name)}, args...)...))
		}
		return statements
	}
	if unreadable != nil {
		s.Fail("grants", "the user may not read all columns of "+ListTables(unreadable), forEach(unreadable, "GRANT SELECT ON %s TO %s;", s.account)...)
	}
	s.Pass("tables", fmt.Sprintf("%d captured", len(s.Captured)))
	if keyless != nil {
		s.Warn("keys", "these tables have no primary key, so their messages have no key and go to one partition, "+
			"and their snapshot restarts after a crash: "+ListTables(keyless),
			forEach(keyless, "ALTER TABLE %s ADD COLUMN row_id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY;")...)
	}
	s.checkGeneratedColumns()
	const logsCascades = 90600
	if cascading != nil && (s.info.MariaDB || s.info.Version < logsCascades || s.variables["innodb_native_foreign_keys"] == "ON") {
		s.Warn("foreign keys", "the binlog lacks the changes that ON DELETE or ON UPDATE CASCADE or SET NULL make to "+ListTables(cascading),
			"change those rows in the application, or use MySQL 9.6 or later with innodb_native_foreign_keys off")
	}
}

// checkGeneratedColumns relies on observed behaviour: MariaDB 10.11 logs generated columns, and
// 11.8 does not.
func (s *server) checkGeneratedColumns() {
	var names []change.TableName
	for _, table := range s.Captured {
		if slices.ContainsFunc(table.Columns, func(c change.Column) bool { return c.Generated }) {
			names = append(names, table.TableName)
		}
	}
	if names != nil && s.info.MariaDB && s.info.Version >= 110000 {
		s.Warn("generated columns", "this MariaDB version may omit generated columns from the updates and deletes of "+
			ListTables(names)+", so messages would lack them and an avro sink would stop", "add them to source.exclude_columns")
	}
}

// checkLoggedDatabases takes binlog_do_db and binlog_ignore_db, as comma-separated lists.
func (s *server) checkLoggedDatabases(only, ignored string) {
	if only == "" && ignored == "" {
		return
	}
	var unlogged []change.TableName
	for _, table := range s.Captured {
		has := func(list string) bool { return slices.Contains(strings.Split(list, ","), table.Database) }
		if only != "" && !has(only) || only == "" && has(ignored) {
			unlogged = append(unlogged, table.TableName)
		}
	}
	fix := s.restartWith("remove binlog_do_db and binlog_ignore_db")
	if unlogged != nil {
		s.Fail("binlog filters", "binlog_do_db or binlog_ignore_db excludes from the binlog all changes to "+
			ListTables(unlogged), fix)
		return
	}
	s.Warn("binlog filters", "with binlog_do_db or binlog_ignore_db, the binlog can lack DDL that a session runs from "+
		"another database", fix)
}

// ListTables formats the first few names for a message.
func ListTables(names []change.TableName) string {
	const most = 8
	var texts []string
	for _, name := range names[:min(len(names), most)] {
		texts = append(texts, name.String())
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(texts, ", "), len(names)-most)
	}
	return strings.Join(texts, ", ")
}
