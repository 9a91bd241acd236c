package faults_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

type row struct {
	ID, Version int
	Note        string
}

func (r *row) String() string {
	if r == nil {
		return "no row"
	}
	return fmt.Sprintf("(%d, %d, %.30q)", r.ID, r.Version, r.Note)
}

func equal(a, b *row) bool { return a == b || a != nil && b != nil && *a == *b }

// A message is a row's change in the json format.
type message struct {
	Op            string
	Before, After *row
	Source        struct {
		Table    string
		Seq, Pos uint64
		File     string
		Millis   int64 `json:"ts_ms"`
	}
	partition int32
	text      string
}

type rowKey struct {
	table string
	id    int
}

func (m *message) key() rowKey { return rowKey{m.Source.Table, cmp.Or(m.After, m.Before).ID} }

func (m *message) position() change.Position {
	return change.Position{File: m.Source.File, Offset: m.Source.Pos}
}

// audit fails unless each key stays on one partition, each message continues from the key's
// previous one, seq rises, and the messages add up to what is wanted.
func audit(messages []message, want map[rowKey]*row) error {
	if err := auditPlaces(messages); err != nil {
		return err
	}
	rows := map[rowKey]*row{}
	for _, m := range messages {
		key := m.key()
		if m.Op == "r" { // a snapshot row must equal the row as the stream has left it
			m.Before = m.After
		}
		if !equal(rows[key], m.Before) {
			return fmt.Errorf("lost, repeated or out of order: %v was %v, and its next message is %.600s", key, rows[key], m.text)
		}
		rows[key] = m.After
	}
	for _, side := range []map[rowKey]*row{rows, want} {
		for key := range side {
			if !equal(rows[key], want[key]) {
				return fmt.Errorf("%v ends as %v, and SELECT has %v", key, rows[key], want[key])
			}
		}
	}
	return nil
}

// auditPlaces fails unless each key stays on one partition, and seq rises on each.
func auditPlaces(messages []message) error {
	homes, seqs := map[rowKey]int32{}, map[int32]uint64{}
	for _, m := range messages {
		switch home, seen := homes[m.key()]; {
		case seen && home != m.partition:
			return fmt.Errorf("%v is on partitions %d and %d", m.key(), home, m.partition)
		case m.Source.Seq <= seqs[m.partition]:
			return fmt.Errorf("seq %d is followed on partition %d by %.600s", seqs[m.partition], m.partition, m.text)
		}
		homes[m.key()], seqs[m.partition] = m.partition, m.Source.Seq
	}
	return nil
}

func (r *rig) selected() map[rowKey]*row {
	r.t.Helper()
	rows := map[rowKey]*row{}
	for _, table := range slices.Concat(tables, r.banks) {
		for _, values := range r.sql.Rows("SELECT id, version, note FROM " + table) {
			id, _ := strconv.Atoi(values[0].String)
			version, _ := strconv.Atoi(values[1].String)
			rows[rowKey{table, id}] = &row{id, version, values[2].String}
		}
	}
	return rows
}

func (r *rig) appendMessage(messages []message, partition int32, text string) []message {
	r.t.Helper()
	m := message{partition: partition, text: text}
	must(r.t, json.Unmarshal([]byte(text), &m))
	if m.Op == "ddl" {
		return messages
	}
	return append(messages, m)
}

// inKafka returns what a read_committed consumer sees.
func (r *rig) inKafka() (messages []message) {
	r.t.Helper()
	for _, record := range r.kafka.ReadTopic(r.t, r.Name) {
		messages = r.appendMessage(messages, record.Partition, string(record.Value))
	}
	return messages
}

func (r *rig) inDump(dir string) (messages []message) {
	r.t.Helper()
	for line := range strings.Lines(r.cat(dir)) {
		messages = r.appendMessage(messages, 0, line)
	}
	return messages
}

// delivered returns each sink's messages.
func (r *rig) delivered() map[string][]message {
	r.t.Helper()
	sinks := map[string][]message{}
	if r.kafka != nil {
		sinks["Kafka"] = r.inKafka()
	}
	if r.dumps {
		sinks["the dump"] = r.inDump(r.DumpDir)
	}
	return sinks
}

// audit compares every sink with SELECT, excluding the rows with these notes.
func (r *rig) audit(givenUp ...string) {
	r.t.Helper()
	want := r.selected()
	for key, row := range want {
		if slices.ContainsFunc(givenUp, func(note string) bool { return strings.HasPrefix(row.Note, note) }) {
			delete(want, key)
		}
	}
	for sink, messages := range r.delivered() {
		if err := audit(messages, want); err != nil {
			r.t.Fatalf("%s, of %d messages: %v", sink, len(messages), err)
		}
		r.t.Logf("%s has %d messages, none lost, repeated or out of order", sink, len(messages))
	}
}

// finish catches up and audits.
func (r *rig) finish(givenUp ...string) {
	r.t.Helper()
	r.CatchUp()
	r.audit(givenUp...)
}

func countOf(messages []message, note string) (count int) {
	for _, m := range messages {
		if m.After != nil && strings.HasPrefix(m.After.Note, note) {
			count++
		}
	}
	return count
}

// delivers fails unless every sink has a note that many times.
func (r *rig) delivers(note string, times int) {
	r.t.Helper()
	for sink, messages := range r.delivered() {
		if count := countOf(messages, note); count != times {
			r.t.Fatalf("%s has %s %d times, want %d", sink, note, count, times)
		}
	}
}

func TestAuditFindsEveryFault(t *testing.T) {
	history := func() (messages []message) {
		var before *row
		for version := range 3 {
			m := message{Before: before, After: &row{ID: 1, Version: version}}
			m.Source.Seq, before = uint64(version+1), m.After
			messages = append(messages, m)
		}
		return messages
	}
	want := map[rowKey]*row{{id: 1}: {ID: 1, Version: 2}}
	must(t, audit(history(), want))
	for name, spoil := range map[string]func([]message) []message{
		"nothing came":      func([]message) []message { return nil },
		"the first is lost": func(m []message) []message { return m[1:] },
		"the last is lost":  func(m []message) []message { return m[:2] },
		"one is repeated":   func(m []message) []message { return append(m, m[2]) },
		"two are swapped":   func(m []message) []message { return []message{m[0], m[2], m[1]} },
		"a copy is early":   func(m []message) []message { m[2].Op = "r"; return m },
		"a key moves":       func(m []message) []message { m[2].partition = 1; return m },
		"seq stands still":  func(m []message) []message { m[2].Source.Seq--; return m },
		"a row is made up":  func(m []message) []message { m[0].After = &row{ID: 2}; return append(history(), m[0]) },
	} {
		if audit(spoil(history()), want) == nil {
			t.Errorf("the audit passes when %s", name)
		}
	}
}
