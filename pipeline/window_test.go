package pipeline

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// absent stands for a column that the binlog left out, as with binlog_row_image=MINIMAL.
const absent = -1

// numbers is a row of a table of integers whose first column is its key.
type numbers []int

func (n numbers) image() (image []change.Value) {
	for _, number := range n {
		value := change.Value{State: change.Present, Num: uint64(number)}
		if number == absent {
			value = change.Value{State: change.Absent}
		}
		image = append(image, value)
	}
	return image
}

func (n numbers) key() []byte {
	if n == nil {
		return nil
	}
	key, _ := appendKey(nil, []int{0}, n.image(), nil)
	return key
}

// selected returns the row as SELECT sends it.
func (n numbers) selected() (row []byte) {
	for _, number := range n {
		text := fmt.Sprint(number)
		row = append(append(row, byte(len(text))), text...)
	}
	return row
}

func windowOnNumbers(readers DestinationSet) *Window {
	table := &change.Table{Key: []int{0}, Columns: slices.Repeat([]change.Column{{Type: change.Int}}, 3)}
	return &Window{
		Selection: Selection{&projection{stored: table, table: table, read: table.Columns}},
		readers:   readers, room: math.MaxInt32, imageRoom: math.MaxInt32,
	}
}

func TestWhichChunkRowsYieldToWhichChanges(t *testing.T) {
	// All three destinations take the snapshot and inserts.
	const full, noUpdates, noDeletes DestinationSet = 1, 2, 4
	const all = full | noUpdates | noDeletes
	takers := audience{reads: all, inserts: all, updates: all &^ noUpdates, deletes: all &^ noDeletes}
	type changes [][2]numbers // before and after
	row := numbers{1, 10, 20} // the chunk's

	for _, test := range []struct {
		name     string
		changes  changes
		followed DestinationSet
		limit    func(*Window)
		// The destinations in to get the chunk's row with these values, unless the chunk is stale.
		to    DestinationSet
		as    numbers
		stale bool
	}{
		{name: "no change", to: all, as: row},
		{name: "another key", changes: changes{{{2, 0, 0}, nil}}, to: all, as: row},
		{name: "insert", changes: changes{{nil, row}}},
		{name: "update", changes: changes{{row, {1, 11, 20}}}, to: noUpdates, as: row},
		{name: "delete", changes: changes{{row, nil}}, to: noDeletes, as: row},
		{name: "update, then delete", changes: changes{{row, {1, 11, 20}}, {{1, 11, 20}, nil}}},
		{name: "delete, then insert", changes: changes{{row, nil}, {nil, {1, 11, 21}}}},
		{name: "the row moves to another key", changes: changes{{row, {2, 10, 20}}}, to: noUpdates, as: row},
		{name: "a destination follows the move", changes: changes{{row, {2, 10, 20}}}, followed: noUpdates},
		{name: "a row moves to the key", changes: changes{{{2, 10, 20}, row}}, to: noUpdates, as: row},

		{name: "partial update", changes: changes{{row, {1, 11, absent}}}, to: all, as: numbers{1, 11, 20}},
		{
			name:    "partial updates add up, and the last wins",
			changes: changes{{row, {1, 11, absent}}, {row, {1, absent, 21}}, {row, {1, 12, absent}}},
			to:      all, as: numbers{1, 12, 21},
		},
		{name: "whole, then partial update", changes: changes{{row, {1, 11, 20}}, {row, {1, absent, 21}}}, to: noUpdates, as: row},
		{name: "partial, then whole update", changes: changes{{row, {1, absent, 21}}, {row, {1, 11, 21}}}, to: noUpdates, as: row},
		// The chunk may have the deleted row, whose other columns are not the new row's.
		{name: "delete, then partial insert", changes: changes{{row, nil}, {nil, {1, 11, absent}}}, stale: true},
		{name: "the same to a row of another chunk", changes: changes{{{2, 0, 0}, nil}, {nil, {2, 1, absent}}}, to: all, as: row},
		{name: "the same, then a whole insert", changes: changes{{row, nil}, {nil, {1, 11, absent}}, {row, nil}, {nil, row}}},

		{name: "no room for keys", changes: changes{{{2, 0, 0}, nil}}, limit: func(w *Window) { w.room = 0 }, stale: true},
		{
			name:    "the first image always has room",
			changes: changes{{row, {1, 11, absent}}, {{2, 0, 0}, {2, 1, absent}}}, limit: func(w *Window) { w.imageRoom = 0 },
			to: all, as: numbers{1, 11, 20},
		},
		{
			name:    "no room for the row's image",
			changes: changes{{{2, 0, 0}, {2, 1, absent}}, {row, {1, 11, absent}}}, limit: func(w *Window) { w.imageRoom = 0 },
			stale: true,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := windowOnNumbers(all)
			if test.limit != nil {
				test.limit(w)
			}
			for _, images := range test.changes {
				before, after := images[0], images[1]
				c := &rowChange{
					before: before.image(), after: after.image(), oldKey: before.key(), newKey: after.key(),
					whole: !slices.Contains(after, absent),
				}
				w.note(c, takers.of(c.before, c.after), test.followed)
			}
			if err := w.check(Chunk{Rows: row.selected()}); errors.Is(err, ErrStale) != test.stale || err != nil && !test.stale {
				t.Fatalf("got %v, want stale to be %t", err, test.stale)
			} else if test.stale {
				return
			}
			note, sent := w.changed[string(row.key())], row.image()
			note.patch(sent)
			if to := all &^ note.sparedRow(); to != test.to {
				t.Errorf("the row goes to %03b, want %03b", to, test.to)
			}
			if test.to != 0 && !slices.EqualFunc(sent, test.as.image(), change.Value.Equal) {
				t.Errorf("the row is %v, want %v", sent, test.as)
			}
		})
	}
}

func TestWhichWritesSpoilTheChunkOfAKeylessTable(t *testing.T) {
	at := func(offset uint64) change.Position { return change.Position{File: "binlog.000001", Offset: offset} }
	end := &change.Checkpoint{Position: at(500)}
	for _, test := range []struct {
		name             string
		lastChange       change.Position
		locked, accepted bool
	}{
		{"no write", change.Position{}, false, true},
		{"a write that the SELECT may have seen", at(400), false, false},
		{"a write before the lock", at(400), true, true},
		{"a write right after the lock", at(500), true, false},
	} {
		w, accepted := windowOnNumbers(1), false
		w.Table().Key, w.lastChange = nil, test.lastChange
		accept := func() DestinationSet {
			accepted = true
			return 0 // which ends the merge
		}
		err := (&parser{Config: new(Config), run: new(run)}).merge(w, Chunk{End: end, Accept: accept}, test.locked)
		if accepted != test.accepted || errors.Is(err, ErrWritten) == test.accepted {
			t.Errorf("%s: accepted is %t, with error %v", test.name, accepted, err)
		}
	}
}
