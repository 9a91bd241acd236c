package debezium

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

const commonSchemas = "io.debezium.connector.common."

var (
	transactionKey = connect.Schema{Type: connect.Struct, Name: commonSchemas + "TransactionMetadataKey", Version: 1, Fields: []connect.Schema{
		required("id", connect.String),
	}}
	transactionValue = connect.Schema{Type: connect.Struct, Name: commonSchemas + "TransactionMetadataValue", Version: 1, Fields: []connect.Schema{
		required("status", connect.String),
		required("id", connect.String),
		optional("event_count", connect.Int64),
		{Field: "data_collections", Type: connect.Array, Optional: true, Items: &connect.Schema{
			Type: connect.Struct, Optional: true, Name: "event.collection", Version: 1,
			Fields: []connect.Schema{required("data_collection", connect.String), required("event_count", connect.Int64)},
		}},
		required("ts_ms", connect.Int64),
	}}

	heartbeatKey = connect.Schema{Type: connect.Struct, Name: commonSchemas + "ServerNameKey", Version: 1, Fields: []connect.Schema{
		required("serverName", connect.String),
	}}
	heartbeatValue = connect.Schema{Type: connect.Struct, Name: commonSchemas + "Heartbeat", Version: 1, Fields: []connect.Schema{
		required("ts_ms", connect.Int64),
	}}

	statusBegin, statusEnd = connect.Text("BEGIN"), connect.Text("END")
)

// metadataEncoder writes the messages of the transaction topic and of the heartbeat topic.
type metadataEncoder struct {
	*encoder
	serverName              connect.Value
	transactions, heartbeat writers
}

// writers holds the writers for one kind of message. They are zero until the first message.
type writers struct{ key, value connect.Writer }

// NewMetadataEncoder returns an encoder of Begin, Commit and Heartbeat for one goroutine.
// The converter is given the zero name.
func NewMetadataEncoder(options Options, converter connect.Converter) change.Encoder {
	return &metadataEncoder{encoder: newEncoder(options, converter), serverName: connect.Text(options.Prefix)}
}

func (enc *metadataEncoder) Encode(e *change.Event, out *change.Buffer) error {
	defer enc.space.reset()
	millis := connect.Number(max(e.Tx.Time.UnixMilli(), 0))
	if e.Op == change.Heartbeat {
		if err := enc.prepare(&enc.heartbeat, &heartbeatKey, &heartbeatValue); err != nil {
			return err
		}
		return enc.addMessage(out, e, enc.heartbeat, enc.space.structOf(enc.serverName), enc.space.structOf(millis))
	}
	if e.Numbering == nil || e.Op != change.Begin && e.Op != change.Commit {
		return nil
	}
	if err := enc.prepare(&enc.transactions, &transactionKey, &transactionValue); err != nil {
		return err
	}
	id, status, count, collections := connect.Data(e.Numbering.ID()), statusBegin, connect.Null, connect.Null
	if e.Op == change.Commit {
		total, tables := e.Numbering.Counts()
		status, count, collections = statusEnd, connect.Number(int64(total)), enc.collections(tables)
	}
	return enc.addMessage(out, e, enc.transactions, enc.space.structOf(id), enc.space.structOf(status, id, count, collections, millis))
}

func (enc *metadataEncoder) collections(tables []change.TableRows) connect.Value {
	w := &enc.space
	items := w.take(len(tables))
	for i, table := range tables {
		name := w.keep(append(append(append(w.bytes, table.Database...), '.'), table.Name...))
		items[i] = w.structOf(connect.Data(name), connect.Number(int64(table.Rows)))
	}
	return connect.Of(items...)
}

// prepare makes the writers of messages that belong to no table, once.
func (enc *encoder) prepare(w *writers, key, value *connect.Schema) error {
	if w.value != nil {
		return nil
	}
	writeKey, keyErr := enc.converter(change.TableName{}, connect.KeyPart, key)
	writeValue, valueErr := enc.converter(change.TableName{}, connect.ValuePart, value)
	if err := errors.Join(keyErr, valueErr); err != nil {
		return err
	}
	*w = writers{writeKey, writeValue}
	return nil
}

func (enc *metadataEncoder) addMessage(out *change.Buffer, e *change.Event, w writers, key, value connect.Value) error {
	keyBytes, err := enc.write(out, w.key, key)
	if err != nil {
		return err
	}
	valueBytes, err := enc.write(out, w.value, value)
	if err != nil {
		return err
	}
	out.Add(e, keyBytes, valueBytes)
	return nil
}

// block assigns a number to the message that has this Seq, and returns its envelope's
// member "transaction".
func (enc *encoder) block(e *change.Event, seq uint64) connect.Value {
	if e.Numbering == nil {
		return connect.Null
	}
	total, inTable := e.Numbering.Number(e.Table.TableName, seq)
	return enc.space.structOf(connect.Data(e.Numbering.ID()), connect.Number(int64(total)), connect.Number(int64(inTable)))
}
