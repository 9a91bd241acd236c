package faults_test

import (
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
	r.sink["can_miss_event"] = true // which has no say here
	process := r.Start()
	process.AwaitLog(t, "can't miss")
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
