package debezium

import (
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

// Members of source.
const (
	sourceVersion = iota
	sourceConnector
	sourceName
	sourceMillis
	sourceSnapshot
	sourceDatabase
	sourceSequence
	sourceMicros
	sourceNanos
	sourceTable
	sourceServerID
	sourceGTID
	sourceFile
	sourcePosition
	sourceRow
	sourceThread
	sourceQuery
	sourceMembers
)

var (
	streamed = connect.Text("false")
	// Millrace snapshots tables in chunks while it streams, which Debezium calls incremental.
	copied = connect.Text("incremental")
)

var sourceFields = [sourceMembers]connect.Schema{
	sourceVersion:   required("version", connect.String),
	sourceConnector: required("connector", connect.String),
	sourceName:      required("name", connect.String),
	sourceMillis:    required("ts_ms", connect.Int64),
	sourceSnapshot: {
		Field: "snapshot", Type: connect.String, Optional: true, Name: enumName, Version: 1, Default: &streamed,
		Parameters: []connect.Parameter{allowed(strings.Fields("true first first_in_data_collection last_in_data_collection last false incremental")...)},
	},
	sourceDatabase: required("db", connect.String),
	sourceSequence: optional("sequence", connect.String),
	sourceMicros:   optional("ts_us", connect.Int64),
	sourceNanos:    optional("ts_ns", connect.Int64),
	sourceTable:    optional("table", connect.String),
	sourceServerID: required("server_id", connect.Int64),
	sourceGTID:     optional("gtid", connect.String),
	sourceFile:     required("file", connect.String),
	sourcePosition: required("pos", connect.Int64),
	sourceRow:      required("row", connect.Int32),
	sourceThread:   optional("thread", connect.Int64),
	sourceQuery:    optional("query", connect.String),
}

func required(field string, t connect.Type) connect.Schema {
	return connect.Schema{Field: field, Type: t}
}

func optional(field string, t connect.Type) connect.Schema {
	return connect.Schema{Field: field, Type: t, Optional: true}
}

// connectorName returns the name of one of the connector's own schemas.
func (o *Options) connectorName(name string) string {
	return "io.debezium.connector." + o.Connector + "." + name
}

func (o *Options) sourceSchema() connect.Schema {
	return connect.Schema{Field: "source", Type: connect.Struct, Name: o.connectorName("Source"), Version: 1, Fields: sourceFields[:]}
}

// source is the envelope's source field. It is updated in place for each event.
type source struct {
	members    [sourceMembers]connect.Value
	file, gtid []byte
}

func newSource(o *Options) source {
	return source{members: [sourceMembers]connect.Value{
		sourceVersion: connect.Text(Release), sourceConnector: connect.Text(o.Connector), sourceName: connect.Text(o.Prefix),
		sourceSequence: connect.Null,
	}}
}

// of returns the source of e, which is valid until the next call.
func (s *source) of(e *change.Event, database, table *connect.Value) connect.Value {
	m, tx := &s.members, e.Tx
	s.file, s.gtid = append(s.file[:0], tx.Position.File...), tx.GTID.Append(s.gtid[:0])
	micros := max(tx.Time.UnixMicro(), 0)
	m[sourceSnapshot], m[sourcePosition] = streamed, connect.Number(int64(e.Origin.Offset))
	m[sourceGTID], m[sourceThread], m[sourceQuery] = connect.Null, connect.Null, connect.Null
	switch {
	case e.Op == change.Read:
		m[sourceSnapshot], m[sourcePosition] = copied, connect.Number(int64(tx.Position.Offset))
	case e.Op == change.DDL:
		micros -= micros % 1000
	case tx.Thread != 0:
		m[sourceThread] = connect.Number(int64(tx.Thread))
	}
	if !tx.GTID.IsZero() {
		m[sourceGTID] = connect.Data(s.gtid)
	}
	m[sourceMillis], m[sourceMicros], m[sourceNanos] = connect.Number(micros/1000), connect.Number(micros), connect.Number(micros*1000)
	m[sourceDatabase], m[sourceTable] = *database, *table
	m[sourceServerID] = connect.Number(int64(tx.ServerID))
	m[sourceFile], m[sourceRow] = connect.Data(s.file), connect.Number(int64(e.Origin.Index))
	return connect.Of(m[:]...)
}
