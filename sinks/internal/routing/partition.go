package routing

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
	"github.com/millrace-cdc/millrace/sinks/internal/format/maxwell"
)

// Partitioner is a family of hashes.
type Partitioner uint8

// Values of Partitioner.
const (
	Java Partitioner = iota
	CanalHash
	CanalHashNoDatabase
	MaxwellHash
	MaxwellMurmur3
)

// IsMaxwell reports whether p is one of Maxwell's.
func (p Partitioner) IsMaxwell() bool { return p == MaxwellHash || p == MaxwellMurmur3 }

// By is what a partition depends on. Zero means unset.
type By uint8

// Values of By.
const (
	ByKey By = iota + 1
	ByColumns
	ByTable
	ByDatabase
	Fixed
)

// Partitioning chooses a row's partition.
type Partitioning struct {
	By      By
	Columns []string
	// Fallback, if set, allows a table to lack Columns, and applies to a table that has none of them.
	Fallback  By
	Partition uint32
}

var maxwellBy = map[By]maxwell.PartitionBy{
	ByKey: maxwell.ByPrimaryKey, ByColumns: maxwell.ByColumns, ByTable: maxwell.ByTable, ByDatabase: maxwell.ByDatabase,
}

// A rowHash reads only the columns of image that it was made for. It is not safe for concurrent use.
type rowHash func(key []byte, image []change.Value) uint32

// newHash returns the hash of a table's rows. Columns are those of ByColumns, or the key's.
func (r *Router) newHash(s *settings, by By, table *change.Table, columns []int) rowHash {
	if by == Fixed {
		return func([]byte, []change.Value) uint32 { return s.Partitioning.Partition }
	}
	var hash rowHash
	switch {
	case r.Partitioner == Java:
		hash = javaHash(by, table, columns)
	case r.Partitioner.IsMaxwell():
		h := maxwell.Hasher{By: maxwellBy[by], Fallback: maxwellBy[s.Partitioning.Fallback], Murmur3: r.Partitioner == MaxwellMurmur3}
		hash = func(_ []byte, image []change.Value) uint32 { return h.Hash(table, columns, image) }
	default:
		h := canal.Hasher{ByTable: by == ByTable, Database: r.Partitioner == CanalHash, Zone: r.Zone, ShortDecimals: r.ShortDecimals}
		if by == ByDatabase || by == ByKey && !table.KeyIsPrimary {
			columns = nil
		}
		hash = func(_ []byte, image []change.Value) uint32 { return h.Hash(table, columns, image) }
	}
	if count := s.PartitionCount; count > 0 {
		return func(key []byte, image []change.Value) uint32 { return hash(key, image) % count }
	}
	return hash
}

// javaHash hashes column values but not column names, so that tables can be
// co-partitioned by columns with different names.
func javaHash(by By, table *change.Table, columns []int) rowHash {
	switch by {
	case ByKey:
		if len(table.Key) == 0 { // Maxwell gives each such row a random key
			return func([]byte, []change.Value) uint32 { return Hash(nil) }
		}
		return func(key []byte, _ []change.Value) uint32 { return Hash(key) }
	case ByTable:
		hash := Hash([]byte(table.Name))
		return func([]byte, []change.Value) uint32 { return hash }
	case ByDatabase:
		hash := Hash([]byte(table.Database))
		return func([]byte, []change.Value) uint32 { return hash }
	}
	fields, text := format.Fields(table, format.Options{}), []byte{}
	return func(_ []byte, image []change.Value) uint32 {
		text = text[:0]
		for i, column := range columns {
			if i > 0 {
				text = append(text, 0)
			}
			text = AppendPlain(text, &fields[column], &image[column])
		}
		return Hash(text)
	}
}

// AppendPlain appends a number's digits, or any other value's own text or bytes.
func AppendPlain(dst []byte, field *format.Field, v *change.Value) []byte {
	if v.State == change.Present && field.Type <= change.Double {
		return field.AppendValue(dst, v)
	}
	return append(dst, v.Data...)
}

// DDLHash partitions a statement about a table or database as Canal or Maxwell would.
func (r *Router) DDLHash(name change.TableName) uint32 {
	s, by := r.lookUp(name), ByDatabase
	switch {
	case r.Partitioner != Java && s.Partitioning.By == Fixed:
		return s.Partitioning.Partition
	case !r.Partitioner.IsMaxwell():
		return 0
	case s.Partitioning.By == ByTable && name.Name != "":
		by = ByTable
	}
	return r.newHash(&s, by, &change.Table{TableName: name}, nil)(nil, nil)
}
