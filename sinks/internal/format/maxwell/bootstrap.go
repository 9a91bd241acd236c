package maxwell

import (
	"strconv"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// encodeMarker writes bootstrap-start or bootstrap-complete. To Maxwell the first is a row
// whose columns are all null, and the second is a row of a table with no key.
func (enc *encoder) encodeMarker(e *change.Event, out *change.Buffer) {
	definition, kind := e.Table, "bootstrap-start"
	if e.Op == change.SnapshotEnd {
		definition, kind = &change.Table{TableName: e.Table.TableName}, "bootstrap-complete"
	}
	t, row := newTable(definition, &enc.Options), &format.Row{After: make([]change.Value, len(definition.Columns))}
	for i := range row.After {
		row.After[i].State = change.Null
	}
	start := len(out.Bytes)
	out.Bytes = t.appendKey(out.Bytes, row)
	key := format.Tail(out, start)

	start = len(out.Bytes)
	dst := append(append(append(out.Bytes, t.names...), `,"type":"`...), kind...)
	dst = strconv.AppendInt(append(dst, `","ts":`...), time.Now().Unix(), 10)
	out.Bytes = append(enc.appendOutputs(dst, t, row), `,"data":{}}`...)
	out.Add(e, key, format.Tail(out, start))
}
