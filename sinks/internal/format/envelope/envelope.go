// Package envelope is the json format: Debezium's envelope, with values that a
// person can read.
package envelope

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

type encoder struct {
	options format.Options
	tables  format.Cache[table]
	source  source
}

// table is what all of one table's messages share.
type table struct {
	fields   []format.Field
	key      format.Key
	names    []byte           // see appendNames
	template *direct.Template // nil if EncodeDirect declines the table
}

// NewEncoder returns an encoder for one goroutine.
func NewEncoder(options format.Options) change.Encoder {
	return &encoder{options: options, tables: format.NewCache(func(t *change.Table) *table {
		fields := format.Fields(t, options)
		return &table{
			fields:   fields,
			template: newTemplate(fields, t.Key),
			key:      format.NewKey(t, t.Key, options),
			names:    appendNames(nil, options.Shard, t.TableName),
		}
	})}
}

func (enc *encoder) Encode(e *change.Event, out *change.Buffer) error {
	switch e.Op {
	case change.Insert, change.Update, change.Delete, change.Read:
		t := enc.tables.Get(e.Table)
		var space [2]format.Row
		rows := format.Split(e, t.key.Columns, &space)
		for i := range rows {
			start := len(out.Bytes)
			out.Bytes = enc.appendRow(out.Bytes, e, t, &rows[i])
			t.key.Add(out, e, &rows[i], start)
		}
	case change.DDL:
		start := len(out.Bytes)
		out.Bytes = enc.appendDDL(out.Bytes, e)
		out.Add(e, nil, format.Tail(out, start))
	}
	return nil
}

func (enc *encoder) appendRow(dst []byte, e *change.Event, t *table, row *format.Row) []byte {
	dst = t.appendImage(appendOp(dst, row.Op), row.Before)
	dst = t.appendImage(append(dst, direct.Between...), row.After)
	dst = enc.appendOrigin(dst, e, t, row.Seq)
	if len(e.Omitted) > 0 {
		dst = format.AppendStrings(append(dst, `,"omitted":`...), e.Omitted)
	}
	return append(dst, '}')
}

// appendOrigin appends what follows a row's images.
func (enc *encoder) appendOrigin(dst []byte, e *change.Event, t *table, seq uint64) []byte {
	dst = enc.source.append(append(dst, t.names...), e.Tx, seq)
	if enc.options.Query {
		dst = append(dst[:len(dst)-1], `,"query":`...) // reopen source
		if query := enc.options.QueryOf(e); len(query) > 0 {
			dst = append(format.AppendText(dst, query), '}')
		} else {
			dst = append(dst, "null}"...)
		}
	}
	if enc.options.Block {
		dst = format.AppendBlock(dst, e, seq)
	}
	return dst
}

// appendOp begins a row's message, up to its before image.
func appendOp(dst []byte, op change.Op) []byte {
	return append(append(append(dst, `{"op":"`...), byte(op)), `","before":`...)
}

func (enc *encoder) appendDDL(dst []byte, e *change.Event) []byte {
	dst = format.AppendString(append(dst, `{"op":"ddl","sql":`...), e.Statement.SQL)
	dst = enc.source.append(appendNames(dst, enc.options.Shard, e.Statement.Target), e.Tx, e.Seq)
	return append(dst, '}')
}

func (t *table) appendImage(dst []byte, image []change.Value) []byte {
	if image == nil {
		return append(dst, "null"...)
	}
	start := len(dst)
	for i := range t.fields {
		if field, v := &t.fields[i], &image[i]; v.State != change.Absent {
			dst = field.AppendValue(append(dst, field.Label...), v)
		}
	}
	return jsontext.CloseObject(dst, start)
}

// appendNames opens the source member, which source.append completes.
func appendNames(dst []byte, shard string, name change.TableName) []byte {
	dst = append(dst, `,"source":{`...)
	if shard != "" {
		dst = append(format.AppendString(append(dst, `"shard":`...), shard), ',')
	}
	dst = format.AppendString(append(dst, `"db":`...), name.Database)
	if name.Name == "" {
		return append(dst, `,"table":null`...)
	}
	return format.AppendString(append(dst, `,"table":`...), name.Name)
}

// source holds the text around seq for the latest transaction.
type source struct {
	tx                  change.Transaction // a copy, because the pipeline reuses its own
	beforeSeq, afterSeq []byte
	gtid                []byte
}

func (s *source) append(dst []byte, tx *change.Transaction, seq uint64) []byte {
	if s.tx != *tx || s.beforeSeq == nil {
		s.render(tx)
	}
	return append(jsontext.AppendUint(append(dst, s.beforeSeq...), seq), s.afterSeq...)
}

func (s *source) render(tx *change.Transaction) {
	s.tx = *tx
	text := jsontext.AppendUint(append(s.beforeSeq[:0], `,"server_id":`...), uint64(tx.ServerID))
	text = format.AppendString(append(text, `,"file":`...), tx.Position.File)
	text = jsontext.AppendUint(append(text, `,"pos":`...), tx.Position.Offset)
	if tx.GTID.IsZero() {
		text = append(text, `,"gtid":null`...)
	} else {
		s.gtid = tx.GTID.Append(s.gtid[:0])
		text = format.AppendText(append(text, `,"gtid":`...), s.gtid)
	}
	s.beforeSeq = append(text, `,"seq":`...)
	text = jsontext.AppendInt(append(s.afterSeq[:0], `,"ts_ms":`...), max(tx.Time.UnixMilli(), 0))
	s.afterSeq = append(text, '}')
}
