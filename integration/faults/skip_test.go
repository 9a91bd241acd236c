package faults_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// withBadRows adds a table and a file sink named bad, whose format cannot encode
// the row that badInsert inserts.
func (r *rig) withBadRows() *rig {
	r.t.Helper()
	r.sql.Exec("CREATE TABLE wide (id INT PRIMARY KEY, n BIGINT UNSIGNED)")
	r.withRegistry("bad")
	return r
}

const badInsert = "INSERT INTO wide VALUES (1, 18446744073709551615)"

// commitBad commits a good row with a bad one. It returns the good row's note and
// the transaction's position.
func (r *rig) commitBad() (lost, at string) {
	r.t.Helper()
	lost, insert := r.nextMark()
	at = r.binlogEnd()
	r.sql.Exec("BEGIN; " + insert + "; " + badInsert + "; COMMIT")
	return lost, at
}

func (r *rig) skip(at string, flags ...string) (plan string) {
	r.t.Helper()
	plan = r.command(append([]string{"position", "set", "next", "--yes"}, flags...)...)
	mentions(r.t, plan, "SKIPS the transaction at "+at, "it is the transaction that stopped the stream")
	return plan
}

func TestRowsBeforeAStop(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL).toFile().toKafka(harness.SharedKafka(t)).withBadRows()
		r.withSmallBatches()
		r.sql.Exec("CREATE DATABASE other; CREATE TABLE other.t (id INT)")
		r.CatchUp()
		stopsAt := func(at, before, after string) {
			t.Helper()
			r.refuses("in the transaction at "+at, "sink bad", "position set next")
			if stands := r.checkpoint().Position; fmt.Sprintf("%s:%d", stands.File, stands.Offset) != at {
				t.Fatalf("the checkpoint is at %v, want %s", stands, at)
			}
			r.delivers(before, 1)
			r.delivers(after, 0)
		}
		forget := func() { r.sql.Exec("SET sql_log_bin = 0; DELETE FROM wide; SET sql_log_bin = 1") }

		// Behind DDL, a prepared XA transaction and an uncaptured one.
		before := r.mark()
		r.sql.Exec("ALTER TABLE orders MODIFY note MEDIUMTEXT NOT NULL FIRST")
		xid := r.prepareXA(inserts("orders", 0, 2))
		r.sql.Exec("INSERT INTO other.t VALUES (1)")
		lost, at := r.commitBad()
		r.sql.Exec("XA COMMIT " + xid)
		stopsAt(at, before, r.mark())
		mentions(t, r.skip(at), r.database+".accounts", r.database+".wide")
		r.finish(lost)

		// In an XA transaction, whose commit is what the error names.
		forget()
		lostInXA, insert := r.nextMark()
		xid = r.prepareXA(insert + "; " + badInsert)
		before, at = r.mark(), r.binlogEnd()
		r.sql.Exec("XA COMMIT " + xid)
		stopsAt(at, before, r.mark())
		mentions(t, r.skip(at), "XA transaction")
		r.finish(lost, lostInXA)

		// At the end of a transaction that is larger than a batch.
		forget()
		before, at = r.mark(), r.binlogEnd()
		r.sql.Exec("BEGIN; " + inserts("orders", 1000, 3000) + "; " + badInsert + "; COMMIT")
		stopsAt(at, before, r.mark())
		mentions(t, r.skip(at), "part of it is already delivered")
		givenUp := []string{lost, lostInXA}
		for id, sent := 1000, r.cat(r.DumpDir); id < 3000; id++ {
			if !strings.Contains(sent, noteOf("orders", id)) {
				givenUp = append(givenUp, noteOf("orders", id))
			}
		}
		r.finish(givenUp...)
	})
}

func TestRowsBeforeARowThatCannotBeDecoded(t *testing.T) {
	t.Parallel()
	for _, compression := range []string{"OFF", "ON"} {
		r := newRig(t, harness.SharedMySQL(t, harness.MySQL84)).toFile()
		r.sql.Exec("CREATE TABLE docs (id INT PRIMARY KEY, j JSON)")
		r.sql.Exec("INSERT INTO docs VALUES (1, JSON_OBJECT('a', 1, 'pad', REPEAT('x', 500)))")
		r.CatchUp()
		r.sql.Exec("SET binlog_transaction_compression = " + compression)
		before := r.mark()
		r.sql.Exec("SET binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON")
		r.sql.Exec("UPDATE docs SET j = JSON_SET(j, '$.a', 2); SET binlog_row_image = FULL")
		after := r.mark()
		r.refuses("in the transaction at", r.database+".docs")
		r.delivers(before, 1)
		r.delivers(after, 0)
		mentions(t, r.skip(""), r.database+".docs")
		r.finish()
	}
}

