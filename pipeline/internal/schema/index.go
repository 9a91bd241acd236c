package schema

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
)

// editIndexes tracks every index, not only the unique ones, because the name that the
// server picks for a unique key depends on the names already taken.
func (e *editor) editIndexes() error {
	indexes := e.keptIndexes()
	kept := len(indexes)
	for n, index := range e.statement.Indexes {
		name := cmp.Or(index.Name, index.Parts[0].Column)
		taken := func(other ddl.Index) bool { return sameName(cmp.Or(other.Name, other.Parts[0].Column), name) }
		if index.IfNotExists && (slices.ContainsFunc(e.oldIndexes(), taken) || slices.ContainsFunc(e.statement.Indexes[:n], taken)) {
			continue
		}
		index.Parts = slices.Clone(index.Parts)
		for p, part := range index.Parts {
			if part.Column == "" {
				continue
			}
			i := e.named(part.Column)
			if i < 0 {
				return noColumn(part.Column)
			}
			index.Parts[p] = e.fields[i].part(part.Prefix)
		}
		indexes = append(indexes, index)
	}
	added := len(indexes) > kept
	indexes = withoutNeedlessForeign(indexes)
	for i := range indexes {
		if indexes[i].Name == "" {
			indexes[i].Name = freeName(indexes[i], indexes)
		}
		if indexes[i].Name == ddl.Primary {
			for _, f := range e.indexFields(indexes[i]) {
				f.Nullable = false
			}
		}
	}
	for i := range indexes {
		indexes[i].Hash = e.hashed(indexes[i])
	}
	if e.sortsIndexes(indexes, added) {
		slices.SortStableFunc(indexes, func(a, b ddl.Index) int { return e.rank(a) - e.rank(b) })
	}
	e.layout.Indexes = indexes
	if e.MariaDB {
		e.layout.ForeignKeys = append(slices.DeleteFunc(slices.Clone(e.layout.ForeignKeys), func(name string) bool {
			return e.drops(ddl.DropForeignKey, name) || e.drops(ddl.DropConstraint, name)
		}), e.statement.ForeignKeys...)
	}
	return nil
}

// sortsIndexes is false where MariaDB keeps the index order. It does so in its own description,
// and in any statement that neither adds an index nor drops a key column or makes one nullable.
func (e *editor) sortsIndexes(indexes []ddl.Index, added bool) bool {
	if !e.MariaDB || slices.IndexFunc(indexes, func(index ddl.Index) bool { return index.Name == ddl.Primary }) > 0 {
		return true
	}
	return added && !e.described || slices.ContainsFunc(e.old.Key, func(i int) bool {
		now := e.successor(e.old.Columns[i].Name)
		return now < 0 || e.fields[now].Nullable
	})
}

// oldIndexes synthesizes an index from the key if the table came from row metadata.
func (e *editor) oldIndexes() []ddl.Index {
	old := e.old
	if len(old.layout.Indexes) > 0 || len(old.Key) == 0 {
		return old.layout.Indexes
	}
	index := ddl.Index{Name: old.Columns[old.Key[0]].Name, Unique: true}
	if old.KeyIsPrimary {
		index.Name = ddl.Primary
	}
	for _, i := range old.Key {
		index.Parts = append(index.Parts, ddl.Part{Column: old.Columns[i].Name})
	}
	return []ddl.Index{index}
}

func (e *editor) keptIndexes() []ddl.Index {
	var kept []ddl.Index
	for _, index := range e.oldIndexes() {
		shadowed := slices.ContainsFunc(e.old.layout.ForeignKeys, func(name string) bool { return sameName(name, index.Name) })
		if e.drops(ddl.DropIndex, index.Name) || index.Unique && !shadowed && e.drops(ddl.DropConstraint, index.Name) {
			continue
		}
		for _, edit := range e.statement.Edits {
			if edit.Action == ddl.RenameIndex && sameName(edit.Name, index.Name) {
				index.Name = edit.To
				break
			}
		}
		parts := index.Parts
		index.Parts, index.Hash = nil, false // MariaDB decides anew, and forgets USING HASH
		for _, part := range parts {
			if part.Column == "" {
				index.Parts = append(index.Parts, part)
			} else if i := e.successor(part.Column); i >= 0 {
				index.Parts = append(index.Parts, e.fields[i].part(part.Prefix))
			}
		}
		if len(index.Parts) > 0 {
			kept = append(kept, index)
		}
	}
	return kept
}

// part returns an index part on f, without a prefix that covers all of it.
func (f *field) part(prefix int) ddl.Part {
	if !isBlob(f.Type) && (!isSizedString(f.Type) || prefix >= f.Length) {
		prefix = 0
	}
	return ddl.Part{Column: f.Name, Prefix: prefix}
}

