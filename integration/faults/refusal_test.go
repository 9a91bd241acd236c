package faults_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const oversize = "too-large-"

// newOversizeRig commits one row that the topic refuses, between two that it takes.
func newOversizeRig(t *testing.T, onOversize string) *rig {
	t.Helper()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.sink["on_oversize"], r.sink["topic_config"] = onOversize, harness.Keys{"max.message.bytes": "20000"}
	r.CatchUp()
	r.sql.Exec("INSERT INTO orders VALUES (1, 0, 'before'), (2, 0, REPEAT(?, 5000)), (3, 0, 'after')", oversize)
	return r
}

func (r *rig) raiseRecordLimit() {
	r.t.Helper()
	admin := kadm.NewClient(r.kafka.Client(r.t))
	results, err := admin.AlterTopicConfigs(r.t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("1000000")}}, r.Name)
	must(r.t, err)
	must(r.t, results[0].Err)
	harness.Eventually(r.t, "the broker to apply the limit", func() bool {
		configs, err := admin.DescribeTopicConfigs(r.t.Context(), r.Name)
		must(r.t, err)
		for _, config := range configs[0].Configs {
			if config.Key == "max.message.bytes" {
				return config.MaybeValue() == "1000000"
			}
		}
		return false
	})
}

func TestOversizeRecordBlocksUntilTheLimitIsRaised(t *testing.T) {
	t.Parallel()
	r := newOversizeRig(t, "block")
	r.sink["can_miss_event"] = true // which has no effect here
	process := r.Start()
	process.AwaitLog(t, "may not be skipped")
	refusal := regexp.MustCompile(`a record of 50\d{3} bytes for table ` + r.database + `\.orders at binlog\.\d+:\d+ is refused: .*max\.message\.bytes=20000`)
	if log := process.Log(); !refusal.MatchString(log) || strings.Contains(log, oversize) {
		t.Errorf("the log should name the size, table, position and setting, and no value:\n%s", log)
	}
	r.delivers("after", 0)
	r.raiseRecordLimit()
	r.await(process, r.mark())
	r.audit()
}

func TestOversizeRecordIsMissedAloneAndReplayed(t *testing.T) {
	t.Parallel()
	r := newOversizeRig(t, "miss")
	r.finish(oversize)
	if missed := r.inDump(r.stateFolder("missed")); len(missed) != 1 || countOf(missed, oversize) != 1 {
		t.Fatalf("%d records were missed, want the large one", len(missed))
	}
	r.raiseRecordLimit()
	r.command("dump", "replay", r.stateFolder("missed"))
	r.auditBySeq()
}

func TestOversizeRecordLosesItsLargestColumn(t *testing.T) {
	t.Parallel()
	r := newOversizeRig(t, "omit-columns")
	r.CatchUp()
	messages, want := r.inKafka(), r.selected()
	want[rowKey{"orders", 2}].Note = ""
	must(t, audit(messages, want))
	for _, m := range messages {
		if named := strings.Contains(m.text, `"omitted":["note"]`); named != (m.After.ID == 2) {
			t.Errorf("only the large row should name an omitted column: %s", m.text)
		}
	}
}

// commitOversize commits a good row with one of 50 kB, and returns the good row's note.
func (r *rig) commitOversize() (lost string) {
	r.t.Helper()
	lost, insert := r.nextMark()
	r.sql.Exec(fmt.Sprintf("BEGIN; %s; INSERT INTO orders VALUES (%d, 0, REPEAT('%s', 5000)); COMMIT", insert, -r.marks, oversize))
	return lost
}

// waits runs the stream until Kafka refuses a record, and returns the position that the log names.
func (r *rig) waits() (at string) {
	r.t.Helper()
	process := r.Start()
	process.AwaitLog(r.t, " is refused")
	process.Kill()
	return regexp.MustCompile(`(\S+) is refused`).FindStringSubmatch(process.Log())[1]
}

func TestRowsBeforeARefusedRecord(t *testing.T) {
	for _, producer := range []string{"standard", "pipelined"} {
		t.Run(producer, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
			r.sink["producer"], r.sink["topic_config"] = producer, harness.Keys{"max.message.bytes": "20000"}
			r.CatchUp()
			r.sql.Exec(inserts("orders", 0, 2000))
			r.sql.Exec("ALTER TABLE orders MODIFY note MEDIUMTEXT NOT NULL FIRST; ALTER TABLE orders MODIFY note MEDIUMTEXT NOT NULL AFTER version")
			before := r.mark()
			lost := r.commitOversize()
			r.server.NewDatabase(t) // only a transaction that is not captured lies between the two
			lostToo := r.commitOversize()
			between := r.mark()
			r.commitOversize()
			r.mark()

			at := r.waits()
			r.delivers(before, 1)
			r.delivers(lost, 0)
			r.skip(at)
			r.skip(r.waits())
			process := r.Start()
			process.AwaitLog(t, " is refused")
			r.delivers(between, 1)
			r.sql.Exec("SET sql_log_bin = 0; DELETE FROM orders WHERE id IN (-2, -3); SET sql_log_bin = 1")
			r.raiseRecordLimit()
			r.await(process, r.mark())
			stops(t, process)
			r.finish(lost, lostToo)
		})
	}
}

func TestRowsBeforeARefusedRecordInTheFallback(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.sink["topic_config"] = harness.Keys{"max.message.bytes": "20000"}
	r.CatchUp()
	r.fillFallback(kafka, r.fallbackDir())
	before := r.mark()
	lost := r.commitOversize()
	after := r.mark()
	kafka.cut()
	process := r.Start()
	r.awaitInDump(process, r.fallbackDir(), after)
	stops(t, process)
	kafka.mend()

	at := r.waits()
	r.delivers(before, 1)
	r.mark()
	result := r.Run("position", "set", "next")
	if result.Code == 0 {
		t.Fatalf("a transaction behind the fallback would be skipped:\n%s", result.Stdout)
	}
	mentions(t, result.Stderr, at, "move the fallback directory aside")
	must(t, os.Rename(r.fallbackDir(), r.fallbackDir()+".kept"))
	r.skip(r.waits())
	r.finish(lost, oversize)
}

func TestRefusedSnapshotRowBlamesNoTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.Source["start"], r.sink["topic_config"] = "snapshot", harness.Keys{"max.message.bytes": "20000"}
	r.commitOversize()
	process := r.Start()
	process.AwaitLog(t, "is refused")
	process.Kill()
	r.mark()
	result := r.Run("position", "set", "next")
	if result.Code == 0 {
		t.Fatalf("a good transaction would be skipped:\n%s", result.Stdout)
	}
	mentions(t, result.Stderr, "the row is from a snapshot")
}
