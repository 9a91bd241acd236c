package faults_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const orphanError = "a sink's state would be left behind"

// follows expects the stream to be refused for an orphan, and `check` to report that too. It then
// runs the command that the error names after some words, and returns the command's output.
func (r *rig) follows(after string) string {
	r.t.Helper()
	mentions(r.t, r.checkText(), "ERROR", orphanError)
	command := advice(r.t, r.refusal(orphanError), after)
	mentions(r.t, r.command(command...), "Nothing was changed")
	r.refuses(orphanError)
	return r.command(append(command, "--yes")...)
}

func (r *rig) carries() string { return r.follows("resume from there") }
func (r *rig) drops() string   { return r.follows("discard that state") }

// fillFallback leaves a new row in a fallback, and returns its note.
func (r *rig) fillFallback(kafka *link, dir string) string {
	r.t.Helper()
	r.sink["send_timeout"] = "2s"
	process := r.run()
	kafka.cut()
	note := r.mark()
	r.awaitInDump(process, dir, note)
	process.Kill()
	kafka.mend()
	r.sink["send_timeout"] = "1m"
	return note
}

func (r *rig) offsets() string {
	r.t.Helper()
	var report struct {
		Sinks []struct{ Offsets json.RawMessage }
	}
	must(r.t, json.Unmarshal([]byte(r.command("position", "--json")), &report))
	return string(report.Sinks[0].Offsets)
}

func TestRenamedKafkaSink(t *testing.T) {
	type keys = harness.Keys
	for name, c := range map[string]struct {
		before, after func(r *rig) keys
		// machine prepares the machine that runs the new configuration.
		machine func(r *rig)
	}{
		"named":               {},
		"on a new machine":    {machine: (*rig).wipeState},
		"with released state": {machine: func(r *rig) { must(r.t, os.RemoveAll(r.stateFolder("sinks.json"))) }},
		"with its own state topic and id": {
			before:  func(r *rig) keys { return keys{"state_topic": r.Name + "_state", "transactional_id": r.Name} },
			machine: (*rig).wipeState,
		},
		"at least once":       {before: func(*rig) keys { return keys{"delivery": "at-least-once"} }},
		"another state topic": {after: func(r *rig) keys { return keys{"state_topic": r.Name + "_state"} }},
		"another state topic on a new machine": {
			after:   func(r *rig) keys { return keys{"state_topic": r.Name + "_state"} },
			machine: (*rig).wipeState,
		},
		"from one state topic to another": {
			before: func(r *rig) keys { return keys{"state_topic": r.Name + "_old"} },
			after:  func(r *rig) keys { return keys{"name": "primary", "state_topic": r.Name + "_new"} },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
			r.sink["send_timeout"] = "1m"
			if c.before != nil {
				maps.Copy(r.sink, c.before(r))
			}
			r.CatchUp()
			r.sql.Exec(inserts("orders", 0, 20) + "; ALTER TABLE accounts MODIFY version INT NOT NULL FIRST")
			r.CatchUp()
			offsets := r.offsets()
			r.mark()
			if c.after != nil {
				maps.Copy(r.sink, c.after(r))
			} else {
				r.sink["name"] = "primary"
			}
			if c.machine != nil {
				c.machine(r)
			}
			r.carries()
			if got := r.offsets(); got != offsets {
				t.Errorf("the offsets were %s and are %s", offsets, got)
			}
			r.finish()
		})
	}
}

func TestRenamedSinkGetsItsNameBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyPrivate.start(t).MySQL).toKafka(harness.SharedKafka(t)).toFile()
	r.sink["send_timeout"] = "1m"
	r.CatchUp()
	for _, name := range []string{"primary", "kafka"} {
		r.mark()
		r.sink["name"] = name
		r.carries()
		r.finish()
	}
	// The producer ids were carried over, so a repair recognises the earlier rows as the stream's own.
	r.sink["name"] = "third"
	r.carries()
	r.sql.Exec("SET sql_log_bin = 0; DELETE FROM accounts WHERE id = -1; SET sql_log_bin = 1")
	r.Run("verify", "--repair") // exits 1 for the difference
	r.CatchUp()
	r.command("verify")
}

func TestRenamedSinkWithAFilledFallback(t *testing.T) {
	for name, c := range map[string]struct{ ownDir, rename, move bool }{
		"renamed":                        {rename: true},
		"renamed with its own directory": {ownDir: true, rename: true},
		"given another directory":        {move: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, anyPrivate.start(t).MySQL)
			kafka, dir := r.toKafkaByLink(), r.fallbackDir()
			if c.ownDir {
				dir = filepath.Join(r.Dir, "spool")
				r.sink["fallback"] = harness.Keys{"dir": dir}
			}
			r.CatchUp()
			r.fillFallback(kafka, dir)
			r.mark()
			if c.rename {
				r.sink["name"] = "primary"
			}
			if c.move {
				r.sink["fallback"] = harness.Keys{"dir": filepath.Join(r.Dir, "spool")}
			}
			mentions(t, r.carries(), "first delivers the changes in its fallback")
			r.finish()
		})
	}
}

