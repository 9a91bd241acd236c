package faults_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// swapOrders exchanges two columns of one type, which only the table definition distinguishes.
const swapOrders = "ALTER TABLE orders CHANGE id version INT NOT NULL, CHANGE version id INT NOT NULL"

// rewindTo moves the stream on a machine that it has never run on.
func (r *rig) rewindTo(place string, flags ...string) (plan string) {
	r.t.Helper()
	r.wipeState()
	return r.command(append([]string{"position", "set", place, "--yes"}, flags...)...)
}

// refusesMove expects `position set` to fail with all the parts, and to change nothing.
func (r *rig) refusesMove(place string, parts ...string) {
	r.t.Helper()
	before := r.checkpoint()
	result := r.Run("position", "set", place, "--yes")
	if after := r.checkpoint(); result.Code == 0 || after.Seq != before.Seq {
		r.t.Fatalf("exit code %d, and the checkpoint has gone from %+v to %+v:\n%s", result.Code, before, after, result.Stdout)
	}
	mentions(r.t, result.Stderr, parts...)
	r.t.Logf("the operator sees: %s", result.Stderr)
}

// dumpHas counts a text in the dump's messages.
func (r *rig) dumpHas(text string, times int) {
	r.t.Helper()
	if dump := r.cat(r.DumpDir); strings.Count(dump, text) != times {
		r.t.Fatalf("want %s %d times in:\n%s", text, times, dump)
	}
}

func TestRewindAcrossDDL(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r := newRig(t, server).toKafka(harness.SharedKafka(t))
		r.CatchUp()
		back, note := r.binlogEnd(), r.mark()
		r.sql.Exec("CREATE INDEX by_version ON accounts (version)")
		r.CatchUp()
		mentions(t, r.rewindTo(back), "REPEATS")
		r.CatchUp()
		r.delivers(note, 2)
	})
}

func TestRewindIntoWhatWasSkippedAndBeforeTheStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	beforeStart := r.binlogEnd()
	r.sql.Exec("INSERT INTO orders VALUES (1, 2, 'early')")
	r.CatchUp()
	r.sql.Exec(swapOrders)
	skipped := r.binlogEnd()
	r.sql.Exec("INSERT INTO orders VALUES (3, 4, 'skipped'); " + swapOrders)
	r.rewindTo("latest")
	r.CatchUp()

	r.rewindTo(skipped)
	r.CatchUp()
	r.dumpHas(`"version":3,"id":4`, 1)
	r.rewindTo(beforeStart)
	r.CatchUp()
	r.dumpHas(`"id":1,"version":2`, 1)
	r.dumpHas(`"version":3,"id":4`, 2)
}

func TestRewindThatWouldStrandTheStreamIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	back, schema := r.binlogEnd(), r.schemaFile()
	r.sql.Exec("INSERT INTO orders VALUES (1, 2, 'early'); " + swapOrders)
	r.CatchUp()
	r.refusesMove(back, "could not continue", r.database+".orders", "history begins only after", "source.schema_file")

	r.Source["schema_file"] = schema
	mentions(t, r.rewindTo(back), schema)
	r.CatchUp()
	r.dumpHas(`"id":1,"version":2`, 1)

	// The schema file describes the start, not a later position.
	later := r.binlogEnd()
	r.sql.Exec("INSERT INTO orders VALUES (3, 4, 'late'); " + swapOrders)
	r.CatchUp()
	r.rewindTo(later)
	r.CatchUp()
	r.dumpHas(`"version":3,"id":4`, 2)
}

// The server can say what unlogged DDL did only until the table's next DDL.
func TestRewindKeepsWhatTheServerWasAsked(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	r.CatchUp()
	back := r.binlogEnd()
	r.sql.Exec("INSERT INTO orders VALUES (1, 2, 'narrow')")
	r.sql.Exec("SET sql_log_bin = 0; ALTER TABLE orders ADD asked INT; SET sql_log_bin = 1; INSERT INTO orders VALUES (3, 4, 'wide', 5)")
	r.CatchUp()
	r.misfit("orders", "6, 7, 'wider', 8, 9")
	r.refuses("--reread")
	r.command("position", "set", "--reread", r.database+".orders", "--yes")
	r.CatchUp()

	r.rewindTo(back)
	r.CatchUp()
	for _, row := range []string{`"narrow"}`, `"asked":5}`, `"unlogged":9}`} {
		r.dumpHas(row, 2)
	}
}

func TestRewindKeepsMasks(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	mask := func(columns ...string) {
		var rules []harness.Keys
		for _, column := range columns {
			rules = append(rules, harness.Keys{"columns": r.database + ".cards." + column})
		}
		r.Source["mask_columns"] = rules
	}
	r.CatchUp()
	back := r.binlogEnd()
	r.sql.Exec("CREATE TABLE cards (id INT PRIMARY KEY, card TEXT, city TEXT); INSERT INTO cards VALUES (1, 'private', 'Oslo')")
	mask("card")
	r.CatchUp()
	r.sql.Exec("ALTER TABLE cards CHANGE card pan TEXT, DROP city, ADD town TEXT; INSERT INTO cards VALUES (2, 'private', 'Bergen')")
	r.CatchUp()

	r.rewindTo(back) // there, no column has the rule's name yet, and none has it now
	r.CatchUp()
	mask("pan")
	r.refusesMove(back, "unmasked", "cards.card")
	mask("pan", "card")
	r.rewindTo(back)
	r.CatchUp()
	r.dumpHas("private", 0)
	r.dumpHas("Oslo", 3)
	r.dumpHas("Bergen", 3)
}

