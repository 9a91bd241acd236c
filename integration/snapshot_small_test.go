package integration_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestSnapshotOfASmallTableTakesFewRoundTrips(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		const tables = 40
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		for i := range tables + 1 {
			sql.Exec(fmt.Sprintf("CREATE TABLE t%[1]d (n INT PRIMARY KEY, v INT); INSERT INTO t%[1]d SELECT n, 0 FROM numbers WHERE n < %d", i, i*20))
		}
		proxy := harness.StartProxy(t, server.Addr)
		stream := harness.NewStream(t, server, database+".t*")
		stream.Source["url"] = strings.Replace(server.URL(), server.Addr, proxy.Addr, 1)
		stream.ToFile()
		stream.CatchUp()
		requestsFor := func(pattern string) int {
			mustRun(t, stream, "snapshot", database+"."+pattern)
			before := proxy.Requests()
			stream.CatchUp()
			return proxy.Requests() - before
		}
		one, all := requestsFor("t0"), requestsFor("t*")
		// A count, the rows and the binlog's end; and the wait for commits to become visible, if
		// there have been any. The margin is for the monitor's queries.
		each := float64(all-one) / tables
		t.Logf("%.1f round trips for each table", each)
		if each > 4.9 {
			t.Error("want at most 4")
		}
		values := stream.Dumped()
		for i := range tables + 1 {
			equalsTable(t, sql, values, fmt.Sprint("t", i), 1)
		}
	})
}

// Each of these looks small by its count, or has no index named PRIMARY, and writes go on meanwhile.
func TestSnapshotOfSmallTablesThatAreUnusual(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		tables := map[string]string{
			"t_huge":    "n INT PRIMARY KEY, v INT, filler MEDIUMBLOB",
			"t_unique":  "n INT NOT NULL UNIQUE, v INT, filler INT",
			"t_covered": "n INT PRIMARY KEY, v INT, filler INT, KEY (v DESC, filler)",
		}
		for table, columns := range tables {
			sql.Exec(fmt.Sprintf("CREATE TABLE %[1]s (%s); INSERT INTO %[1]s SELECT n, 0, 0 FROM numbers WHERE n < 60", table, columns))
		}
		sql.Exec("UPDATE t_huge SET filler = REPEAT('x', 20000)")
		stream := copyingStream(t, server, database+".t_*")
		stop := keepWriting(t, server.Connect(t, database), func(dice *rand.Rand) string {
			return fmt.Sprintf("UPDATE t_%s SET v = v + 1 WHERE n = %d", []string{"huge", "unique", "covered"}[dice.IntN(3)], dice.IntN(60))
		})
		stream.CatchUp()
		stop()
		stream.CatchUp()
		for table := range tables {
			equalsTable(t, sql, stream.Dumped(), table, 1)
		}
	})
}
