package faults_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A ledger lists what a stream was told to send in addition to the source's changes. Each entry
// must come exactly once, and all other messages must pass the plain audit.
type ledger struct {
	// drift has the rows that were changed without the binlog and then repaired, as the sinks knew them.
	drift map[rowKey]*row
	// rewinds are by the sink's name, oldest first.
	rewinds map[string][]rewind
}

// A rewind is what `position set` said that it would repeat.
type rewind struct {
	// Messages with a seq below since precede the position to, and may come from another server.
	// Those with a seq of movedAt or more were sent after the move.
	since, movedAt uint64
	to, from       change.Position
	// split is true if a part of the transaction at from is repeated too.
	split bool
}

func (r rewind) repeats(m message) bool {
	order := m.position().Compare(r.from)
	return r.since <= m.Source.Seq && m.Source.Seq < r.movedAt &&
		m.position().Compare(r.to) >= 0 && (order < 0 || order == 0 && r.split)
}

func (l ledger) audit(sink string, messages []message, want map[rowKey]*row) error {
	if err := auditPlaces(messages); err != nil {
		return err
	}
	for _, r := range l.rewinds[sink] {
		var err error
		if messages, err = r.withoutRepeats(messages); err != nil {
			return fmt.Errorf("after the rewind from %s to %s: %w", r.from, r.to, err)
		}
	}
	messages, err := l.withRepairsAsChanges(messages)
	if err != nil {
		return err
	}
	return audit(messages, want)
}

// withoutRepeats fails unless each key's first messages after the move are the ones announced.
func (r rewind) withoutRepeats(messages []message) (rest []message, err error) {
	due := map[rowKey][]message{}
	for _, m := range messages {
		key := m.key()
		if r.repeats(m) {
			due[key] = append(due[key], m)
		}
		if m.Source.Seq < r.movedAt || len(due[key]) == 0 {
			rest = append(rest, m)
			continue
		}
		first := due[key][0]
		if first.position() != m.position() || !equal(first.Before, m.Before) || !equal(first.After, m.After) {
			return nil, fmt.Errorf("%.600s should come again, and there comes %.600s", first.text, m.text)
		}
		due[key] = due[key][1:]
	}
	for _, left := range due {
		if len(left) > 0 {
			return nil, fmt.Errorf("%.600s did not come again", left[0].text)
		}
	}
	return rest, nil
}

// withRepairsAsChanges turns each repair into the change that the binlog lacked.
func (l ledger) withRepairsAsChanges(messages []message) ([]message, error) {
	messages, due := slices.Clone(messages), maps.Clone(l.drift)
	for i, m := range messages {
		before, drifted := l.drift[m.key()]
		if !drifted || m.Op == "c" {
			continue
		}
		if _, first := due[m.key()]; !first {
			return nil, fmt.Errorf("a second repair: %.600s", m.text)
		}
		delete(due, m.key())
		messages[i].Op, messages[i].Before = "u", before
	}
	return messages, nil // A repair that never came leaves a row that differs from SELECT.
}

func TestLedgerAllowsOnlyWhatItLists(t *testing.T) {
	// Version n of the row is committed at offset n, and a negative number is a snapshot of it.
	history := func(versions ...int) (messages []message) {
		for i, version := range versions {
			m := message{Op: "u", Before: &row{ID: 1, Version: version - 1}, After: &row{ID: 1, Version: version}}
			switch {
			case version < 0:
				m = message{Op: "r", After: &row{ID: 1, Version: -version}}
			case version == 1:
				m.Op, m.Before = "c", nil
			}
			m.Source.Seq, m.Source.File, m.Source.Pos = uint64(i+1), "binlog.000001", uint64(m.After.Version)
			messages = append(messages, m)
		}
		return messages
	}
	at := func(offset uint64) change.Position { return change.Position{File: "binlog.000001", Offset: offset} }
	want := map[rowKey]*row{{id: 1}: {ID: 1, Version: 4}}
	for _, test := range []struct {
		ledger
		good []int
		bad  [][]int
	}{{
		ledger{rewinds: map[string][]rewind{"s": {{movedAt: 4, to: at(2), from: at(4)}}}},
		[]int{1, 2, 3, 2, 3, 4},
		[][]int{{1, 2, 3, 4}, {1, 2, 3, 3, 4}, {1, 2, 3, 1, 2, 3, 4}, {1, 2, 3, 2, 3, 3, 4}, {1, 2, 3, 2, 3, 4, 4}, {1, 2, 3, 2, 3}},
	}, {
		ledger{drift: map[rowKey]*row{{id: 1}: {ID: 1, Version: 1}}},
		[]int{1, -4},
		[][]int{{1}, {-4}, {1, -3}, {1, -4, -4}},
	}} {
		must(t, test.audit("s", history(test.good...), want))
		for _, versions := range test.bad {
			if test.audit("s", history(versions...), want) == nil {
				t.Errorf("%v passes as well as %v", versions, test.good)
			}
		}
	}
}