func TestNextMovesNoSinkPastAGoodTransaction(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r := newRig(t, server).toFile()
		link := r.toKafkaByLink()
		r.withBadRows().withoutFallback()
		process := r.run()
		r.await(process, r.mark())
		stops(t, process)
		before := r.mark()
		lost, _ := r.commitBad()
		r.mark()

		// Kafka fails, and the stream is killed short of the transaction that it has named.
		link.cutAt(before)
		process = r.Start()
		process.AwaitLog(t, "the stream cannot continue")
		process.Kill()
		link.mend()
		result := harness.Run(t, r.Dir, "position", "set", "next", "--yes", "-c", r.patientConfig())
		if result.Code != 1 {
			t.Fatalf("exit code %d:\n%s", result.Code, result.Stdout)
		}
		mentions(t, result.Stderr, "has not yet received", "run the stream until it stops again")
		r.refuses("sink bad")

		// One sink has skipped it already.
		r.skip("", "--sink", "kafka")
		mentions(t, r.skip(""), "stays: it is already past")
		mentions(t, r.command("position", "set", "next"), "WARNING", "may be a valid one")
		r.finish(lost)
	})
}

func TestRowsBeforeAStopWaitInTheFallback(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	link := r.toKafkaByLink()
	process := r.withBadRows().run()
	r.await(process, r.mark())
	link.cut()
	r.awaitInDump(process, r.fallbackDir(), r.mark())
	process.Kill()

	r.mark()
	lost, _ := r.commitBad()
	r.mark()
	process = r.Start()
	process.AwaitLog(t, "will stop once its fallback is delivered")
	process.Kill()
	link.mend()
	mentions(t, r.skip(""), "first delivers the changes in its fallback")
	r.finish(lost)
}

func TestNextSaysThatItCannotVouchWithoutTheRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile().withBadRows()
	r.CatchUp()
	r.mark()
	lost, _ := r.commitBad()
	r.refuses("sink bad")

	must(t, os.WriteFile(r.stateFolder("stop.json"), nil, 0o600))
	mentions(t, r.Run("position", "set", "next").Stderr, "stop.json is damaged", "delete it")
	must(t, os.Remove(r.stateFolder("stop.json")))
	mentions(t, r.command("position", "set", "next"), "SKIPS the transaction at", r.database+".wide", "WARNING")
	r.refuses("sink bad")
	r.skip("")
	r.finish(lost)
}

func TestSnapshotRowThatCannotBeEncoded(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r := newRig(t, server).toFile().withBadRows()
		r.sql.Exec(badInsert)
		r.CatchUp()
		before := r.mark()
		r.command("snapshot", r.database+".wide")
		r.refuses("snapshot of table "+r.database+".wide", "the row is from a snapshot", "snapshot cancel")
		r.delivers(before, 1)

		r.mark()
		mentions(t, r.command("position", "set", "next"), "WARNING")
		r.command("snapshot", "cancel")
		r.finish()
	})
}

func TestNextGivesUpAPreparedTransactionThatCannotBeReadAgain(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r := newRig(t, server).toFile()
		r.sql.Exec("CREATE TABLE odd (id INT PRIMARY KEY)")
		r.Source["exclude_tables"] = []string{r.database + ".odd"}
		r.CatchUp()
		r.sql.Exec("SET sql_log_bin = 0; ALTER TABLE odd ADD unlogged INT; SET sql_log_bin = 1")
		xid := r.prepareXA("INSERT INTO odd VALUES (1, 2)")
		r.CatchUp()
		r.mark()
		r.sql.Exec("XA COMMIT " + xid)
		r.sql.Exec("ALTER TABLE odd COMMENT 'later DDL, or the stream would read the definition by itself'")

		delete(r.Source, "exclude_tables")
		r.refuses("the binlog has 2 columns, but the definition has 1")
		mentions(t, r.command("position", "set", "next", "--yes"), "SKIPS the rows of the XA transaction prepared at")
		r.finish()
	})
}

func TestNextForOneSinkCostsTheOthersNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile().withBadRows()
	r.CatchUp()
	before := r.mark()
	beside, _ := r.commitBad()
	after := r.mark()
	r.refuses("sink bad")
	r.skip("", "--sink", "bad")
	r.CatchUp()
	for _, note := range []string{before, beside, after} {
		r.delivers(note, 1)
	}
}
