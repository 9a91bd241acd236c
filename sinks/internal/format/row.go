package format

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Row is the part of a row's event that makes one message.
type Row struct {
	Op            change.Op
	Seq           uint64
	Before, After []change.Value
}

// Value returns a column's value after the change, or before a delete. A partial after
// image lacks only unchanged columns, so those come from the before image.
func (r *Row) Value(column int) *change.Value {
	if r.After != nil && (r.Before == nil || r.After[column].State != change.Absent) {
		return &r.After[column]
	}
	return &r.Before[column]
}

// Split returns the messages that a row's event becomes, stored in space.
//
// There is one message, unless an update changes the key columns. The two keys may
// belong to different partitions, so the old key gets a delete and the new key gets an
// insert. A partial image cannot become an insert, so it stays an update.
func Split(e *change.Event, key []int, space *[2]Row) []Row {
	if e.Op == change.Update && differ(e.Before, e.After, key) && isWhole(e, e.Before) && isWhole(e, e.After) {
		space[0] = Row{Op: change.Delete, Seq: e.Seq, Before: e.Before}
		space[1] = Row{Op: change.Insert, Seq: e.Seq + 1, After: e.After}
		return space[:]
	}
	space[0] = Row{Op: e.Op, Seq: e.Seq, Before: e.Before, After: e.After}
	return space[:1]
}

func differ(before, after []change.Value, columns []int) bool {
	for _, i := range columns {
		if !before[i].Equal(after[i]) {
			return true
		}
	}
	return false
}

// isWhole reports whether the binlog held all of image. Columns omitted for
// their size do not count, or a large row would linger under its old key.
func isWhole(e *change.Event, image []change.Value) bool {
	for i := range image {
		if image[i].State == change.Absent && !slices.Contains(e.Omitted, e.Table.Columns[i].Name) {
			return false
		}
	}
	return true
}

// Seconds returns the Unix time in the header of the binlog event that e came from. A
// snapshot's row has none, and uses the time of the stream's position.
func Seconds(e *change.Event) int64 {
	if e.Origin.Seconds != 0 {
		return int64(e.Origin.Seconds)
	}
	return max(e.Tx.Time.Unix(), 0)
}
