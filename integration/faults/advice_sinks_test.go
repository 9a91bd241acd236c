package faults_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestAdviceForADamagedDump(t *testing.T) {
	t.Parallel()
	// damaged returns a stream that is behind and stopped, and a copy of its dump from earlier.
	damaged := func(t *testing.T) (r *rig, backup string) {
		r, backup = newRig(t, anyShared(t)).toFile(), filepath.Join(t.TempDir(), "backup")
		r.CatchUp()
		r.sql.Exec(inserts("orders", 0, filledRows))
		r.CatchUp()
		must(t, os.CopyFS(backup, os.DirFS(r.DumpDir)))
		r.sql.Exec(updateSome)
		r.CatchUp()
		r.sql.Exec(changeSome)
		return r, backup
	}
	breakAndMoveAway := func(r *rig) (old string) {
		undo := edit(r.t, segmentWith(r.DumpDir, noteOf("orders", 0)), halve)
		r.refuses("is damaged")
		undo() // so that the audit can tell what the old dump had
		old = r.DumpDir + ".old"
		must(r.t, os.Rename(r.DumpDir, old))
		return old
	}
	t.Run("restore a copy", func(t *testing.T) {
		t.Parallel()
		r, backup := damaged(t)
		breakAndMoveAway(r)
		must(t, os.CopyFS(r.DumpDir, os.DirFS(backup)))
		r.finish()
	})
	t.Run("begin a new one where it ended", func(t *testing.T) {
		t.Parallel()
		r, _ := damaged(t)
		old := breakAndMoveAway(r)
		text, err := os.ReadFile(filepath.Join(old, "checkpoint.json"))
		must(t, err)
		var head struct{ Checkpoint checkpoint }
		must(t, json.Unmarshal(text, &head))
		r.command("position", "set", head.Checkpoint.position(), "--sink", "file", "--yes")
		r.CatchUp()
		messages := append(r.inDump(old), r.inDump(r.DumpDir)...)
		for i := range messages { // The new dump numbers its messages from the start.
			messages[i].Source.Seq = uint64(i + 1)
		}
		must(t, audit(messages, r.selected()))
	})
	t.Run("begin a new one with a snapshot", func(t *testing.T) {
		t.Parallel()
		r, _ := damaged(t)
		breakAndMoveAway(r)
		r.command("position", "set", "snapshot", "--sink", "file", "--yes")
		r.mark()
		r.CatchUp()
		r.auditRepaired()
	})
}

func TestAdviceForTwoStreamsOfOneName(t *testing.T) {
	t.Parallel()
	first := newRig(t, anyShared(t)).toFile()
	process, second := first.run(), first.again(t)
	dump := second.Config["sinks"].([]harness.Keys)[0]
	second.Config["name"], second.Config["state_dir"], dump["dir"] = first.Name, first.StateDir, first.DumpDir
	second.refuses("another process is using", "another name")
	second.Config["name"] = second.Name
	second.refuses("is in use", "its own directory")
	dump["dir"] = second.DumpDir
	second.CatchUp()
	first.await(process, first.mark())
	first.audit()
	second.finish()
}

func TestAdviceForAFullFallback(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.sink["fallback"] = harness.Keys{"max_size": "256KiB"}
	r.withSmallBatches()
	process := r.run()
	kafka.cut()
	r.sql.Exec(largeTransaction())
	process.AwaitLog(t, "raise fallback.max_size")
	process.Kill()

	r.sink["fallback"] = harness.Keys{"max_size": "64MiB"}
	process = r.Start()
	r.awaitInDump(process, r.fallbackDir(), r.mark())
	kafka.mend()
	r.await(process, r.mark())
	r.audit()
}

func TestAdviceForARecordAboveMaxRecordSize(t *testing.T) {
	t.Parallel()
	blocked := func(t *testing.T) *rig {
		r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
		r.sink["max_record_size"] = "20KiB"
		r.CatchUp()
		r.sql.Exec("INSERT INTO orders VALUES (1, 0, 'before'), (2, 0, REPEAT(?, 5000)), (3, 0, 'after')", oversize)
		process := r.Start()
		process.AwaitLog(t, "is refused")
		mentions(t, process.Log(), "max_record_size", "on_oversize")
		process.Kill()
		return r
	}
	t.Run("raise it", func(t *testing.T) {
		t.Parallel()
		r := blocked(t)
		// A topic that the stream created has the old limit too, which is named next.
		r.sink["max_record_size"] = "1MiB"
		process := r.Start()
		process.AwaitLog(t, "max.message.bytes")
		r.raiseRecordLimit()
		r.await(process, r.mark())
		r.audit()
	})
	t.Run("do without it", func(t *testing.T) {
		t.Parallel()
		r := blocked(t)
		r.sink["on_oversize"] = "miss"
		r.finish(oversize)
	})
}

