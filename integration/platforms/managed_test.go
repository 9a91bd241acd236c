package platforms_test

import (
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks"
)

func TestRetentionOfManagedServers(t *testing.T) {
	t.Parallel()
	server := harness.StartMySQL(t, harness.MariaDB, harness.MySQLOptions{Flags: []string{"--binlog-expire-logs-seconds=0"}}).MySQL
	azure := harness.NewStream(t, withVariable(t, server, "aad_auth_only", "local_infile"))
	mentions(t, findings(t, harness.NewStream(t, server), sinks.LevelPassed, "retention"), "until someone purges it")
	mentions(t, findings(t, harness.NewStream(t, asAliyun(t, server)), sinks.LevelWarning, "retention"), "3 hours", "console")
	mentions(t, findings(t, azure, sinks.LevelError, "retention"), "as soon as it can", "binlog_expire_logs_seconds to 604800 in the server parameters")
	server.Connect(t, "").Exec("SET GLOBAL binlog_expire_logs_seconds = 604800")
	mentions(t, findings(t, azure, sinks.LevelPassed, "retention"), "7 days")
}

// The hidden column is added without being logged, so that only the rows have it.
func TestAliyunRowID(t *testing.T) {
	t.Parallel()
	const addRowID = "SET sql_log_bin = 0; ALTER TABLE t ADD `__#alibaba_rds_row_id#__` BIGINT NOT NULL AUTO_INCREMENT INVISIBLE UNIQUE; SET sql_log_bin = 1;"
	server := harness.StartMySQL(t, harness.MariaDB, harness.MySQLOptions{}).MySQL
	for _, c := range []struct {
		name, columns, metadata string
		through                 *harness.MySQL
		streams                 bool
	}{
		{"on Aliyun", "a INT, b INT", "NO_LOG", asAliyun(t, server), true},
		{"named by row metadata", "a INT, b INT", "FULL", server, true},
		{"on another server", "a INT, b INT", "NO_LOG", server, false},
		{"in a table with a primary key", "a INT PRIMARY KEY, b INT", "NO_LOG", asAliyun(t, server), false},
	} {
		t.Run(c.name, func(t *testing.T) {
			database := server.NewDatabase(t)
			db, s := server.Connect(t, database), harness.NewStream(t, c.through, database+".*")
			s.ToFile()
			db.Exec("SET GLOBAL binlog_row_metadata = " + c.metadata + "; CREATE TABLE t (" + c.columns + ")")
			s.CatchUp()
			db.Exec(addRowID + "INSERT INTO t VALUES (1, 2); UPDATE t SET b = 3; ALTER TABLE t ADD c INT AFTER b; DELETE FROM t")
			if !c.streams {
				mentions(t, stops(t, s), "the binlog has 3 columns, but the definition has 2")
				return
			}
			s.CatchUp()
			expectDumped(t, s, `c null {"a":1,"b":2}`, `u {"a":1,"b":2} {"a":1,"b":3}`, `d {"a":1,"b":3,"c":null} null`)
		})
	}
}
