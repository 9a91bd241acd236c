package faults_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// tearLastTransaction cuts the commit off the binlog's last transaction, as a crash would.
func (r *rig) tearLastTransaction(dataDir string) {
	r.t.Helper()
	file, _ := r.sql.BinlogEnd()
	var commit string
	for _, event := range r.sql.Rows("SHOW BINLOG EVENTS IN ?", file) {
		if event[2].String == "Xid" || event[5].String == "COMMIT" {
			commit = event[1].String
		}
	}
	size, err := strconv.ParseInt(commit, 10, 64)
	must(r.t, err)
	r.rotate()
	must(r.t, os.Truncate(filepath.Join(dataDir, file), size))
}

func TestDDLOfATornTransactionIsUndone(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		if f.version == harness.MySQL57 {
			t.Skip("5.7 refuses CREATE TABLE ... SELECT with GTIDs")
		}
		server := f.start(t)
		r := newRig(t, server.MySQL).toFile()
		r.sql.Exec("DROP TABLE orders")
		r.CatchUp()
		r.sql.Exec("CREATE TABLE orders (a INT PRIMARY KEY, b INT NOT NULL, c MEDIUMTEXT NOT NULL) SELECT 1 a, 2 b, '' c")
		r.tearLastTransaction(server.DataDir)
		r.sql.Exec("SET sql_log_bin = 0; DROP TABLE orders; SET sql_log_bin = 1") // the recovery's rollback

		// The types are the same, so only the names can tell which definition is used.
		r.sql.Exec("CREATE TABLE IF NOT EXISTS orders " + columns + "; " + inserts("orders", 5, 6))
		r.CatchUp()
		if dumped := r.cat(r.DumpDir); strings.Contains(dumped, `"a":`) || !strings.Contains(dumped, `"id":5`) {
			t.Fatalf("the torn definition is in use:\n%s", dumped)
		}
		r.sql.Exec("UPDATE orders SET version = 1")
		r.finish()
	})
}

func TestConnectionCutAfterTheDDLOfATransaction(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r, source := newRig(t, server).toFile(), linkToMySQL(t, server.Addr)
		r.sourceAt(source.addr)
		r.sql.Exec("DROP TABLE orders")
		process := r.run()
		r.await(process, r.mark())
		source.cutAt("cut-" + r.database)
		r.sql.Exec("CREATE TABLE orders " + columns + " SELECT 1 id, 0 version, CONCAT('cut-', '" + r.database + "') note")
		source.awaitCut(process)
		process.AwaitLog(t, "the source is unavailable")
		source.mend()
		r.await(process, r.mark())
		if created := strings.Count(r.cat(r.DumpDir), "CREATE TABLE"); created != 1 {
			t.Errorf("the statement came %d times", created)
		}
		r.audit()
	})
}