func TestRewindAfterAFailover(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		primary, replica := f.startPair(t)
		r := newRig(t, primary.MySQL).toFile()
		r.sourcesAt(primary, replica)
		r.CatchUp()
		r.sql.Exec(swapOrders)
		back := r.executed()
		r.sql.Exec("INSERT INTO orders VALUES (1, 2, 'old primary'); " + swapOrders)
		xid := r.prepareXA(inserts("accounts", 0, 1))
		afterPrepare := r.executed()
		r.CatchUp()
		r.failOver(primary, replica)
		r.sql.Exec("INSERT INTO orders VALUES (3, 4, 'new primary'); ALTER TABLE orders DROP note")
		r.CatchUp()

		r.rewindTo(afterPrepare)
		r.sql.Exec("XA COMMIT " + xid)
		r.CatchUp()
		r.dumpHas(noteOf("accounts", 0), 1)
		r.rewindTo(back)
		r.CatchUp()
		r.dumpHas(`"version":1,"id":2`, 2)
		r.dumpHas(`"id":3,"version":4`, 3)
	})
}

func TestRewindAcrossDDLInTheFallback(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.CatchUp()
	kafka.cut()
	process := r.run()
	back, note := r.binlogEnd(), r.mark()
	r.sql.Exec("ALTER TABLE accounts MODIFY note MEDIUMTEXT NOT NULL FIRST")
	r.awaitInDump(process, r.fallbackDir(), r.mark())
	process.Kill()
	kafka.mend()
	mentions(t, r.command("position", "set", back, "--yes"), "first delivers the changes in its fallback")
	r.CatchUp()
	r.delivers(note, 2)
}

func TestHistoryEndsWithTheBinlog(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyPrivate.start(t).MySQL).toFile()
	stored := func(column string) bool { // in the definitions that the catalog's lines add up to
		catalogs, err := filepath.Glob(filepath.Join(r.DumpDir, "catalog-*.jsonl"))
		must(t, err)
		text, err := os.ReadFile(catalogs[0])
		must(t, err)
		var catalog struct{ Definitions map[string]string }
		for line := range strings.Lines(string(text)) {
			must(t, json.Unmarshal([]byte(line), &catalog))
		}
		all, err := json.Marshal(catalog)
		must(t, err)
		return strings.Contains(string(all), column)
	}
	r.sql.Exec("ALTER TABLE orders ADD purged INT")
	r.CatchUp()
	r.sql.Exec("ALTER TABLE orders CHANGE purged retained INT")
	kept := r.rotate()
	r.sql.Exec("INSERT INTO orders VALUES (1, 2, '', 3); ALTER TABLE orders DROP retained")
	r.CatchUp()
	if !stored("purged") {
		t.Fatal("the history lacks a definition that the binlog has")
	}
	r.purgeTo(kept)
	r.CatchUp()
	if stored("purged") {
		t.Error("the history outlives the binlog")
	}
	r.rewindTo("earliest")
	r.CatchUp()
	r.dumpHas(`"retained":3`, 2)
}

// A server that was restored from a backup has executed transactions that no binlog file names.
func TestRewindOnARestoredServer(t *testing.T) {
	t.Parallel()
	r := newRig(t, mysql84.start(t).MySQL).toFile()
	r.sql.Exec("SET GLOBAL gtid_purged = '+11111111-1111-1111-1111-111111111111:1-9'")
	r.CatchUp()
	back, note := r.binlogEnd(), r.mark()
	r.sql.Exec("ALTER TABLE accounts MODIFY note MEDIUMTEXT NOT NULL FIRST")
	r.CatchUp()
	r.rewindTo(back)
	r.CatchUp()
	r.delivers(note, 2)
}

var export = []string{"position", "export", "debezium", "--topic-prefix", "shop"}

func (r *rig) refusesExport(cause string) {
	r.t.Helper()
	if result := r.Run(export...); result.Code != 1 || result.Stdout != "" || !strings.Contains(result.Stderr, cause) {
		r.t.Fatalf("exit code %d, want 1 and %q:\n%s%s", result.Code, cause, result.Stdout, result.Stderr)
	}
}

func TestExportRefusesAFallback(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	r.fillFallback(r.toKafkaByLink(), r.fallbackDir())
	r.refusesExport("its fallback holds changes")
	r.CatchUp()
	r.command(export...)
}

func TestExportRefusesWhatDebeziumWouldLoseOrMisread(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyPrivate.start(t).MySQL).toFile()
	r.refusesExport("no checkpoint")
	r.CatchUp()
	r.sql.Exec(swapOrders)
	r.refusesExport("DDL on " + r.database + ".orders")
	xid := r.prepareXA(inserts("accounts", 0, 1))
	r.CatchUp()
	r.refusesExport("XA transaction")
	r.sql.Exec("XA COMMIT " + xid)
	r.command("position", "set", "snapshot", "--yes")
	r.refusesExport("snapshot is unfinished")
	r.CatchUp()

	var exported struct {
		Offsets []struct {
			Partition struct{ Server string }
			Offset    struct {
				File, GTIDs string
				Pos         uint64
			}
		}
	}
	must(t, json.Unmarshal([]byte(r.command(export...)), &exported))
	file, offset := r.sql.BinlogEnd()
	if got := exported.Offsets[0]; got.Partition.Server != "shop" || got.Offset.File != file || got.Offset.Pos != offset || got.Offset.GTIDs != r.executed() {
		t.Errorf("exported %+v, and the binlog ends at %s:%d with %s", got, file, offset, r.executed())
	}

	r.sourceAt(anyShared(t).Addr)
	r.refusesExport("is a position on server")
}
