package faults_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestPurgedBinlog(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL).toFile()
		r.CatchUp()
		lost := r.mark()
		r.purgeTo(r.rotate())
		kept := r.mark()
		r.refuses("has purged binlog", "millrace position set")
		r.delivers(kept, 0)

		mentions(t, r.command("position", "set", "earliest", "--yes"), "SKIPS")
		r.finish(lost)
	})
}

func TestPurgedBinlogIsMadeUpForByASnapshot(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyPrivate.start(t).MySQL).toKafka(harness.SharedKafka(t)).toFile()
	r.CatchUp()
	r.sql.Exec(inserts("orders", 0, 100) + "; " + inserts("accounts", 0, 100))
	r.purgeTo(r.rotate())
	r.refuses("millrace position set snapshot")
	r.command("position", "set", "snapshot", "--yes")
	r.CatchUp()
	for sink, messages := range r.delivered() {
		for i := range messages {
			messages[i].Op = "c" // the snapshot is the first message for these rows
		}
		if err := audit(messages, r.selected()); err != nil {
			t.Errorf("%s: %v", sink, err)
		}
	}
}

func TestPurgedBinlogIsReadFromABackup(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		server := f.start(t)
		r := newRig(t, server.MySQL).toKafka(harness.SharedKafka(t))
		r.mark()
		r.Source["start"] = "earliest"
		r.CatchUp()
		r.sql.Exec("UPDATE accounts SET version = 1")
		r.fromFiles(server.DataDir)
		r.purgeTo(r.rotate())
		r.sql.Exec("UPDATE accounts SET version = 2")
		r.CatchUp()
		r.sourceAt(server.Addr)
		r.finish()
	})
}

func TestBinlogReset(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL).toKafka(harness.SharedKafka(t)).toFile()
		r.CatchUp()
		r.mark()
		r.CatchUp()
		r.nextSecond()
		r.sql.Exec(dialect(f.version, "RESET BINARY LOGS AND GTIDS"))
		r.refuses("does not match the checkpoint")

		// Now the checkpoint's file, offset and GTIDs all exist again.
		for id := range 20 {
			r.sql.Exec(inserts("orders", id, id+1))
		}
		r.refuses("the binlog was reset")

		r.command("position", "set", "earliest", "--yes")
		r.mark()
		r.finish()
	})
}

func TestFileNumberPassesAMillion(t *testing.T) {
	each(t, []flavour{noGTIDs, mariaDB}, func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL).toFile()
		r.sql.Exec(dialect(f.version, "RESET BINARY LOGS AND GTIDS TO 999999"))
		r.CatchUp()
		r.mark()
		r.rotate()
		r.mark()
		r.sql.Exec("ALTER TABLE accounts MODIFY version INT NOT NULL FIRST")
		r.CatchUp()
		if file := r.checkpoint().Position.File; file != "binlog.1000000" {
			t.Errorf("the checkpoint is in %s", file)
		}
		r.sql.Exec("UPDATE accounts SET version = version + 1")
		r.finish()
	})
}

func TestCheckpointMovesWhileCapturedTablesAreIdle(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL).toKafka(harness.SharedKafka(t))
		process := r.run()
		r.sql.Exec("CREATE DATABASE other; CREATE TABLE other.t (id INT); INSERT INTO other.t VALUES (1)")
		file := r.rotate()
		whileRunning(t, process, "the checkpoint to reach "+file, func() bool { return r.checkpoint().Position.File == file })
		process.Kill()
		r.purgeTo(file)
		r.mark()
		r.finish()
	})
}

func TestTableIDsChangeOwners(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		server := f.start(t)
		r := newRig(t, server.MySQL).toFile()
		r.CatchUp()
		// A server assigns a table id each time it opens a table, and starts counting again after a restart.
		var ids [][]string
		for _, table := range tables {
			server.Kill()
			server.Restart(t)
			r.use(server.MySQL)
			for id := range 30 {
				r.sql.Exec("FLUSH LOCAL TABLES " + table + "; " + inserts(table, id, id+1))
			}
			file, _ := r.sql.BinlogEnd()
			events := fmt.Sprint(r.sql.Rows("SHOW BINLOG EVENTS IN ?", file))
			ids = append(ids, regexp.MustCompile(`table_id: \d+`).FindAllString(events, -1))
		}
		if !slices.ContainsFunc(ids[0], func(id string) bool { return slices.Contains(ids[1], id) }) {
			t.Fatalf("the tables got %q, so this tests nothing", ids)
		}
		r.finish()
	})
}

func TestGTIDsAreTurnedOnAndOff(t *testing.T) {
	t.Parallel()
	server := noGTIDs.start(t, "--enforce-gtid-consistency=ON").MySQL
	r := newRig(t, server).toFile()
	behind, restarted := r.again(t), r.again(t)
	behind.CatchUp()
	restarted.CatchUp()
	process := r.run()
	for _, mode := range []string{"OFF_PERMISSIVE", "ON_PERMISSIVE", "ON", "ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF", "OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"} {
		r.sql.Exec("SET GLOBAL gtid_mode = " + mode)
		r.await(process, r.mark())
		restarted.CatchUp()
	}
	r.audit()
	restarted.audit()

	// The server does not send a replica any transaction that its current gtid_mode forbids.
	behind.refuses("anonymous transaction")
	r.sql.Exec("SET GLOBAL gtid_mode = ON_PERMISSIVE")
	behind.finish()
}

func TestMariaDBDomainsAndNumbersOutOfOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, mariaDB.start(t).MySQL).toKafka(harness.SharedKafka(t)).toFile()
	r.CatchUp()
	for _, session := range []string{"gtid_domain_id = 7", "gtid_seq_no = 100", "gtid_seq_no = 50", "server_id = 9", "gtid_domain_id = 0"} {
		r.sql.Exec("SET " + session)
		r.mark()
		r.CatchUp()
		r.purgeTo(r.rotate())
		r.mark()
		r.CatchUp()
	}
	r.audit()
}

func TestFileOver4GiB(t *testing.T) {
	slow(t, "it writes 9 GiB for each server")
	for _, f := range []flavour{noGTIDs, mysql84, mariaDB} {
		t.Run(f.String(), func(t *testing.T) {
			r, kafka := newSplittingRig(t, f.start(t).MySQL)
			r.sql.Exec("CREATE DATABASE other; CREATE TABLE other.ballast (b LONGBLOB, n INT)")
			r.sql.Exec("INSERT INTO other.ballast VALUES (REPEAT('x', 8 << 20), 0)")
			r.CatchUp()

			// Only a single transaction can carry a file that far. Each update logs 16 MiB.
			r.sql.Exec("BEGIN; " + inserts("accounts", 0, 1000))
			for range 260 {
				r.sql.Exec("UPDATE other.ballast SET n = n + 1")
			}
			r.sql.Exec(inserts("orders", 0, 1000) + "; COMMIT")
			r.killAt(kafka, noteOf("orders", 500))
			r.CatchUp()

			r.mark()
			r.finish()
		})
	}
}
