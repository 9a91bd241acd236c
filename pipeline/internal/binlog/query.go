package binlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// Query is a logged statement and the session settings that it ran under.
type Query struct {
	SQL       []byte // in the character set of ClientCollation
	Database  []byte // the session's default, in UTF-8
	Thread    uint32
	ErrorCode uint16
	SQLMode   uint64

	// Collations are 0 where they are not logged.
	ClientCollation, ConnectionCollation, ServerCollation uint16
	// DatabaseCollation is logged only if it is not that of Database.
	DatabaseCollation uint16
	// TimeZone is logged only if the statement used it.
	TimeZone []byte

	// ExplicitTimestampDefaults is explicit_defaults_for_timestamp, or nil if
	// the event does not say. MySQL says only where it matters; for MariaDB see
	// Format.FlagsTimestampDefaults. What it points to must not be changed.
	ExplicitTimestampDefaults *bool

	Alter AlterPhase

	// Direct is true if the event lists the databases that it updates (MySQL) or has an XID
	// (MariaDB since 10.6). A client's CREATE TABLE does. The one that the server writes
	// for ... SELECT, or for LIKE a temporary table, does not.
	Direct bool
	// Atomic is true if the event has the XID of MySQL 8's atomic DDL.
	Atomic bool
}

// AlterPhase tells apart the copies of an ALTER TABLE that MariaDB logs under
// binlog_alter_two_phase. It is zero for any other statement.
type AlterPhase uint8

// The statement is logged when it starts, and again with its outcome. The
// values are MariaDB's flags.
const (
	AlterStart    AlterPhase = 2
	AlterCommit   AlterPhase = 4
	AlterRollback AlterPhase = 8
)

// TakesEffect is false for the copies of a statement that change nothing.
func (p AlterPhase) TakesEffect() bool { return p&(AlterStart|AlterRollback) == 0 }

// readAlterPhase reads the fields that MariaDB's extra flags announce.
func readAlterPhase(c *cursor, flags uint64) AlterPhase {
	phase := AlterPhase(flags) & (AlterStart | AlterCommit | AlterRollback)
	if phase&(AlterCommit|AlterRollback) != 0 {
		c.take(8) // the sequence number of the start
	}
	return phase
}

// ParseQuery reads a QueryEvent, an ExecuteLoadQueryEvent or a
// MariaCompressedQueryEvent. Only the last allocates.
func ParseQuery(t EventType, body []byte) (Query, error) {
	c := cursor{rest: body}
	q := Query{Thread: uint32(c.uint(4))}
	c.take(4) // how long it ran
	databaseSize := c.uint(1)
	q.ErrorCode = uint16(c.uint(2))
	statusSize := c.uint(2)
	if t == ExecuteLoadQueryEvent {
		c.take(13) // the file's id, where its name stands, what to do with duplicates
	}
	status := cursor{rest: c.take(statusSize)}
	q.readStatus(&status)
	q.Database = c.take(databaseSize)
	if terminator := c.uint(1); terminator != 0 || c.failed || status.failed {
		return Query{}, damaged(t)
	}
	q.SQL = c.rest
	if t == MariaCompressedQueryEvent {
		var err error
		if q.SQL, err = inflateEvent(nil, c.rest); err != nil {
			return Query{}, fmt.Errorf("damaged %s event: %w", t, err)
		}
	}
	return q, nil
}

// ParseBegin recognises the QueryEvent of a plain BEGIN, which opens most transactions, and
// returns its Query.Thread. Unlike ParseQuery it skips the session's settings.
func ParseBegin(body []byte) (thread uint32, ok bool) {
	const fixedSize, databaseSizeOffset, statusSizeOffset, ending = 13, 8, 11, "\x00BEGIN"
	if len(body) < fixedSize {
		return 0, false
	}
	at := fixedSize + int(binary.LittleEndian.Uint16(body[statusSizeOffset:])) + int(body[databaseSizeOffset])
	return binary.LittleEndian.Uint32(body), at <= len(body) && string(body[at:]) == ending
}

// Status variables that matter here, or whose size varies.
const (
	statusFlags             = 0
	statusSQLMode           = 1
	statusOldCatalog        = 2
	statusCollations        = 4
	statusTimeZone          = 5
	statusCatalog           = 6
	statusDatabaseCollation = 8
	statusInvoker           = 11
	statusUpdatedDatabases  = 12
	statusTimestampDefaults = 16
	statusDDLXID            = 17
	statusMariaXID          = 129
	statusMariaGTIDFlags    = 130
	statusMariaCollations   = 131
)

// skippedStatusSizes holds the sizes of the other status variables.
var skippedStatusSizes = [256]uint8{
	3:   4, // auto_increment_increment and _offset
	7:   2, // lc_time_names
	9:   8, // the tables of a multi-table update
	10:  4, // the event's size on the source
	13:  3, // microseconds
	18:  2, // default_collation_for_utf8mb4
	19:  1, // sql_require_primary_key
	20:  1, // default_table_encryption
	128: 3, // MariaDB's microseconds
}

var settingOff, settingOn = false, true

func (q *Query) readStatus(c *cursor) {
	const mariaTimestampDefaults, tooManyDatabases = 1 << 24, 254
	for c.more() {
		switch code := c.uint(1); code {
		case statusFlags:
			if c.uint(4)&mariaTimestampDefaults != 0 {
				q.ExplicitTimestampDefaults = &settingOn
			}
		case statusSQLMode:
			q.SQLMode = c.uint(8)
		case statusCollations:
			q.ClientCollation, q.ConnectionCollation, q.ServerCollation = uint16(c.uint(2)), uint16(c.uint(2)), uint16(c.uint(2))
		case statusTimestampDefaults:
			q.ExplicitTimestampDefaults = &settingOff
			if c.uint(1) != 0 {
				q.ExplicitTimestampDefaults = &settingOn
			}
		case statusMariaGTIDFlags:
			q.Alter = readAlterPhase(c, c.uint(1))
		case statusOldCatalog:
			c.take(c.uint(1) + 1)
		case statusTimeZone:
			q.TimeZone = c.take(c.uint(1))
		case statusDatabaseCollation:
			q.DatabaseCollation = uint16(c.uint(2))
		case statusCatalog:
			c.take(c.uint(1))
		case statusInvoker:
			c.take(c.uint(1)) // user
			c.take(c.uint(1)) // host
		case statusMariaCollations:
			c.take(c.uint(1) * 4)
		case statusDDLXID:
			q.Atomic = true
			c.take(8)
		case statusMariaXID:
			q.Direct = true
			c.take(8)
		case statusUpdatedDatabases:
			q.Direct = true
			for n := c.uint(1); n > 0 && n != tooManyDatabases; n-- {
				c.take(uint64(bytes.IndexByte(c.rest, 0))) // fails if there is none
				c.take(1)
			}
		default:
			if skippedStatusSizes[code] == 0 {
				return // as replicas do: servers write newer variables after older ones
			}
			c.take(uint64(skippedStatusSizes[code]))
		}
	}
}
