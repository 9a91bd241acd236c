package change

import "slices"

// A Packer moves records from a Buffer into a Pack while they are still in the
// processor's cache. Each decode worker has its own. Only the built-in Kafka sender has
// one: no other sender ever sees a Pack.
//
// Deprecated: Exported only for Millrace's own packages.
type Packer interface {
	// Pack runs between events. It moves all of out.Records into out.Pack, or none.
	Pack(out *Buffer) (moved bool)
	// Seal completes out.Pack. Until then only its Len and Size may be called, and
	// the Packer must be given no other Buffer.
	Seal(out *Buffer)
}

// A Pack holds records of rows in the compressed form in which they are sent.
//
// Deprecated: Exported only for Millrace's own packages.
type Pack interface {
	// Len is the number of records.
	Len() int
	// Size returns the memory that is charged for the records, and the memory that the Pack holds.
	Size() (filled, held int)
	// First returns the Op and Tx of the first record.
	First() (Op, *Transaction)
	// Tallies counts the records by table. A table may have several entries.
	Tallies() []Tally
	// AppendRecords appends the records as they were before packing, in new memory.
	AppendRecords(dst []Record) []Record
	// Reset empties the Pack and keeps its memory.
	Reset()
}

// PlacedPack is a Pack whose records come before Batch.Records[Index].
//
// Deprecated: Exported only for Millrace's own packages.
type PlacedPack struct {
	Pack  Pack
	Index int
}

// Tally counts the rows of one table, and the bytes of their keys and values.
//
// Deprecated: Exported only for Millrace's own packages.
type Tally struct {
	Table                                   TableName
	Inserts, Updates, Deletes, Reads, Bytes uint64
}

// Count adds the record of a row.
func (t *Tally) Count(r *Record) {
	t.Bytes += uint64(len(r.Key) + len(r.Value))
	switch {
	case r.Value == nil: // a tombstone, after the delete that was counted
	case r.Op == Insert:
		t.Inserts++
	case r.Op == Update:
		t.Updates++
	case r.Op == Delete:
		t.Deletes++
	default:
		t.Reads++
	}
}

// Len counts b's records, packed or not.
func (b *Buffer) Len() int { return b.packed() + len(b.Records) }

func (b *Buffer) packed() int {
	if b.Pack == nil {
		return 0
	}
	return b.Pack.Len()
}

// Truncate keeps the first n records. A Pack must have been sealed.
func (b *Buffer) Truncate(n int) {
	if n < b.packed() {
		b.Records = b.Pack.AppendRecords(nil)
		b.Pack.Reset()
	}
	b.Records = slices.Delete(b.Records, n-b.packed(), len(b.Records))
}

// Append adds the records of a Buffer, which stay borrowed from it.
func (b *Batch) Append(from *Buffer) {
	if from.packed() > 0 {
		b.Packs = append(b.Packs, PlacedPack{from.Pack, len(b.Records)})
	}
	b.Records = append(b.Records, from.Records...)
}

// Len counts b's records, packed or not.
func (b *Batch) Len() int {
	count := len(b.Records)
	for _, placed := range b.Packs {
		count += placed.Pack.Len()
	}
	return count
}

// First returns the Op and Tx of the first record, or zeros if there is none.
func (b *Batch) First() (Op, *Transaction) {
	switch {
	case len(b.Packs) > 0 && b.Packs[0].Index == 0:
		return b.Packs[0].Pack.First()
	case len(b.Records) > 0:
		return b.Records[0].Op, b.Records[0].Tx
	}
	return 0, nil
}

// Unpack puts the records of all Packs in their places in Records.
func (b *Batch) Unpack() {
	if len(b.Packs) == 0 {
		return
	}
	all, next := make([]Record, 0, b.Len()), 0
	for _, placed := range b.Packs {
		all = placed.Pack.AppendRecords(append(all, b.Records[next:placed.Index]...))
		next = placed.Index
	}
	b.Records, b.Packs = append(all, b.Records[next:]...), nil
}
