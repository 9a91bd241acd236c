package segment

import (
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// plan numbers a batch's lines and sorts them by channel, so that each channel
// can then be written in one go, with no buffer of its own.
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

// reset lets go of the borrowed records.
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

func isMarker(r *change.Record) bool { return r.Op == change.Begin || r.Op == change.Commit }

// addRecords plans rows and DDL alone.
func (p *plan) addRecords(records []change.Record) {
	for i := range records {
		if r := &records[i]; !isMarker(r) {
			p.add(channelOf(r), item{record: r})
		}
	}
}

// addTransactions encloses each channel's share of a transaction in BEGIN and
// COMMIT, and keeps open up to date. A BEGIN is written from the first record
// that reaches the channel, so it does not matter whether the Begin record came
// in this batch, before a restart, or twice.
func (p *plan) addTransactions(batch *change.Batch, open *openTransaction) {
	begun := make(map[string]bool, len(open.Databases))
	for _, database := range open.Databases {
		begun[database] = true
	}
	end := func() {
		for _, database := range open.Databases {
			delete(begun, database)
		}
		open.Databases = open.Databases[:0]
	}
	for i := range batch.Records {
		r := &batch.Records[i]
		inTransaction := r.Op != change.Read && r.Tx != nil
		if inTransaction && (r.Tx.GTID != open.GTID || r.Tx.GTID.IsZero() && r.Tx.Position != open.Position) {
			end()
			open.Position, open.GTID = r.Tx.Position, r.Tx.GTID
		}
		switch r.Op {
		case change.Begin:
		case change.Commit:
			for _, database := range open.Databases {
				p.add(database, item{record: r, marker: change.Commit})
			}
			end()
		default:
			database := channelOf(r)
			if inTransaction && !begun[database] {
				begun[database], open.Databases = true, append(open.Databases, database)
				p.add(database, item{record: r, marker: change.Begin})
			}
			p.add(database, item{record: r})
		}
	}
	if batch.Checkpoint.Partial == nil || len(open.Databases) == 0 {
		*open = openTransaction{}
	}
}
