package schema

import (
	"reflect"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// The binlog cannot always tell DDL on a table from DDL on a temporary table that hides it:
//
//   - MariaDB logs RENAME TABLE of a temporary table exactly like any other.
//   - An ALTER TABLE may come from a session that has one: see temporary.go.
//
// Such DDL is nearly always about the permanent table, and marking that table unknown would
// stop streams that are behind. So the DDL is applied. The definition that the table would
// have otherwise is kept as an alternative, called a rival. Most rivals do not fit the
// table's next TABLE_MAP.
//
// Invariant: unless the entry's definition is presumed, the true one is that or one of its
// rivals, up to sameRows.

// maxRivals bounds the number of rivals, which each ambiguous statement can double.
const maxRivals = 8

// Rivals returns the other definitions that a table may have. Set drops them.
func (t *Tracker) Rivals(name change.TableName) []*Table {
	if e := t.get(name); e != nil {
		return e.rivals
	}
	return nil
}

// candidates returns all the definitions that e, which may be nil, stands for.
func (e *entry) candidates() []*Table {
	if e == nil || e.table == nil {
		return nil
	}
	return append([]*Table{e.table}, e.rivals...)
}

func (e *entry) withRivals(rivals ...*Table) *entry {
	if e.table == nil {
		return e
	}
	if slices.ContainsFunc(rivals, (*Table).Presumed) {
		return &entry{table: e.table.presumed()}
	}
	all := e.candidates()
	for _, rival := range rivals {
		if !slices.ContainsFunc(all, rival.sameRows) {
			all = append(all, rival)
		}
	}
	if len(all)-1 > maxRivals {
		return &entry{table: e.table.presumed()}
	}
	return &entry{table: e.table, rivals: all[1:]}
}

// sameRows reports whether two definitions give the same messages.
func (t *Table) sameRows(other *Table) bool {
	return reflect.DeepEqual(t.Columns, other.Columns) && slices.Equal(t.Internal, other.Internal) &&
		slices.Equal(t.Key, other.Key) && t.KeyIsPrimary == other.KeyIsPrimary && t.RowEnd == other.RowEnd
}

// editedWithRivals leaves out the rivals on which the statement would have failed.
func (t *Tracker) editedWithRivals(s Statement, name change.TableName, old *entry) *entry {
	next := t.edited(s, name, old.table)
	for _, rival := range old.rivals {
		next = next.withRivals(t.edited(s, name, rival).candidates()...)
	}
	return next
}

// move records a table's rename. If the statement was about a temporary table, the
// permanent one is still at From. Moves are stored because swapping names can take
// several statements.
type move struct {
	From change.TableName `json:"from"`
	To   change.TableName `json:"to"`
}

// maxMoves keeps only the latest moves, because a table may keep its new name forever.
const maxMoves = 100

// mayHaveMoved returns e as it is after a rename that may have been about a temporary table.
// Online schema changes make their copies as permanent tables.
func (t *Tracker) mayHaveMoved(from, to change.TableName, e *entry) *entry {
	rivals := t.get(to).candidates()
	var moves []move
	stored := t.serverEntry()
	for _, m := range stored.moves {
		switch moved := t.get(m.To); {
		case m.From == to:
			rivals = append(rivals, moved.candidates()...)
		case m.To == from:
			moves = append(moves, move{m.From, to})
		case moved != nil && m.From != from: // only a permanent table is logged as dropped
			moves = append(moves, m)
		}
	}
	moves = append(moves, move{from, to})
	t.store(serverEntryName, &entry{watermark: stored.watermark, moves: moves[max(len(moves)-maxMoves, 0):]})
	if _, isCopy := OriginalOf(from); isCopy {
		return e
	}
	return e.withRivals(rivals...)
}