func TestAdviceForMissedRecords(t *testing.T) {
	t.Parallel()
	// missedADeletion returns a stopped stream that has missed the deletion of a row.
	missedADeletion := func(t *testing.T) *rig {
		r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
		r.CatchUp()
		r.sql.Exec("INSERT INTO orders VALUES (2, 0, REPEAT(?, 5000))", oversize)
		r.CatchUp()
		r.sink["max_record_size"], r.sink["on_oversize"] = "20KiB", "miss"
		r.sql.Exec("DELETE FROM orders WHERE id = 2")
		r.mark()
		r.CatchUp()
		delete(r.sink, "max_record_size")
		return r
	}
	t.Run("replay and remove them", func(t *testing.T) {
		t.Parallel()
		r := missedADeletion(t)
		r.command("dump", "replay", r.stateFolder("missed"))
		must(t, os.RemoveAll(r.stateFolder("missed")))
		r.mark()
		r.CatchUp()
		r.auditBySeq()
	})
	t.Run("repair the topic instead", func(t *testing.T) {
		t.Parallel()
		r := missedADeletion(t)
		r.repair()
		r.auditRepaired()
	})
}

func TestAdviceForAReplayThatFailedHalfWay(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	r.CatchUp()
	const rows = 300 // of 15 kB: more than a replay sends at once
	for id := range rows {
		r.sql.Exec("INSERT INTO orders VALUES (?, 0, REPEAT('x', 15000))", id)
	}
	r.sql.Exec("INSERT INTO orders VALUES (?, 0, REPEAT(?, 5000))", rows, oversize)
	r.CatchUp()
	r.toKafka(harness.SharedKafka(t)).sink["topic_config"] = harness.Keys{"max.message.bytes": "20000"}

	said := r.Run("dump", "replay", r.DumpDir).Stderr
	from := regexp.MustCompile(`--from (\S+)`).FindStringSubmatch(said)
	if from == nil {
		t.Fatal(said)
	}
	r.raiseRecordLimit()
	r.command("dump", "replay", r.DumpDir, "--from", from[1])
	r.audit()
}

func TestAdviceForARowThatAFormatCannotEncode(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile().withBadRows()
	r.CatchUp()
	r.mark()
	r.commitBad()
	r.mark()
	bad := r.Config["sinks"].([]harness.Keys)[1]
	bad["debezium"] = harness.Keys{"bigint_unsigned_mode": r.advised(`set debezium\.bigint_unsigned_mode to (\w+)`)}
	r.CatchUp()

	messages := slices.DeleteFunc(r.inDump(r.DumpDir), func(m message) bool { return m.Source.Table == "wide" })
	must(t, audit(messages, r.selected()))
	inAvro := r.cat(bad["dir"].(string))
	for _, row := range r.selected() {
		if times := strings.Count(inAvro, row.Note); times != 1 {
			t.Errorf("the sink in Avro has %v %d times", row, times)
		}
	}
}

func TestAdviceForTwoSinksWithOneFallback(t *testing.T) {
	t.Parallel()
	first := newRig(t, anyShared(t))
	kafka, dir := first.toKafkaByLink(), filepath.Join(t.TempDir(), "fallback")
	first.sink["fallback"] = harness.Keys{"dir": dir}
	process := first.run()
	kafka.cut()
	first.awaitInDump(process, dir, first.mark())
	process.Kill()
	kafka.mend()

	second := newRig(t, first.server).toKafka(first.kafka)
	second.sink["fallback"] = harness.Keys{"dir": dir}
	second.refuses("holds the fallback of the sink", "its own directory")
	delete(second.sink, "fallback")
	second.CatchUp()
	second.mark()
	second.finish()
	mentions(t, first.cat(dir), noteOf("accounts", -1))
	first.finish()
}
