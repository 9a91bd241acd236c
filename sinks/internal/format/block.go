package format

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// AppendBlock assigns a number to the message that has this Seq, and appends Debezium's
// member "transaction". Its value is null for a row that belongs to no transaction.
func AppendBlock(dst []byte, e *change.Event, seq uint64) []byte {
	if e.Numbering == nil {
		return append(dst, `,"transaction":null`...)
	}
	total, inTable := e.Numbering.Number(e.Table.TableName, seq)
	dst = AppendText(append(dst, `,"transaction":{"id":`...), e.Numbering.ID())
	dst = jsontext.AppendUint(append(dst, `,"total_order":`...), total)
	return append(jsontext.AppendUint(append(dst, `,"data_collection_order":`...), inTable), '}')
}
