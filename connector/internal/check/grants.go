package check

import (
	"context"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
)

// Account formats an account name for SQL.
func Account(user, host string) string { return mysqlconn.Quote(user) + "@" + mysqlconn.Quote(host) }

// Grants returns the statements that let an account stream and snapshot the tables that match patterns.
func Grants(account string, patterns []string, lockKeyless bool) []string {
	grants := []string{grant("REPLICATION SLAVE, REPLICATION CLIENT", "*.*", account)}
	for _, database := range databases(patterns) {
		grants = append(grants, grantOn(database, "SELECT", account))
		if lockKeyless {
			grants = append(grants, grantOn(database, "LOCK TABLES", account))
		}
	}
	return grants
}

// ReplicaGrants is Grants for the account of snapshot.url. The versioned SQL comment adds SLAVE
// MONITOR only on the MariaDB versions that have and need it.
func ReplicaGrants(account string, patterns []string) []string {
	grants := []string{grant("REPLICATION CLIENT /*M!100509 , SLAVE MONITOR */", "*.*", account)}
	for _, database := range databases(patterns) {
		grants = append(grants, grantOn(database, "SELECT", account))
	}
	return grants
}

// anyDatabase stands for all databases.
const anyDatabase = ""

// databases lists the databases that patterns cover. The stream needs whole databases, because a
// table that is renamed into the captured set must be known by its old name.
func databases(patterns []string) (names []string) {
	for _, pattern := range patterns {
		name, _, _ := strings.Cut(strings.TrimSpace(pattern), ".")
		if strings.ContainsAny(name, "*/") {
			return []string{anyDatabase}
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if names == nil {
		return []string{anyDatabase}
	}
	return names
}

func grantOn(database, privilege, account string) string {
	if database == anyDatabase {
		return grant(privilege, "*.*", account)
	}
	return grant(privilege, mysqlconn.Quote(database)+".*", account)
}

func grant(privileges, object, account string) string {
	return "GRANT " + privileges + " ON " + object + " TO " + account + ";"
}

func denied(err error) bool {
	return mysqlconn.HasCode(err, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_DBACCESS_DENIED_ERROR,
		mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR)
}

// checkBinlogAccess tries the operations that the stream uses. Parsing SHOW GRANTS instead would
// mean interpreting roles, wildcards and each server's privilege names.
func (s *server) checkBinlogAccess(ctx context.Context) error {
	status := "SHOW MASTER STATUS"
	if !s.info.MariaDB && s.info.Version >= 80200 {
		status = "SHOW BINARY LOG STATUS"
	}
	rows, err := s.conn.Query(status)
	switch {
	case denied(err):
		s.Fail("grants", "the user may not read the current binlog position", grant("REPLICATION CLIENT", "*.*", s.account))
	case err != nil:
		return err
	case len(rows) > 0 && len(rows[0]) >= 4:
		s.checkLoggedDatabases(rows[0][2], rows[0][3])
	}
	switch err := source.CheckDump(ctx, s.Dialer); {
	case denied(err):
		s.Fail("grants", "the user may not read the binlog", grant("REPLICATION SLAVE", "*.*", s.account))
	case mysqlconn.IsLost(err):
		return err
	}
	s.Pass("grants", "the user may read the binlog and the captured tables")
	return nil
}
