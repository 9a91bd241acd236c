package faults_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func (r *rig) sourceAt(addr string) { r.Source["url"] = "mysql://root@" + addr }

func TestHalfOpenConnection(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r, proxy := newRig(t, server).toFile(), harness.StartProxy(t, server.Addr)
		r.sourceAt(proxy.Addr)
		r.Source["heartbeat"] = "200ms"
		process := r.run()
		r.await(process, r.mark())
		proxy.HalfOpen()
		r.await(process, r.mark())
		mentions(t, process.Log(), "the source is unavailable", "timeout")
		r.audit()
	})
}

func TestConnectionCutInsideATransaction(t *testing.T) {
	// The first row of a statement comes right after its table map.
	t.Parallel()
	for name, note := range map[string]string{"after a table map": noteOf("accounts", 0), "among its rows": noteOf("orders", 1100)} {
		t.Run(name, func(t *testing.T) {
			eachShared(t, func(t *testing.T, server *harness.MySQL) {
				r, source := newRig(t, server).toFile(), linkToMySQL(t, server.Addr)
				note := strings.Replace(note, "note", r.database, 1) // other tests' rows pass this link too
				r.sourceAt(source.addr)
				r.withSmallBatches()
				process := r.run()
				r.await(process, r.mark())
				source.cutAt(note)
				r.sql.Exec(strings.ReplaceAll(largeTransaction(), "'note", "'"+r.database))
				source.awaitCut(process)
				process.AwaitLog(t, "the source is unavailable")
				source.mend()
				r.await(process, r.mark())
				r.audit()
			})
		})
	}
}

// About 30 MB is more than the buffer and the sockets can hold together.
func TestBackPressureKeepsTheConnection(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t, "--net-write-timeout=1").MySQL)
		r.sql.Exec("SET net_write_timeout = 600; CREATE DATABASE other; CREATE TABLE other.ballast (b MEDIUMBLOB)")
		kafka := r.toKafkaByLink()
		r.withoutFallback()
		r.withSmallBatches()
		process := r.run()
		r.await(process, r.mark())

		kafka.cut()
		r.sql.Exec(largeTransaction())
		for range 30 {
			r.sql.Exec("INSERT INTO other.ballast VALUES (REPEAT('x', 1000000))")
		}
		failures := strings.Count(process.Log(), "send failed")
		whileRunning(t, process, "more than the server's timeout to pass", func() bool {
			return strings.Count(process.Log(), "send failed") >= failures+3
		})
		kafka.mend()
		r.await(process, r.mark())
		if strings.Contains(process.Log(), "the source is unavailable") {
			t.Errorf("the server dropped the connection:\n%s", process.Log())
		}
		r.audit()
	})
}

func TestSourceKilledAndRestarted(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		server := f.start(t)
		r := newRig(t, server.MySQL).toFile()
		process := r.run()
		load := r.startLoad(1)
		r.await(process, r.mark())
		r.killDumpThreads()
		r.await(process, r.mark())

		server.Kill()
		load.abandon()
		server.Restart(t)
		r.use(server.MySQL)
		r.await(process, r.mark())
		r.audit()
	})
}

func (r *rig) killDumpThreads() {
	r.t.Helper()
	for _, row := range r.sql.Rows("SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'") {
		_ = r.sql.Try("KILL " + row[0].String) // It may have ended by itself.
	}
}

func TestDuplicateServerID(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		id := 1<<20 + rand.IntN(1<<20)
		first, second := newRig(t, server).toFile(), newRig(t, server).toFile()
		first.Source["server_id"], second.Source["server_id"] = id, id
		evicted := first.run()
		first.await(evicted, first.mark())
		process := second.run()
		second.await(process, second.mark())
		fails(t, evicted, fmt.Sprint("same server id, ", id), "source.server_id")
	})
}

func TestUpgradeFrom80To84(t *testing.T) {
	slow(t, "it needs MySQL 8.0")
	old := flavour{harness.MySQL80, true}.start(t)
	upgraded := mysql84.startReplica(t, old)
	r := newRig(t, old.MySQL).toFile()
	r.CatchUp()
	r.mark()
	r.CatchUp()
	r.failOver(old, upgraded)
	r.sourceAt(upgraded.Addr)
	r.mark()
	r.finish()
}
