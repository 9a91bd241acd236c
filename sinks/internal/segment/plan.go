package segment

import (
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// plan numbers a batch's lines and sorts them by channel, so that each channel can then
// be written in one pass, without its own buffer.
type plan struct {
	first uint64 // the number of items[0]
	items []item
	runs  []run
	runOf map[string]int
}

// item is a line to be written.
type item struct {
	record *change.Record // nil for the line that ends a queued batch
	// marker, if set, makes the line the Begin or Commit of the record's transaction.
	marker change.Op
	next   int // the channel's next item, or 0
}

// run is one channel's share of a batch.
type run struct {
	database    string
	first, last int
	segment     *segment
}

// reset drops the references to the borrowed records.
func (p *plan) reset() {
	clear(p.items)
	p.items, p.runs, p.runOf = p.items[:0], p.runs[:0], nil
}

func (p *plan) add(database string, it item) {
	i := len(p.items)
	p.items = append(p.items, it)
	if r, known := p.runOf[database]; known {
		p.items[p.runs[r].last].next, p.runs[r].last = i, i
		return
	}
	if p.runOf == nil {
		p.runOf = map[string]int{}
	}
	p.runOf[database] = len(p.runs)
	p.runs = append(p.runs, run{database: database, first: i, last: i})
}

// channelOf returns a name that survives being stored as JSON.
func channelOf(r *change.Record) string { return strings.ToValidUTF8(r.Table.Database, "\uFFFD") }

// addRecords plans only messages, without BEGIN and COMMIT.
func (p *plan) addRecords(records []change.Record) {
	for i := range records {
		if r := &records[i]; !r.IsBoundary() {
			p.add(channelOf(r), item{record: r})
		}
	}
}

// addTransactions encloses each channel's share of a transaction in BEGIN and
// COMMIT. It takes the transactions that are open before the batch and returns
// those that are open after it.
//
// A BEGIN is written from the first record that reaches the channel, so it does
// not matter whether the Begin record came in this batch, before a restart, or twice.
func (p *plan) addTransactions(batch *change.Batch, open []openTransaction) []openTransaction {
	var current openTransaction
	begun := map[string]bool{} // current.Databases as a set
	for i := range batch.Records {
		r := &batch.Records[i]
		if r.Op == change.Read || r.Op == change.SnapshotStart || r.Op == change.SnapshotEnd || r.Tx == nil {
			p.addRecords(batch.Records[i : i+1])
			continue
		}
		if !current.is(r.Tx.Position, r.Tx.GTID) {
			open = current.turnTo(r.Tx, open, begun)
		}
		switch r.Op {
		case change.Begin:
		case change.Commit:
			for _, database := range current.Databases {
				p.add(database, item{record: r, marker: change.Commit})
				delete(begun, database)
			}
			current.Databases = current.Databases[:0]
		default:
			database := channelOf(r)
			if !begun[database] {
				begun[database], current.Databases = true, append(current.Databases, database)
				p.add(database, item{record: r, marker: change.Begin})
			}
			p.add(database, item{record: r})
		}
	}
	// A transaction that the checkpoint does not list as partial is complete, or was
	// skipped on purpose.
	return slices.DeleteFunc(append(open, current), func(o openTransaction) bool {
		partial := batch.Checkpoint.Partial
		for partial != nil && !o.is(partial.Position, partial.GTID) {
			partial = partial.Next
		}
		return partial == nil || len(o.Databases) == 0
	})
}

// openTransaction is a transaction whose COMMIT is still to be written.
type openTransaction struct {
	Position change.Position `json:"position"`
	GTID     change.GTID     `json:"gtid,omitzero"`
	// Databases are the channels that have its BEGIN.
	Databases []string `json:"databases"`
}

func (o *openTransaction) is(position change.Position, gtid change.GTID) bool {
	return o.GTID == gtid && (!gtid.IsZero() || o.Position == position)
}

// turnTo switches o to tx. If o's transaction is unfinished, it is moved to others.
func (o *openTransaction) turnTo(tx *change.Transaction, others []openTransaction, begun map[string]bool) []openTransaction {
	if len(o.Databases) > 0 {
		others, o.Databases = append(others, *o), nil
		clear(begun)
	}
	o.Position, o.GTID = tx.Position, tx.GTID
	for i := range others {
		if others[i].is(tx.Position, tx.GTID) {
			o.Databases = others[i].Databases
			for _, database := range o.Databases {
				begun[database] = true
			}
			return slices.Delete(others, i, i+1)
		}
	}
	return others
}
