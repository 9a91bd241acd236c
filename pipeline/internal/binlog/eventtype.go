package binlog

import "strconv"

// EventType says how an event's body is read.
type EventType uint8

// MySQL's events. MariaDB shares those up to HeartbeatEvent, and XAPrepareEvent.
const (
	StartV3Event            EventType = 1
	QueryEvent              EventType = 2
	StopEvent               EventType = 3
	RotateEvent             EventType = 4
	IntVarEvent             EventType = 5
	LoadEvent               EventType = 6
	SlaveEvent              EventType = 7
	CreateFileEvent         EventType = 8
	AppendBlockEvent        EventType = 9
	ExecLoadEvent           EventType = 10
	DeleteFileEvent         EventType = 11
	NewLoadEvent            EventType = 12
	RandEvent               EventType = 13
	UserVarEvent            EventType = 14
	FormatEvent             EventType = 15
	XIDEvent                EventType = 16
	BeginLoadQueryEvent     EventType = 17
	ExecuteLoadQueryEvent   EventType = 18
	TableMapEvent           EventType = 19
	WriteRowsV1Event        EventType = 23
	UpdateRowsV1Event       EventType = 24
	DeleteRowsV1Event       EventType = 25
	IncidentEvent           EventType = 26
	HeartbeatEvent          EventType = 27
	IgnorableEvent          EventType = 28
	RowsQueryEvent          EventType = 29
	WriteRowsEvent          EventType = 30
	UpdateRowsEvent         EventType = 31
	DeleteRowsEvent         EventType = 32
	GTIDEvent               EventType = 33
	AnonymousGTIDEvent      EventType = 34
	PreviousGTIDsEvent      EventType = 35
	TransactionContextEvent EventType = 36
	ViewChangeEvent         EventType = 37
	XAPrepareEvent          EventType = 38
	PartialUpdateRowsEvent  EventType = 39
	PayloadEvent            EventType = 40
	HeartbeatV2Event        EventType = 41
	TaggedGTIDEvent         EventType = 42
)

// MariaDB's own events.
const (
	MariaAnnotateRowsEvent           EventType = 160
	MariaCheckpointEvent             EventType = 161
	MariaGTIDEvent                   EventType = 162
	MariaGTIDListEvent               EventType = 163
	MariaStartEncryptionEvent        EventType = 164
	MariaCompressedQueryEvent        EventType = 165
	MariaCompressedWriteRowsV1Event  EventType = 166
	MariaCompressedUpdateRowsV1Event EventType = 167
	MariaCompressedDeleteRowsV1Event EventType = 168
	MariaCompressedWriteRowsEvent    EventType = 169
	MariaCompressedUpdateRowsEvent   EventType = 170
	MariaCompressedDeleteRowsEvent   EventType = 171
)

var eventNames = [256]string{
	StartV3Event:                     "START_V3",
	QueryEvent:                       "QUERY",
	StopEvent:                        "STOP",
	RotateEvent:                      "ROTATE",
	IntVarEvent:                      "INTVAR",
	LoadEvent:                        "LOAD",
	SlaveEvent:                       "SLAVE",
	CreateFileEvent:                  "CREATE_FILE",
	AppendBlockEvent:                 "APPEND_BLOCK",
	ExecLoadEvent:                    "EXEC_LOAD",
	DeleteFileEvent:                  "DELETE_FILE",
	NewLoadEvent:                     "NEW_LOAD",
	RandEvent:                        "RAND",
	UserVarEvent:                     "USER_VAR",
	FormatEvent:                      "FORMAT_DESCRIPTION",
	XIDEvent:                         "XID",
	BeginLoadQueryEvent:              "BEGIN_LOAD_QUERY",
	ExecuteLoadQueryEvent:            "EXECUTE_LOAD_QUERY",
	TableMapEvent:                    "TABLE_MAP",
	WriteRowsV1Event:                 "WRITE_ROWS_V1",
	UpdateRowsV1Event:                "UPDATE_ROWS_V1",
	DeleteRowsV1Event:                "DELETE_ROWS_V1",
	IncidentEvent:                    "INCIDENT",
	HeartbeatEvent:                   "HEARTBEAT",
	IgnorableEvent:                   "IGNORABLE",
	RowsQueryEvent:                   "ROWS_QUERY",
	WriteRowsEvent:                   "WRITE_ROWS",
	UpdateRowsEvent:                  "UPDATE_ROWS",
	DeleteRowsEvent:                  "DELETE_ROWS",
	GTIDEvent:                        "GTID",
	AnonymousGTIDEvent:               "ANONYMOUS_GTID",
	PreviousGTIDsEvent:               "PREVIOUS_GTIDS",
	TransactionContextEvent:          "TRANSACTION_CONTEXT",
	ViewChangeEvent:                  "VIEW_CHANGE",
	XAPrepareEvent:                   "XA_PREPARE",
	PartialUpdateRowsEvent:           "PARTIAL_UPDATE_ROWS",
	PayloadEvent:                     "TRANSACTION_PAYLOAD",
	HeartbeatV2Event:                 "HEARTBEAT_V2",
	TaggedGTIDEvent:                  "GTID_TAGGED",
	MariaAnnotateRowsEvent:           "ANNOTATE_ROWS",
	MariaCheckpointEvent:             "BINLOG_CHECKPOINT",
	MariaGTIDEvent:                   "MARIADB_GTID",
	MariaGTIDListEvent:               "GTID_LIST",
	MariaStartEncryptionEvent:        "START_ENCRYPTION",
	MariaCompressedQueryEvent:        "QUERY_COMPRESSED",
	MariaCompressedWriteRowsV1Event:  "WRITE_ROWS_COMPRESSED_V1",
	MariaCompressedUpdateRowsV1Event: "UPDATE_ROWS_COMPRESSED_V1",
	MariaCompressedDeleteRowsV1Event: "DELETE_ROWS_COMPRESSED_V1",
	MariaCompressedWriteRowsEvent:    "WRITE_ROWS_COMPRESSED",
	MariaCompressedUpdateRowsEvent:   "UPDATE_ROWS_COMPRESSED",
	MariaCompressedDeleteRowsEvent:   "DELETE_ROWS_COMPRESSED",
}

func (t EventType) String() string {
	if name := eventNames[t]; name != "" {
		return name
	}
	return "type " + strconv.Itoa(int(t))
}

// IsRows reports whether ParseRows reads the event.
func (t EventType) IsRows() bool { return rowsKinds[t].op != 0 }

// IsInert reports whether the event is known to change no table and to neither
// begin nor end a transaction. Some only prepare a statement that follows them.
func (t EventType) IsInert() bool {
	switch t {
	case StopEvent, IgnorableEvent, RowsQueryEvent, TransactionContextEvent, ViewChangeEvent,
		IntVarEvent, RandEvent, UserVarEvent, BeginLoadQueryEvent, AppendBlockEvent, DeleteFileEvent,
		MariaAnnotateRowsEvent, MariaCheckpointEvent, MariaStartEncryptionEvent:
		return true
	}
	return false
}
