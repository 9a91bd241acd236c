package faults_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/integration/harness"
)

// The tests named TestAdvice... do what an error or docs/runbook.md tells the operator to do, and
// audit the result. Where the advice loses nothing, that is the exact audit. Where it skips changes
// and compensates for them, it is auditRepaired.

// These are the rows that filled prepares for a rig, and changes of every kind to them.
const (
	filledRows = 100
	updateSome = "UPDATE orders SET version = version + 1 WHERE id BETWEEN 0 AND 9"
	deleteSome = "DELETE FROM orders WHERE id BETWEEN 10 AND 69"
	insertSome = "INSERT INTO orders VALUES (100, 0, 'new')"
	changeSome = updateSome + "; " + deleteSome + "; " + insertSome
)

// filled returns a stream into Kafka that has delivered some orders.
func filled(t *testing.T, server *harness.MySQL) *rig {
	t.Helper()
	r := newRig(t, server).toKafka(harness.SharedKafka(t))
	r.CatchUp()
	for id := 0; id < filledRows; id += 10 {
		r.sql.Exec(inserts("orders", id, id+10))
	}
	r.CatchUp()
	return r
}

// advised runs the stream, which must stop, and returns what the pattern's group matches in its error.
func (r *rig) advised(pattern string) string {
	r.t.Helper()
	process := r.Start("--until", "caught-up")
	fails(r.t, process)
	match := regexp.MustCompile(pattern).FindStringSubmatch(lastLine(process.Log()))
	if match == nil {
		r.t.Fatalf("no %q in:\n%s", pattern, process.Log())
	}
	return match[1]
}

// verify runs that command while the stream runs, and returns the number of keys that differ.
func (r *rig) verify(flags ...string) (differences uint64) {
	r.t.Helper()
	args := slices.Concat([]string{"verify", "--json", "--timeout", "2m", "-c", r.patientConfig()}, flags)
	result := harness.Run(r.t, r.Dir, args...)
	var report struct{ Tables []connector.Verification }
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil || len(report.Tables) < len(tables) {
		r.t.Fatalf("verify %q: exit code %d\n%s%s", flags, result.Code, result.Stdout, result.Stderr)
	}
	for _, table := range report.Tables {
		if table.Verdict != "equal" && table.Verdict != "different" {
			r.t.Fatalf("verify %q: %+v", flags, table)
		}
		differences += table.Missing + table.Stale + table.Extra
	}
	return differences
}

// repair starts the stream, lets it finish any snapshot, and runs `verify --repair`,
// which must have something to do.
func (r *rig) repair() {
	r.t.Helper()
	r.CatchUp()
	process := r.run()
	if r.verify("--repair") == 0 {
		r.t.Fatal("there was nothing to repair")
	}
	if left := r.verify(); left > 0 {
		r.t.Fatalf("%d keys still differ after the repair", left)
	}
	stops(r.t, process)
}

// auditRepaired is the audit after a gap, on every sink.
func (r *rig) auditRepaired() {
	r.t.Helper()
	for sink, messages := range r.delivered() {
		if err := auditAcrossGaps(messages, r.selected()); err != nil {
			r.t.Fatalf("%s, of %d messages: %v", sink, len(messages), err)
		}
	}
}

// auditAcrossGaps is audit, except that a message need not continue from its key's previous one. A
// change still must not come twice.
func auditAcrossGaps(messages []message, want map[rowKey]*row) error {
	rows, seen := map[rowKey]*row{}, map[string]bool{}
	bridged := slices.Clone(messages)
	for i, m := range messages {
		key := m.key()
		change := fmt.Sprint(key, m.Before, m.After)
		if m.Op != "r" {
			if seen[change] {
				return fmt.Errorf("repeated: %.600s", m.text)
			}
			seen[change] = true
		}
		if m.After == nil && rows[key] == nil {
			return fmt.Errorf("a row that no message has shown is deleted: %.600s", m.text)
		}
		bridged[i].Op, bridged[i].Before = "u", rows[key]
		rows[key] = m.After
	}
	return audit(bridged, want)
}

func TestAuditAcrossGapsFindsAllButGaps(t *testing.T) {
	history := func(versions ...int) (messages []message) {
		for i, version := range versions {
			m := message{Before: &row{ID: 1, Version: version - 1}, After: &row{ID: 1, Version: version}}
			m.Source.Seq = uint64(i + 1)
			messages = append(messages, m)
		}
		return messages
	}
	want := map[rowKey]*row{{id: 1}: {ID: 1, Version: 5}}
	must(t, auditAcrossGaps(history(1, 3, 5), want))
	for _, versions := range [][]int{{1, 3}, {1, 5, 3}, {1, 5, 5}} {
		if auditAcrossGaps(history(versions...), want) == nil {
			t.Errorf("the audit passes the versions %v", versions)
		}
	}
}
