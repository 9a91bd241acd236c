// Package ddl reads the statements that define databases and tables.
//
// A pre-pass over the tokens splits a statement into clauses, drops what cannot change
// a row's shape or key, and records what the TiDB parser would reject or silently lose.
// That parser then reads the remaining column definitions. Its types are used only in
// tidb.go. The result says what was written, not what the server makes of it.
package ddl

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// Verb is what a Statement does.
type Verb uint8

// Verbs. CREATE INDEX and DROP INDEX are AlterTable.
const (
	CreateTable Verb = iota + 1
	CreateTemporary
	AlterTable
	RenameTables
	DropTables
	DropViews
	Truncate
	CreateDatabase
	AlterDatabase
	DropDatabase
)

// Incidental reports whether a verb affects no permanent table. It then matters only to a table of the
// same name.
func (v Verb) Incidental() bool { return v == CreateTemporary || v == DropViews }

// Statement is a DDL statement.
type Statement struct {
	Verb Verb
	Kind change.StatementKind
	// Names are the statement's subjects. For RenameTables, each old name is followed by
	// its new name. Names is empty if they could not be read.
	Names []change.TableName
	// Err says why the rest could not be understood.
	Err error

	IfExists, IfNotExists, OrReplace bool
	StartsTransaction                bool
	Selects                          bool // CREATE TABLE ... SELECT
	OnlySequences                    bool // DROP SEQUENCE, which is logged even if it names a table and does nothing

	// Redefines is false for an ALTER that only renames the table or switches its keys on or off.
	Redefines bool
	// RemovesRows and AddsRows mark an ALTER that may remove or add rows without logging them.
	RemovesRows, AddsRows bool
	// ForeignKeys are the names given to new foreign keys.
	ForeignKeys []string

	Like     change.TableName
	RenameTo change.TableName
	// Detached is the table that a partition becomes, and Attached the one that becomes a partition.
	Detached, Attached change.TableName
	// Exchanged is the table that swaps its rows with a partition.
	Exchanged change.TableName

	Columns []*Column
	Indexes []Index
	Edits   []Edit
	Periods []Period
	Options
}

// DefaultCharset stands for CHARACTER SET DEFAULT.
const DefaultCharset = "default"

// Options are those of a table or database that matter here.
type Options struct {
	Charset                       string
	ConvertTo                     string
	Engine                        string // in lower case
	Sequence                      *bool
	AddVersioning, DropVersioning bool
}

// Column is a column's definition, and in an ALTER its place.
type Column struct {
	Name string
	// Replaces is the old name, for CHANGE and MODIFY.
	Replaces              string
	IfExists, IfNotExists bool
	First                 bool
	After                 string

	// Type is the server's own name for the type, such as "int" for INTEGER. A binary
	// string has the name of the corresponding text type and the character set "binary".
	Type               string
	Length, Scale      int // -1 if not given
	Unsigned, Zerofill bool
	Charset            string
	Labels             []lex.Token
	Compressed         bool

	Null, NotNull      bool
	SaysNotNull        bool // explicitly; AUTO_INCREMENT sets only NotNull
	Default            Default
	OnUpdate           bool
	AutoIncrement      bool
	Generated          bool
	RowStart, RowEnd   bool
	Versioned          bool
	Primary, Unique    bool
	indexesBefore      int    // how many of the statement's indexes precede it
	reduced            string // what the pre-pass leaves for the parser
	standsIn, national bool
	clustering         bool
}

// Default is a DEFAULT clause.
type Default struct {
	Given bool
	Now   bool
	Null  bool
	// Literal is a String, Number or Bytes, unless the default is NULL or an expression.
	Literal lex.Token
	// Introduced is true if the literal names its character set, so that the session's character
	// sets do not apply.
	Introduced bool
}

// Index is an index's definition.
type Index struct {
	Name        string `json:"name"` // empty if the server is to choose
	Parts       []Part `json:"parts"`
	Unique      bool   `json:"unique,omitempty"`
	Hash        bool   `json:"hash,omitempty"`
	Fulltext    bool   `json:"fulltext,omitempty"`
	Foreign     bool   `json:"foreign,omitempty"` // implied by a foreign key
	Period      string `json:"period,omitempty"`  // WITHOUT OVERLAPS
	IfNotExists bool   `json:"-"`
}

// Primary is the name of every primary key.
const Primary = "PRIMARY"

// Part is a part of an Index. Column is empty for an expression.
type Part struct {
	Column string `json:"column,omitempty"`
	Prefix int    `json:"prefix,omitempty"`
}

// Period is an application-time period of MariaDB's.
type Period struct {
	Name  string `json:"name"`
	Start string `json:"start"`
	End   string `json:"end"`
}

// Action is what an Edit does.
type Action uint8

// Actions.
const (
	DropColumn Action = iota + 1
	RenameColumn
	SetDefault
	DropIndex
	DropConstraint
	DropForeignKey
	RenameIndex
	DropPeriod
)

// Edit is a clause of ALTER TABLE that changes something by its name.
type Edit struct {
	Action   Action
	Name, To string
	Default  Default
	IfExists bool
}
