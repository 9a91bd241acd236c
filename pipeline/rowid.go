package pipeline

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// rowIDName is the column that Aliyun's RDS appends to a table with no primary key. SELECT
// does not show it, so it is in no definition and no message, and the table stays keyless.
const rowIDName = "__#alibaba_rds_row_id#__"

// definedWidth is the number of a table map's columns that a definition must account
// for. Without row metadata the row id looks like a BIGINT that unlogged DDL has added,
// so it is assumed only for a server that is known to have row ids.
func (t *tables) definedWidth(m *binlog.TableMap, definition *schema.Table) int {
	if m.Width() != len(definition.Columns)+1 {
		return m.Width()
	}
	last, assumed := m.LastColumn(), t.hiddenRowIDs && !definition.KeyIsPrimary
	if last.Name == rowIDName || assumed && last.Name == "" && last.Type == change.BigInt {
		return m.Width() - 1
	}
	return m.Width()
}

// withoutRowID removes the row id from the columns and the key in row metadata.
func withoutRowID(columns []change.Column, key []int) ([]change.Column, []int) {
	last := len(columns) - 1
	if last < 1 || columns[last].Name != rowIDName {
		return columns, key
	}
	if slices.Contains(key, last) {
		key = nil
	}
	return columns[:last], key
}