// withoutNeedlessForeign drops the index of a foreign key that another index can serve.
func withoutNeedlessForeign(indexes []ddl.Index) []ddl.Index {
	serves := func(index, foreign ddl.Index) bool {
		return foreign.Foreign && !index.Fulltext && len(foreign.Parts) <= len(index.Parts) &&
			slices.Equal(foreign.Parts, index.Parts[:len(foreign.Parts)])
	}
	var kept []ddl.Index
	for _, index := range indexes {
		if i := slices.IndexFunc(kept, func(earlier ddl.Index) bool { return serves(index, earlier) || serves(earlier, index) }); i >= 0 {
			if !serves(index, kept[i]) || index.Foreign && len(index.Parts) < len(kept[i].Parts) {
				continue
			}
			kept = slices.Delete(kept, i, i+1)
		}
		kept = append(kept, index)
	}
	return kept
}

func freeName(unnamed ddl.Index, indexes []ddl.Index) string {
	base := unnamed.Parts[0].Column
	if slices.Contains(unnamed.Parts, ddl.Part{}) {
		base = "functional_index"
	}
	name := base
	for n := 2; sameName(name, ddl.Primary) || slices.ContainsFunc(indexes, func(index ddl.Index) bool { return sameName(index.Name, name) }); n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	return name
}

// indexFields returns the columns of an index, without its expressions.
func (e *editor) indexFields(index ddl.Index) []*field {
	var fields []*field
	for _, part := range index.Parts {
		if i := e.named(part.Column); i >= 0 {
			fields = append(fields, e.fields[i])
		}
	}
	return fields
}

// identifies reports whether an index uniquely identifies every row by its columns.
func (e *editor) identifies(index ddl.Index) bool {
	fields := e.indexFields(index)
	return index.Unique && len(fields) == len(index.Parts) && !slices.ContainsFunc(fields, func(f *field) bool { return f.Nullable })
}

// rank gives the order in which the server keeps indexes. Ties stay as they were.
func (e *editor) rank(index ddl.Index) int {
	switch {
	case index.Name == ddl.Primary:
		return 0
	case index.Fulltext && !e.MariaDB:
		return 7
	case !index.Unique:
		return 6
	case index.Hash:
		return 5
	}
	rank := 1
	if !e.identifies(index) {
		rank += 2
	}
	if slices.ContainsFunc(index.Parts, func(part ddl.Part) bool { return part.Prefix > 0 }) {
		rank++
	}
	return rank
}

func (e *editor) setKey(t *Table) {
	i := slices.IndexFunc(e.layout.Indexes, e.identifies)
	if i < 0 {
		return
	}
	index := e.layout.Indexes[i]
	fields := e.indexFields(index)
	for _, period := range e.layout.Periods {
		if sameName(period.Name, index.Period) {
			fields = append(fields, e.fields[e.named(period.End)], e.fields[e.named(period.Start)])
		}
	}
	for _, f := range fields {
		if !f.rowEnd {
			t.Key = append(t.Key, slices.Index(e.fields, f))
		}
	}
	t.KeyIsPrimary = index.Name == ddl.Primary
}

func (e *editor) mayHash(index ddl.Index) bool {
	return e.MariaDB && e.Version >= 100400 && index.Unique && index.Name != ddl.Primary && !e.layout.inMemory()
}

// hashed reports whether MariaDB keeps a key unique through a hidden column.
func (e *editor) hashed(index ddl.Index) bool {
	if !e.mayHash(index) {
		return false
	}
	size := 0
	for i, f := range e.indexFields(index) {
		prefix := index.Parts[i].Prefix
		if isBlob(f.Type) && prefix == 0 && f.Declared != "point" {
			return true
		}
		size += f.keyBytes(prefix)
	}
	if strings.Contains(e.layout.Engine, "myisam") {
		return index.Hash || size > 1000
	}
	return index.Hash || size > 3072
}

// keyBytes is how much of an index entry f takes.
func (f *field) keyBytes(prefix int) int {
	digits := func(n int) int { return n/9*4 + (n%9+1)/2 }
	switch {
	case isBlob(f.Type), isSizedString(f.Type):
		return cmp.Or(prefix, f.Length) * maxBytes(f.Charset)
	case f.Type == change.Decimal:
		return digits(f.Length-f.Scale) + digits(f.Scale)
	case f.Type == change.Bit:
		return (f.Length + 7) / 8
	case f.Type == change.Time, f.Type == change.DateTime, f.Type == change.Timestamp:
		return fixedBytes[f.Type] + (f.Scale+1)/2
	}
	return fixedBytes[f.Type]
}

var fixedBytes = map[change.Type]int{
	change.TinyInt: 1, change.SmallInt: 2, change.MediumInt: 3, change.Int: 4, change.BigInt: 8, change.Year: 1,
	change.Float: 4, change.Double: 8, change.Date: 3, change.Time: 3, change.DateTime: 5, change.Timestamp: 4,
	change.UUID: 16, change.Inet4: 4, change.Inet6: 16, change.Enum: 1, change.Set: 1,
}

func (e *editor) setHashes(t *Table) {
	t.layout.Hashes, t.layout.MaxHashes = 0, 0
	count := 0
	for _, index := range e.layout.Indexes {
		if e.mayHash(index) {
			t.layout.MaxHashes++
		}
		if index.Hash {
			count++
		}
	}
	if e.MariaDB && !e.layout.Complete {
		t.layout.MaxHashes = 64 // the most indexes that a table can have
	}
	t.addHashes(count)
}
