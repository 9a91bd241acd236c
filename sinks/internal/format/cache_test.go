package format

import (
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestCacheDerivesOnceAndStaysBounded(t *testing.T) {
	derived := 0
	cache := NewCache(func(table *change.Table) *change.Table {
		derived++
		return table
	})
	columns := make([]change.Column, 12)
	tables := make([]change.Table, 30_000)
	visit := func(tables []change.Table) {
		for i := range tables {
			tables[i].Columns = columns
			if cache.Get(&tables[i]) != &tables[i] {
				t.Fatalf("table %d got another's entry", i)
			}
		}
	}
	visit(tables[:10_000])
	visit(tables[:10_000])
	if derived != 10_000 {
		t.Errorf("derived %d entries for 10000 tables", derived)
	}
	visit(tables)
	if got, want := len(cache.entries), cacheColumns/13; got != want {
		t.Errorf("holds %d entries, want %d", got, want)
	}
}