func TestRenamedSinkKeepsItsSnapshotAndRequests(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.sql.Exec(inserts("accounts", 0, 20_000))
	r.Source["start"], r.Config["snapshot"] = "snapshot", harness.Keys{"max_rows_per_second": 100}
	process := r.run()
	r.awaitInKafka(process, noteOf("accounts", 30))
	kafka.cut()
	r.awaitInDump(process, r.fallbackDir(), `"op":"r"`)
	process.Kill()
	kafka.mend()
	delete(r.Config, "snapshot")
	r.sink["send_timeout"] = "1m"
	r.sql.Exec("SET sql_log_bin = 0; " + inserts("orders", 0, 1) + "; SET sql_log_bin = 1")
	r.command("snapshot", r.database+".orders")

	r.sink["name"] = "primary"
	r.carries()
	r.CatchUp()
	r.delivers(noteOf("orders", 0), 2) // by the first snapshot, and on request
	messages := slices.DeleteFunc(r.inKafka(), func(m message) bool { return m.Source.Table == "orders" })
	for i := range messages {
		messages[i].Op = "c" // the snapshot is the first message for these rows
	}
	r.sql.Exec("SET sql_log_bin = 0; DELETE FROM orders; SET sql_log_bin = 1")
	must(t, audit(messages, r.selected()))
}

func TestSinksAreAddedRemovedAndDropped(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	r.CatchUp()
	dump := r.Config["sinks"].([]harness.Keys)[0]
	kafka := r.toKafkaByLink()
	r.sink["send_timeout"] = "1m"
	both := r.Config["sinks"]
	r.CatchUp()
	r.mark()
	r.finish()

	// Its fallback is empty, so the sink may be removed, and another may be added later.
	r.Config["sinks"] = []harness.Keys{dump}
	r.CatchUp()
	r.Config["sinks"], r.sink["name"] = both, "second"
	r.mark()
	r.finish()

	r.fillFallback(kafka, r.stateFolder("sinks", "second", "fallback"))
	r.Config["sinks"] = []harness.Keys{dump}
	r.refuses(orphanError, "Put the sink back")
	r.Config["sinks"] = both
	r.finish()

	lost := r.fillFallback(kafka, r.stateFolder("sinks", "second", "fallback"))
	r.Config["sinks"] = []harness.Keys{dump}
	mentions(t, r.drops(), "DISCARDS")
	r.CatchUp()
	if !strings.Contains(r.cat(r.DumpDir), lost) {
		t.Error("the dump lacks the row that only the other sink has given up")
	}
}

func TestRenamedSinkStartsAfreshOnRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.sink["send_timeout"] = "1m"
	r.CatchUp()
	lost := r.mark()
	r.sink["name"] = "primary"
	mentions(t, r.command("position", "set", "latest"), "WARNING", orphanError)
	mentions(t, r.drops(), "SKIPS")
	r.wipeState()
	r.CatchUp()
	r.mark()
	r.finish(lost)
}

func TestFileSinkIsRenamedAndMoved(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	sink := r.Config["sinks"].([]harness.Keys)[0]
	r.CatchUp()
	r.mark()
	sink["name"] = "archive" // the checkpoint is in its directory
	r.finish()

	r.mark()
	moved := filepath.Join(r.Dir, "moved")
	must(t, os.Rename(r.DumpDir, moved))
	r.DumpDir, sink["dir"] = moved, moved
	r.finish()

	messages := r.delivered()["the dump"]
	r.mark()
	r.DumpDir = filepath.Join(r.Dir, "next")
	sink["dir"] = r.DumpDir
	r.carries()
	r.CatchUp()
	must(t, audit(append(messages, r.delivered()["the dump"]...), r.selected()))

	lost := r.mark()
	r.DumpDir = filepath.Join(r.Dir, "last")
	sink["dir"] = r.DumpDir
	r.drops()
	r.CatchUp()
	kept := r.mark()
	r.CatchUp()
	r.delivers(lost, 0)
	r.delivers(kept, 1)
}

func TestRenamedSinkInACluster(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.sink["send_timeout"] = "1m"
	r.CatchUp()
	note := r.mark()
	r.wipeState()
	r.sink["name"] = "primary"
	worker := r.Start("--cluster", r.Name)
	worker.AwaitLog(t, orphanError)
	worker.Stop()

	r.command("position", "carry", "kafka", "primary", "--yes")
	r.await(r.Start("--cluster", r.Name), note)
	r.audit()
}
