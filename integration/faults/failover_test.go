package faults_test

import (
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// sourcesAt lets the stream fail over between servers.
func (r *rig) sourcesAt(servers ...*harness.PrivateMySQL) {
	var urls []string
	for _, server := range servers {
		urls = append(urls, server.URL())
	}
	delete(r.Source, "url")
	r.Source["urls"] = urls
}

// failOver kills a primary once its replica has everything, and promotes the replica.
func (r *rig) failOver(primary, replica *harness.PrivateMySQL) {
	r.t.Helper()
	replica.AwaitReplication(r.t, primary)
	primary.Kill()
	replica.Promote(r.t)
	r.use(replica.MySQL)
}

// startPair starts a primary and a replica whose files, offsets and events differ from the primary's.
func (f flavour) startPair(t *testing.T) (primary, replica *harness.PrivateMySQL) {
	t.Helper()
	primary = f.start(t)
	primary.Connect(t, "").Exec("FLUSH BINARY LOGS; FLUSH BINARY LOGS")
	return primary, f.startReplica(t, primary, "--binlog-row-event-max-size=1024")
}

func TestFailoverUnderLoadWithAPreparedXA(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		primary, replica := f.startPair(t)
		r := newRig(t, primary.MySQL).toKafka(harness.SharedKafka(t)).toFile()
		r.sourcesAt(primary, replica)
		process := r.run()
		xid, load := r.prepareXA(inserts("orders", 0, 10)), r.startLoad(1)
		r.await(process, r.mark())
		load.stop()
		r.sql.Exec("ALTER TABLE accounts MODIFY note MEDIUMTEXT NOT NULL AFTER id; ALTER TABLE accounts MODIFY note MEDIUMTEXT NOT NULL AFTER version")

		r.failOver(primary, replica)
		load = r.startLoad(2)
		r.await(process, r.mark())
		process.Kill()
		r.sql.Exec("XA COMMIT " + xid)
		load.stop()
		r.finish()
	})
}

// On the new server the stream reads again from the XA transaction on, and here
// it is interrupted among the transactions that it has already delivered.
func TestFailoverInterruptedWhileRereading(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		primary, replica := f.startPair(t)
		r := newRig(t, primary.MySQL).toFile()
		r.CatchUp()
		xid := r.prepareXA(inserts("orders", 0, 10))
		r.mark()
		note := r.mark()
		r.mark()
		r.CatchUp()
		r.failOver(primary, replica)

		source := linkToMySQL(t, replica.Addr)
		r.sourceAt(source.addr)
		source.cutAt(note)
		process := r.Start()
		source.awaitCut(process)
		process.AwaitLog(t, "the source is unavailable")
		source.mend()
		r.sql.Exec("XA COMMIT " + xid)
		r.await(process, r.mark())
		r.audit()
	})
}

func TestFailoverInsideALargeTransaction(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		primary, replica := f.startPair(t)
		r, kafka := newSplittingRig(t, primary.MySQL)
		r.sourcesAt(primary, replica)
		r.toFile().CatchUp()
		r.sql.Exec(largeTransaction())
		r.killAt(kafka, noteOf("orders", 600))
		r.failOver(primary, replica)
		r.mark()
		r.killAt(kafka, noteOf("accounts", 1300))
		r.finish()
	})
}

func TestReplicaThatLacksDeliveredChangesIsRefused(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		primary, replica := f.startPair(t)
		whole := newRig(t, primary.MySQL).toFile()
		part, kafka := newSplittingRig(t, primary.MySQL)
		whole.CatchUp()
		part.CatchUp()
		replica.AwaitReplication(t, primary)
		replica.Promote(t)

		part.sql.Exec(largeTransaction())
		part.killAt(kafka, noteOf("orders", 600))
		whole.mark()
		whole.CatchUp()
		primary.Kill()

		// MariaDB's sequence numbers continue from the replica's position, and so overtake the stream's.
		for _, writes := range []int{0, 5} {
			for _, r := range []*rig{whole, part} {
				r.use(replica.MySQL)
				r.sourceAt(replica.Addr)
				for range writes {
					r.mark()
				}
				r.refuses("does not match the checkpoint")
			}
		}
	})
}

func TestReplicaThatIsBehindIsAwaited(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		primary, replica := f.startPair(t)
		r := newRig(t, primary.MySQL).toFile()
		proxy := harness.StartProxy(t, primary.Addr)
		delete(r.Source, "url")
		r.Source["urls"] = []string{"mysql://root@" + proxy.Addr, replica.URL()}
		process := r.run()
		control := replica.Connect(t, "")
		control.Exec(dialect(f.version, "STOP REPLICA SQL_THREAD"))
		r.await(process, r.mark())

		proxy.Refuse(true)
		proxy.Cut()
		process.AwaitLog(t, "does not match the checkpoint")
		control.Exec(dialect(f.version, "START REPLICA SQL_THREAD"))
		r.await(process, r.mark())
		r.audit()
	})
}

func TestReplicaThatRefusesDoesNotEndAWaitForThePrimary(t *testing.T) {
	t.Parallel()
	server := anyShared(t)
	r, proxy := newRig(t, server).toFile(), harness.StartProxy(t, server.Addr)
	delete(r.Source, "url")
	r.Source["urls"] = []string{"mysql://root@" + proxy.Addr, "mysql://nobody@" + server.Addr}
	process := r.run()
	r.await(process, r.mark())
	proxy.Refuse(true)
	proxy.Cut()
	process.AwaitLog(t, "connect as nobody")
	proxy.Refuse(false)
	r.await(process, r.mark())
	r.audit()
}

func TestPositionOfAnotherServerIsRefused(t *testing.T) {
	t.Parallel()
	primary, replica := noGTIDs.startPair(t)
	r := newRig(t, primary.MySQL).toFile()
	r.CatchUp()
	r.mark()
	r.CatchUp()
	r.failOver(primary, replica)
	same := r.binlogEnd()
	r.mark()
	r.sourceAt(replica.Addr)
	r.refuses("without GTIDs a position does not carry over", "millrace position set FILE:POS")

	mentions(t, r.command("position", "set", same, "--yes"), "another server")
	r.finish()
}
