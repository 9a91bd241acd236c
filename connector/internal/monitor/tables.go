package monitor

import (
	"cmp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// maxTables bounds the label values of one sink. Later tables are counted together as otherTables,
// which has no database and so cannot collide with a real table.
const maxTables = 256

var otherTables = change.TableName{Name: "(other)"}

// tally counts rows by table.
type tally struct {
	tables map[change.TableName]*tableCount
	other  tableCount
	rows   uint64
	rate   rate
}

type tableCount struct {
	inserts, updates, deletes, copied, bytes uint64
	rate                                     rate
}

func (c *tableCount) rows() uint64 { return c.inserts + c.updates + c.deletes + c.copied }

// add allocates only for a table that it has not seen.
func (t *tally) add(records []change.Record) {
	var run change.Tally // rows come in runs of one table
	for i := range records {
		r := &records[i]
		if !r.Op.IsRow() {
			continue
		}
		if run.Table != r.Table {
			t.merge(run)
			run = change.Tally{Table: r.Table}
		}
		run.Count(r)
	}
	t.merge(run)
}

func (t *tally) addPacks(packs []change.PlacedPack) {
	for _, placed := range packs {
		for _, counted := range placed.Pack.Tallies() {
			t.merge(counted)
		}
	}
}

func (t *tally) merge(counted change.Tally) {
	if counted == (change.Tally{}) {
		return
	}
	count := t.countOf(counted.Table)
	count.inserts += counted.Inserts
	count.updates += counted.Updates
	count.deletes += counted.Deletes
	count.copied += counted.Reads
	count.bytes += counted.Bytes
	t.rows += counted.Inserts + counted.Updates + counted.Deletes + counted.Reads
}

func (t *tally) countOf(name change.TableName) *tableCount {
	if count := t.tables[name]; count != nil {
		return count
	}
	// One label that is not UTF-8 would fail the whole scrape.
	if len(t.tables) == maxTables || !utf8.ValidString(name.Database) || !utf8.ValidString(name.Name) {
		return &t.other
	}
	if t.tables == nil {
		t.tables = map[change.TableName]*tableCount{}
	}
	count := &tableCount{}
	t.tables[name] = count
	return count
}

func (t *tally) all(yield func(change.TableName, *tableCount) bool) {
	for name, count := range t.tables {
		if !yield(name, count) {
			return
		}
	}
	if t.other.rows() > 0 {
		yield(otherTables, &t.other)
	}
}

func (t *tally) sample(now time.Time) {
	t.rate.sample(now, float64(t.rows))
	for _, count := range t.all {
		if count.rate.taken == 0 {
			count.rate.sample(now.Add(-sampleInterval), 0)
		}
		count.rate.sample(now, float64(count.rows()))
	}
}

func (t *tally) status() []TableStatus {
	tables := make([]TableStatus, 0, len(t.tables)+1)
	for name, c := range t.all {
		tables = append(tables, TableStatus{
			Database: name.Database, Table: name.Name, Bytes: c.bytes, RowRate: c.rate.perSecond,
			Inserts: c.inserts, Updates: c.updates, Deletes: c.deletes, Copied: c.copied,
		})
	}
	slices.SortFunc(tables, func(a, b TableStatus) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Table, b.Table))
	})
	return tables
}
