package ddl

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// vendorIndexes begin the indexes of TokuDB and PolarDB. Their first words alone may name a column.
var vendorIndexes = []string{
	"CLUSTERING KEY", "CLUSTERING INDEX", "CLUSTERING UNIQUE", "CLUSTERING (", "COLUMNAR INDEX", "COLUMNAR KEY", "CLUSTERED COLUMNAR",
}

// element reads a column, index, constraint or period.
func (r reader) element(ifNotExists bool) {
	defer r.checkSize()
	var constraint string
	if r.Take("CONSTRAINT") {
		ifNotExists = r.Take("IF NOT EXISTS")
		if !r.At("PRIMARY", "UNIQUE", "FOREIGN", "CHECK") {
			constraint = r.Name()
		}
	}
	switch {
	case r.Take("CHECK", "PERIOD FOR SYSTEM_TIME"):
		r.SkipClause()
	case r.Take("PERIOD FOR", "PERIOD IF NOT EXISTS FOR"):
		r.period()
	case r.Take("PRIMARY KEY"):
		index := r.index(Index{Unique: true})
		index.Name = Primary
		r.Indexes = append(r.Indexes, index)
	case r.Take("FOREIGN KEY"):
		index := r.index(Index{Foreign: true})
		index.Name = cmp.Or(constraint, index.Name)
		if index.Name != "" {
			r.ForeignKeys = append(r.ForeignKeys, index.Name)
		}
		r.Indexes = append(r.Indexes, index)
	case r.At("UNIQUE", "FULLTEXT", "SPATIAL", "INDEX", "KEY", "VECTOR INDEX", "VECTOR KEY"), r.At(vendorIndexes...):
		index := r.indexKind()
		index.Name = constraint
		r.Indexes = append(r.Indexes, r.index(index))
	default:
		r.column(&Column{Name: r.columnName(), IfNotExists: ifNotExists})
	}
}

func (r reader) period() {
	period := Period{Name: r.Name()}
	r.Expect("(")
	period.Start = r.Name()
	r.Expect(",")
	period.End = r.Name()
	r.Expect(")")
	r.Periods = append(r.Periods, period)
}

func (r reader) indexKind() Index {
	r.Take("CLUSTERING", "CLUSTERED")
	index := Index{Unique: r.Take("UNIQUE"), Fulltext: r.Take("FULLTEXT")}
	if r.At("SPATIAL", "VECTOR") || r.At(vendorIndexes...) {
		r.Next()
	}
	r.Take("INDEX", "KEY")
	return index
}

func (r reader) index(index Index) Index {
	r.indexHead(&index)
	r.indexBody(&index)
	return index
}

func (r reader) indexHead(index *Index) {
	index.IfNotExists = r.Take("IF NOT EXISTS")
	if !r.At("(", "USING", "TYPE BTREE", "TYPE HASH") {
		index.Name = r.Name()
	}
	if r.Take("USING", "TYPE") {
		index.Hash = r.Next().Is("HASH")
	}
}

func (r reader) indexBody(index *Index) {
	r.Expect("(")
	for more := true; more; more = r.Take(",") {
		if r.At("(") {
			index.Parts = append(index.Parts, Part{})
			r.SkipClause()
			continue
		}
		part := Part{Column: r.Name()}
		if r.Take("WITHOUT OVERLAPS") {
			index.Period = part.Column
			continue
		}
		if r.Take("(") {
			part.Prefix, _ = strconv.Atoi(r.Next().Text)
			r.Expect(")")
		}
		r.Take("ASC", "DESC")
		index.Parts = append(index.Parts, part)
	}
	r.Expect(")")
	if len(index.Parts) == 0 || len(index.Parts) > 64 {
		r.Fail("an index has %d parts", len(index.Parts))
	}
	for !r.AtClauseEnd() {
		if r.Take("USING", "TYPE") {
			index.Hash = r.At("HASH")
		} else {
			r.Skip()
		}
	}
}

func (r reader) atCreateIndex() bool {
	n := 1
	if r.OrReplace {
		n = 3
	}
	kinds := []string{"UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR", "CLUSTERING", "CLUSTERED", "COLUMNAR"}
	for last := n + 2; n < last && slices.ContainsFunc(kinds, r.Peek(n).Is); {
		n++
	}
	return r.At("CREATE") && r.Peek(n).Is("INDEX")
}

func (r reader) createIndex() {
	r.Take("CREATE OR REPLACE", "CREATE")
	r.Verb, r.Kind, r.Redefines = AlterTable, change.CreateIndex, true
	index := r.indexKind()
	r.indexHead(&index)
	r.Expect("ON")
	r.subject()
	r.indexBody(&index)
	r.Indexes = append(r.Indexes, index)
	if r.OrReplace {
		r.edit(Edit{Action: DropIndex, Name: index.Name, IfExists: true})
	}
}

func (r reader) dropIndex() {
	r.Verb, r.Kind, r.Redefines = AlterTable, change.DropIndex, true
	r.edit(Edit{Action: DropIndex, IfExists: r.Take("IF EXISTS"), Name: r.Name()})
	r.Expect("ON")
	r.subject()
}

// addColumnIndexes inserts the keys that columns declare among the other indexes, in
// text order. The server's choice of index names depends on that order.
func (r reader) addColumnIndexes() {
	for _, column := range slices.Backward(r.Columns) {
		index := Index{Parts: []Part{{Column: column.Name}}, Unique: true, IfNotExists: column.IfNotExists || column.IfExists}
		if column.Unique && (!column.Primary || !r.dialect.MariaDB) {
			r.Indexes = slices.Insert(r.Indexes, column.indexesBefore, index)
		}
		if column.clustering && !column.Unique && !column.Primary {
			r.Indexes = slices.Insert(r.Indexes, column.indexesBefore, Index{Parts: index.Parts})
		}
		if column.Primary {
			index.Name = Primary
			r.Indexes = slices.Insert(r.Indexes, column.indexesBefore, index)
		}
	}
}
