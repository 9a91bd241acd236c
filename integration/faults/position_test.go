package faults_test

import (
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestPositionSet(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL).toKafka(harness.SharedKafka(t)).toFile()
		r.CatchUp()

		r.mark()
		mentions(t, r.command("position", "set", "latest"), "SKIPS", "--yes")
		r.finish() // nothing has changed

		skipped := r.mark()
		back, repeated := r.binlogEnd(), r.mark()
		mentions(t, r.command("position", "set", "next", "--yes"), "SKIPS")
		r.finish(skipped)

		mentions(t, r.command("position", "set", back, "--sink", "kafka", "--yes"), "REPEATS")
		later := r.mark()
		r.CatchUp()
		r.delivers(later, 1)
		messages := r.inKafka()
		if inKafka, inDump := countOf(messages, repeated), countOf(r.inDump(r.DumpDir), repeated); inKafka != 2 || inDump != 1 {
			t.Errorf("Kafka was moved back and has the row %d times; the dump was not and has it %d times", inKafka, inDump)
		}
		for i := 1; i < len(messages); i++ {
			if a, b := messages[i-1], messages[i]; a.partition == b.partition && a.Source.Seq >= b.Source.Seq {
				t.Errorf("seq went back with the position:\n%s\n%s", a.text, b.text)
			}
		}
	})
}

func TestPositionSetLeavesARunningStreamAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	process := r.run()
	if result := r.Run("position", "set", "latest", "--yes"); result.Code != 1 {
		t.Errorf("exit code %d:\n%s", result.Code, result.Stderr)
	}
	r.await(process, r.mark())
	r.audit()
}

func TestDefinitionIsReadAgainOnPurpose(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r := newRig(t, server).toFile()
		r.CatchUp()
		r.sql.Exec("SET sql_log_bin = 0; ALTER TABLE orders ADD unlogged INT FIRST; SET sql_log_bin = 1")
		r.sql.Exec("INSERT INTO orders VALUES (1, 2, 3, 'wider')")
		r.sql.Exec("ALTER TABLE orders COMMENT 'later DDL, or the stream would read the definition by itself'")
		r.refuses("the binlog has 4 columns, but the definition has 3", "--reread")

		reread := []string{"position", "set", "--reread", r.database + ".orders"}
		r.command(reread...)
		r.refuses("--reread")
		r.command(append(reread, "--yes")...)
		r.finish()
	})
}

// misfit writes a row that the stream's definition of a table does not fit. The DDL after it keeps
// the stream from reading the definition again, so the stream must not be running in between.
func (r *rig) misfit(table, values string) {
	r.t.Helper()
	r.sql.Exec("SET sql_log_bin = 0; ALTER TABLE " + table + " ADD unlogged INT; SET sql_log_bin = 1")
	r.sql.Exec("INSERT INTO " + table + " VALUES (" + values + "); ALTER TABLE " + table + " COMMENT 'later'")
}
