package platforms_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestTheServersTimeLimitEndsNoQuery(t *testing.T) {
	t.Parallel()
	harness.EachPrivateMySQL(t, func(t *testing.T, server *harness.MySQL) {
		s, db := oneRow(t, server, server), server.Connect(t, server.NewDatabase(t))
		for i := range 100 { // so that the catalogue takes over a millisecond to read
			db.Exec(fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY) ENGINE = MyISAM", i))
		}
		if server.Version == harness.MariaDB {
			db.Exec("SET GLOBAL max_statement_time = 0.001")
		} else {
			db.Exec("SET GLOBAL max_execution_time = 1")
		}
		s.CatchUp()
		expectDumped(t, s, copiedRow)
	})
}

func TestConnectionsAreClosedInOrder(t *testing.T) {
	t.Parallel()
	server := harness.StartMySQL(t, harness.MariaDB, harness.MySQLOptions{})
	s, db := oneRow(t, server.MySQL, server.MySQL), server.Connect(t, "")
	s.Run("check")
	s.CatchUp()
	s.Run("status")
	process := s.Start()
	process.AwaitLog(t, "streaming")
	process.Stop()
	harness.Eventually(t, "the server to see the connections end", func() bool {
		return db.Value("SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'root' AND db IS NULL AND id <> CONNECTION_ID()") == "0"
	})
	// A server reads no command while it sends its binlog, so each of the two runs leaves one, as any replica does.
	if log := server.Log(); strings.Count(log, "Aborted connection") > 2 {
		t.Errorf("the server has logged:\n%s", log[strings.Index(log, "Aborted connection"):])
	}
}

func TestRelayLogsAreRefusedByName(t *testing.T) {
	t.Parallel()
	harness.EachPrivateMySQL(t, func(t *testing.T, server *harness.MySQL) {
		db, dir := server.Connect(t, ""), t.TempDir()
		if server.Version == harness.MariaDB || server.Version == harness.MySQL57 {
			db.Exec("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = 1")
		} else {
			db.Exec("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = 1")
		}
		log, err := os.ReadFile(filepath.Join(db.Value("SELECT @@datadir"), "relay.000001"))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, "relay.000001"), log, 0o600))
		s := harness.NewStream(t, server)
		s.Source["url"], s.Source["start"] = "file://"+dir, "earliest"
		mentions(t, stops(t, s), "relay.000001 is a relay log")
	})
}
