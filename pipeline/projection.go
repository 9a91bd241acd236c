package pipeline

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/condition"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// projection is a table's definition as the sinks see it. It is immutable.
type projection struct {
	definition *schema.Table
	// stored has the captured columns as the server defines them. table has them after masking.
	stored, table *change.Table
	masks         []maskedColumn
	// read has the columns of stored, followed by those that only row filters read. Row
	// images have all of them until they are encoded.
	read           []change.Column
	tests          []*condition.Test
	skipsUnchanged bool
	// wanted lists the definition's columns that are decoded.
	wanted []int
	// rowEnd is the index in wanted of a system-versioned table's ROW END column, or -1. If
	// hidesRowEnd is true, that column is decoded but is not in table.
	rowEnd      int
	hidesRowEnd bool
	// doubts are the ENUM and SET labels whose text is uncertain. Their columns are indexes into read.
	doubts []schema.Label
	// err, if set, is why rows cannot be delivered with this filter.
	err error
	// chunkYield is the encoded size per unit of cost in the last chunk, or 0 before the first chunk.
	chunkYield ratio
}

func project(name change.TableName, definition *schema.Table, own Filter, lineage *schema.Lineage) *projection {
	filter := inheriting{own, lineage}
	table := &change.Table{TableName: name, KeyIsPrimary: definition.KeyIsPrimary}
	p := &projection{definition: definition, stored: table, table: table, rowEnd: -1}
	var shown []int
	for i, column := range definition.Columns {
		show := (definition.Internal == nil || !definition.Internal[i]) && filter.Column(name, column.Name, slices.Contains(definition.Key, i))
		if i == definition.RowEnd {
			p.rowEnd, p.hidesRowEnd = len(p.wanted), !show
		}
		if show || i == definition.RowEnd {
			p.wanted = append(p.wanted, i)
		}
		if show {
			shown, table.Columns = append(shown, i), append(table.Columns, column)
		}
	}
	p.read = table.Columns
	read, unsuited := p.filterRows(own, shown)
	for _, label := range definition.Doubtful {
		if place := slices.Index(read, label.Column); place >= 0 {
			p.doubts = append(p.doubts, schema.Label{Column: place, Index: label.Index})
		}
	}
	for _, i := range definition.Key {
		place := slices.Index(shown, i)
		if place < 0 {
			table.Key, p.err = nil, fmt.Errorf("column %s.%s is in the key, which every message needs, but the column filter removes it; "+
				"keep the column or exclude the table", name, definition.Columns[i].Name)
			break
		}
		table.Key = append(table.Key, place)
	}
	p.mask(filter)
	if p.err == nil {
		p.err = cmp.Or(filter.checkDoubts(table), unsuited)
	}
	return p
}

func (p *projection) mask(filter Filter) {
	masked := *p.stored
	masked.Columns = slices.Clone(masked.Columns)
	for i, column := range masked.Columns {
		mask := filter.Mask(masked.TableName, column.Name)
		if mask == nil {
			continue
		}
		if mask.HashKey == nil && slices.Contains(masked.Key, i) {
			p.err = fmt.Errorf("column %s.%s is in the key, and its mask would give different rows the same key; mask it with a hash",
				masked.TableName, column.Name)
		}
		masked.Columns[i], p.masks, p.table = mask.column(column), append(p.masks, maskedColumn{i, mask}), &masked
	}
}

// checkLabels refuses to deliver a label that the server may have misprinted.
func (p *projection) checkLabels(image []change.Value) error {
	for _, label := range p.doubts {
		column := &p.read[label.Column]
		if label.Column < len(image) && usesLabel(column.Type, image[label.Column].Num, label.Index) {
			return fmt.Errorf("label %d of column %s contains a ?, which may stand for a character that SHOW CREATE TABLE cannot print; "+
				"while some row has that value, %s", label.Index+1, column.Name, rereadAdvice(p.table.TableName))
		}
	}
	return nil
}

func usesLabel(kind change.Type, number uint64, index int) bool {
	if kind == change.Set {
		return number>>index&1 == 1
	}
	return number == uint64(index)+1
}

// captured removes the columns that only row filters read.
func (p *projection) captured(image []change.Value) []change.Value {
	return image[:min(len(image), len(p.stored.Columns))]
}

// rowCost is the approximate size of a message without its columns.
const rowCost = 64

// cost estimates the encoded size of rows. Their binlog size alone would not do: a row
// of NULLs is a few bytes in the binlog, but has a name for each column in JSON.
func (p *projection) cost(bytes, rows int) int { return bytes + rows*(rowCost+4*len(p.wanted)) }

// current returns the image of a system-versioned row, or nil if it is history.
func (p *projection) current(image []change.Value, scratch *[]change.Value) []change.Value {
	if image == nil || !isOpenEnded(image[p.rowEnd]) {
		return nil
	}
	if p.hidesRowEnd {
		*scratch = slices.Delete(append((*scratch)[:0], image...), p.rowEnd, p.rowEnd+1)
		return *scratch
	}
	return image
}

// isOpenEnded recognises the greatest TIMESTAMP (before and since MariaDB 11.5)
// and the greatest transaction id. An update that leaves the column out of its
// image has not closed the row.
func isOpenEnded(end change.Value) bool {
	return end.State == change.Absent || end.Num == math.MaxUint64 ||
		string(end.Data) == "2038-01-19 03:14:07.999999" || string(end.Data) == "2106-02-07 06:28:15.999999"
}
