package faults_test

import (
	"path/filepath"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// The cases take turns on one server. Each leaves its settings as they were.
func TestAdviceOnOneServer(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		// A change that cannot be rolled back and does not fit this cache is an incident.
		server := f.start(t, "--binlog-stmt-cache-size=4096", "--max-binlog-stmt-cache-size=4096")
		for name, follow := range map[string]func(*rig, *harness.PrivateMySQL){
			"the binlog is purged":          copyAfterAPurge,
			"the binlog is reset":           copyAfterAReset,
			"the binlog was off":            repairAfterLoggingWasOff,
			"an event is torn":              copyAfterATornEvent,
			"an incident":                   repairAfterAnIncident,
			"binlog_format is not ROW":      returnToRowFormat,
			"a grant is missing":            grantWhatIsNamed,
			"an XA from before the start":   repairAfterAnUnseenXA,
			"a start from before some DDL":  copyInsteadOfGuessing,
			"two readers share a server id": drawAnotherServerID,
		} {
			t.Run(name, func(t *testing.T) { follow(filled(t, server.MySQL), server) })
		}
	})
}

func copyAfterAPurge(r *rig, _ *harness.PrivateMySQL) {
	r.sql.Exec(changeSome)
	r.purgeTo(r.rotate())
	r.refuses("has purged binlog", "position set snapshot", "verify --repair")
	r.copyAndRepair()
}

func copyAfterAReset(r *rig, _ *harness.PrivateMySQL) {
	r.sql.Exec(changeSome)
	r.nextSecond()
	r.sql.Exec(dialect(r.server.Version, "RESET BINARY LOGS AND GTIDS"))
	r.refuses("does not match the checkpoint", "position set snapshot", "verify --repair")
	r.copyAndRepair()
}

func (r *rig) copyAndRepair() {
	r.t.Helper()
	r.command("position", "set", "snapshot", "--yes")
	r.mark()
	r.repair()
	r.auditRepaired()
}

func repairAfterLoggingWasOff(r *rig, server *harness.PrivateMySQL) {
	server.Restart(r.t, "--skip-log-bin", "--log-slave-updates=OFF")
	r.use(server.MySQL)
	r.sql.Exec(changeSome)
	r.refuses("log_bin is OFF", "verify --repair")
	server.Restart(r.t)
	r.use(server.MySQL)
	r.repair()
	r.auditRepaired()
}

// deleteUnloggably makes a non-transactional deletion of rows that are too large for the server's
// binlog cache.
func (r *rig) deleteUnloggably(rows int) {
	r.t.Helper()
	r.sql.Exec("UPDATE orders SET version = 1, note = REPEAT('x', 20000) WHERE id < ?", rows)
	r.sql.Exec("ALTER TABLE orders ENGINE = MyISAM")
	if r.sql.Try("DELETE FROM orders WHERE id < ?", rows) == nil {
		r.t.Fatal("the server logged the change")
	}
	r.mark()
}

// When the cache fills in the middle of a statement, the server logs the part that fits.
func copyAfterATornEvent(r *rig, _ *harness.PrivateMySQL) {
	r.deleteUnloggably(3)
	r.refuses("the server cannot read its binlog")
	r.rotate()
	r.copyAndRepair()
}

func repairAfterAnIncident(r *rig, _ *harness.PrivateMySQL) {
	r.deleteUnloggably(1)
	r.refuses("logged an incident", "position set next", "millrace snapshot", "verify --repair")
	r.command("position", "set", "next", "--yes")
	r.command("snapshot", r.database+".orders")
	r.repair()
	r.auditRepaired()
}

func returnToRowFormat(r *rig, _ *harness.PrivateMySQL) {
	r.sql.Exec("SET GLOBAL binlog_format = STATEMENT")
	r.server.Connect(r.t, r.database).Exec("BEGIN; " + changeSome + "; COMMIT")
	r.mark()
	r.sql.Exec(r.advised(`run (SET GLOBAL binlog_format = 'ROW')`))
	r.refuses("logged as a statement", "position set next", "verify --repair")
	r.command("position", "set", "next", "--yes")
	r.repair()
	r.auditRepaired()
}

func grantWhatIsNamed(r *rig, _ *harness.PrivateMySQL) {
	for _, privilege := range []string{"REPLICATION SLAVE", "REPLICATION CLIENT"} {
		user := harness.Name("cdc")
		r.sql.Exec("CREATE USER " + user + "; GRANT SELECT, " + privilege + " ON *.* TO " + user + "; " + updateSome)
		r.Source["url"] = "mysql://" + user + "@" + r.server.Addr
		r.sql.Exec(r.advised(`the user needs (GRANT .* ON \*\.\*)`) + " TO " + user)
		r.finish()
	}
}

