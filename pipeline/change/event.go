package change

import "time"

// Op is the kind of an Event. Its value is the letter that stands for it in
// messages and dumps.
type Op byte

// Kinds of Event. Begin and Commit enclose the events of every transaction
// that has any; Read events belong to no transaction.
const (
	Insert Op = 'c'
	Update Op = 'u'
	Delete Op = 'd'
	Read   Op = 'r' // a row read by a snapshot
	DDL    Op = 's'
	Begin  Op = 'b'
	Commit Op = 'e'
)

// Kinds of Event that only a sink with [Extras] gets. They belong to no transaction.
const (
	SnapshotStart Op = 'o' // precedes the first Read of Table
	SnapshotEnd   Op = 'f' // follows the last
	Heartbeat     Op = 'h' // the stream was following the binlog at Tx.Time
)

// IsRow reports whether events of this kind have a row.
func (op Op) IsRow() bool { return op == Insert || op == Update || op == Delete || op == Read }

// Event is one committed change. It and everything that it points to are valid only
// until Encode returns, with two exceptions. Table and Statement are immutable, and Tx
// lives as long as the event's records.
type Event struct {
	Op Op
	Tx *Transaction

	// Seq rises from event to event, through restarts and failovers. The event
	// owns Seq and Seq+1, so that it can become two messages.
	Seq uint64

	// Table is set for a row. Before and After are nil or parallel to its Columns.
	Table         *Table
	Before, After []Value
	// Row counts the earlier rows of Table in Tx. Unlike a binlog position, it is the same
	// on every server and under any filters.
	Row uint64
	// Last marks the last captured row of Tx.
	Last bool
	// Omitted names the columns that a sink made Absent because the record was
	// too large with them.
	Omitted []string

	// Query is the statement that changed the row, in UTF-8. It is empty unless a sink's
	// Extras ask for it and the binlog has it. No mask applies to it.
	Query []byte
	// Numbering is set for all events of a transaction that has rows, if this sink's Extras ask for it.
	Numbering *Numbering

	// Statement is set for DDL.
	Statement *Statement

	// Origin is the binlog event that a row or statement came from.
	Origin Origin

	// Waiter serves [Event.Wait]. It is nil outside a pipeline.
	Waiter Waiter
}

// Origin locates an Event in the binlog, for formats that include such detail.
type Origin struct {
	Offset  uint64 // where the binlog event starts
	Size    uint32
	Seconds uint32 // the time in its header
	TableID uint64
	Index   int    // of the row in the binlog event
	InTx    uint64 // of the row among the transaction's captured rows
}

// Transaction identifies the committing transaction. For XA that is the one with XA
// COMMIT. For a Read event it is the stream's position at the time.
type Transaction struct {
	Position Position // of its first event
	End      uint64   // the offset after its last event
	GTID     GTID
	ServerID uint32
	Time     time.Time
	XID      uint64 // 0 for engines without transactions, DDL and XA
	Thread   uint32 // the session's id; 0 where the binlog does not give it
}

// Statement is a DDL statement that touches a captured table.
type Statement struct {
	SQL  string // as logged, converted to UTF-8
	Kind StatementKind
	// Database is the session's default database, if it had one.
	Database string
	// Target is the first table that the statement creates, changes or removes, or the
	// database of a database statement.
	Target TableName
	// Changes has an entry for each captured table that it touches.
	Changes []TableChange
}

// TableChange is what a Statement did to one table. Old is nil for a new table
// and New for a dropped one; either is nil where the definition is unknown.
type TableChange struct {
	// Name is the table's name afterwards, unless it was dropped or renamed out
	// of the captured set.
	Name     TableName
	Old, New *Table
}

// StatementKind classifies a Statement by its leading words.
type StatementKind string

// Kinds of Statement.
const (
	CreateTable    StatementKind = "CREATE TABLE"
	AlterTable     StatementKind = "ALTER TABLE"
	RenameTable    StatementKind = "RENAME TABLE" // also ALTER TABLE ... RENAME TO
	TruncateTable  StatementKind = "TRUNCATE TABLE"
	DropTable      StatementKind = "DROP TABLE"
	CreateIndex    StatementKind = "CREATE INDEX" // also an ALTER TABLE that starts by adding an index
	DropIndex      StatementKind = "DROP INDEX"   // also an ALTER TABLE that starts by dropping an index
	CreateDatabase StatementKind = "CREATE DATABASE"
	AlterDatabase  StatementKind = "ALTER DATABASE"
	DropDatabase   StatementKind = "DROP DATABASE"
)

// TableName names what the event is about. It is zero for Begin, Commit and Heartbeat.
func (e *Event) TableName() TableName {
	switch {
	case e.Table != nil:
		return e.Table.TableName
	case e.Statement != nil:
		return e.Statement.Target
	}
	return TableName{}
}
