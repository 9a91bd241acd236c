package layout

import (
	"cmp"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// alwaysFits is a record size that any realistic topic accepts, so smaller records need no check.
const alwaysFits = 512

// encodeToFit encodes e. While the records are too large, it omits the largest column
// and encodes e again. Key columns are never omitted. If the records are still too
// large, the sender refuses them.
func (c *encoder) encodeToFit(e *change.Event, topic string, out *change.Buffer) error {
	records, bytes := len(out.Records), len(out.Bytes)
	if err := c.format.Encode(e, out); err != nil {
		return err
	}
	size := largest(out.Records[records:])
	if size <= alwaysFits {
		return nil
	}
	limit, err := c.limit(e, topic)
	if err != nil || size <= limit {
		return err
	}
	smaller := *e
	smaller.Before, smaller.After, smaller.Omitted = slices.Clone(e.Before), slices.Clone(e.After), nil
	for _, column := range columnsBySize(e, c.layout.SendsQuery) {
		omit(&smaller, column)
		out.Records, out.Bytes = out.Records[:records], out.Bytes[:bytes]
		if err := c.format.Encode(&smaller, out); err != nil {
			return err
		}
		if largest(out.Records[records:]) <= limit {
			c.log.Warn("omitted columns from a record that was too large", "table", e.Table.String(),
				"position", e.Tx.Position.String(), "size", size, "limit", limit, "columns", smaller.Omitted)
			break
		}
	}
	return nil
}

// omit removes a column from e. The index after the table's last column means the statement text.
func omit(e *change.Event, column int) {
	if column == len(e.Table.Columns) {
		e.Query, e.Omitted = nil, append(e.Omitted, "__query")
		return
	}
	for _, image := range [][]change.Value{e.Before, e.After} {
		if image != nil {
			image[column] = change.Value{State: change.Absent}
		}
	}
	e.Omitted = append(e.Omitted, e.Table.Columns[column].Name)
}

// fit reports whether the records are known to fit their topic.
func (c *encoder) fit(e *change.Event, topic string, records []change.Record) bool {
	size := largest(records)
	if size <= alwaysFits {
		return true
	}
	limit, err := c.limit(e, topic)
	return err == nil && size <= limit
}

func largest(records []change.Record) int {
	size := 0
	for i := range records {
		size = max(size, RecordSize(&records[i]))
	}
	return size
}

// columnsBySize lists the columns that are worth omitting, largest first.
func columnsBySize(e *change.Event, withQuery bool) []int {
	sizes := make([]int, len(e.Table.Columns))
	if withQuery {
		sizes = append(sizes, len(e.Query))
	}
	for _, image := range [][]change.Value{e.Before, e.After} {
		for column, value := range image {
			sizes[column] += len(value.Data)
		}
	}
	var columns []int
	for column, size := range sizes {
		if size > 0 && !slices.Contains(e.Table.Key, column) {
			columns = append(columns, column)
		}
	}
	slices.SortStableFunc(columns, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	return columns
}