func repairAfterAnUnseenXA(earlier *rig, _ *harness.PrivateMySQL) {
	xid, r := earlier.prepareXA(deleteSome+"; "+insertSome), earlier.again(earlier.t).toKafka(earlier.kafka)
	r.Source["start"] = "snapshot"
	if r.server.Version != harness.MariaDB && r.sql.Value("SELECT @@gtid_mode") == "OFF" {
		r.Source["start"] = "latest" // A snapshot would wait for the outcome here.
	}
	r.CatchUp()
	r.sql.Exec("XA COMMIT " + xid)
	process := r.Start()
	process.AwaitLog(r.t, "prepared before the stream's start")
	stops(r.t, process)
	r.repair()
	r.auditRepaired()
}

// The refused start has left a checkpoint, so another source.start would change nothing.
func copyInsteadOfGuessing(earlier *rig, _ *harness.PrivateMySQL) {
	r := earlier.again(earlier.t)
	r.Source["start"] = r.binlogEnd()
	r.sql.Exec(changeSome + "; ALTER TABLE orders MODIFY version INT NOT NULL FIRST")
	r.refuses("DDL has changed it since", "position set snapshot")
	r.command("position", "set", "snapshot", "--yes")
	r.CatchUp()
	r.auditRepaired()
}

func drawAnotherServerID(r *rig, _ *harness.PrivateMySQL) {
	other := r.again(r.t)
	r.Source["server_id"], other.Source["server_id"] = 7, 7
	evicted := r.run()
	r.await(evicted, r.mark())
	other.run()
	r.sql.Exec(changeSome)
	fails(r.t, evicted, "same server id, 7", "source.server_id")
	delete(r.Source, "server_id")
	r.mark()
	r.finish()
}

// Each case leaves the replica caught up with its primary, until the last promotes it.
func TestAdviceWithAReplica(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		primary, replica := f.startPair(t)
		control := replica.Connect(t, "")
		detour := func(r *rig) {
			r.t.Helper()
			replica.AwaitReplication(r.t, primary)
			r.sourceAt(replica.Addr)
			r.CatchUp()
			r.sourceAt(primary.Addr)
			r.mark()
			r.finish()
		}
		t.Run("it has what was purged", func(t *testing.T) {
			r := filled(t, primary.MySQL)
			r.sql.Exec(changeSome)
			file := r.rotate()
			replica.AwaitReplication(t, primary)
			r.purgeTo(file)
			r.refuses("has purged binlog", "a replica")
			detour(r)
		})
		t.Run("it has what is damaged", func(t *testing.T) {
			r := filled(t, primary.MySQL)
			r.sql.Exec(changeSome)
			note := "note-of-" + r.database
			r.sql.Exec("INSERT INTO accounts VALUES (1, 0, CONCAT('note-of-', ?))", r.database) // only the row has the note
			file, _ := r.sql.BinlogEnd()
			r.rotate()
			replica.AwaitReplication(t, primary)
			edit(t, filepath.Join(primary.DataDir, file), rot(note))
			r.refuses("damaged event", "a replica")
			detour(r)
		})
		t.Run("it is still applying its relay log", func(t *testing.T) {
			r := filled(t, primary.MySQL)
			control.Exec(dialect(f.version, "STOP REPLICA SQL_THREAD"))
			r.sql.Exec(changeSome)
			r.CatchUp()
			r.mark()
			r.sourceAt(replica.Addr)
			r.refuses("does not match the checkpoint")
			control.Exec(dialect(f.version, "START REPLICA SQL_THREAD"))
			detour(r)
		})
		t.Run("it was promoted without all that was delivered", func(t *testing.T) {
			r := filled(t, primary.MySQL)
			replica.AwaitReplication(t, primary)
			replica.Promote(t)
			r.sql.Exec(changeSome)
			r.CatchUp()
			r.use(replica.MySQL)
			r.sourceAt(replica.Addr)
			r.refuses("does not match the checkpoint", "position set snapshot", "verify --repair")
			r.copyAndRepair()
		})
	})
}

func TestAdviceForAPlannedSwitchWithoutGTIDs(t *testing.T) {
	t.Parallel()
	primary, replica := noGTIDs.startPair(t)
	r := filled(t, primary.MySQL)
	r.sql.Exec(changeSome)

	// A replica that was still applying would log again what the stream has delivered.
	replica.AwaitReplication(t, primary)
	r.CatchUp()
	r.sourceAt(replica.Addr)
	r.command("position", "set", "latest", "--yes")
	replica.Promote(t)
	r.use(replica.MySQL)
	r.sql.Exec(updateSome)
	r.finish()
}

// TestGTIDsAreTurnedOnAndOff has the other direction.
func TestAdviceWhenGTIDsWereTurnedOff(t *testing.T) {
	t.Parallel()
	r := filled(t, mysql84.start(t).MySQL)
	setModes := func(modes ...string) {
		for _, mode := range modes {
			r.sql.Exec("SET GLOBAL gtid_mode = " + mode)
			r.mark()
		}
	}
	setModes("ON", "ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF")
	r.refuses("gtid_mode has changed", "OFF_PERMISSIVE")
	setModes("OFF_PERMISSIVE")
	r.CatchUp()
	setModes("OFF")
	r.finish()
}
