// Package change is the vocabulary that the pipeline and the senders share: what
// changed (Event), what it was encoded to (Record, Batch), and how far a destination
// has got (Checkpoint).
package change

// TableName names a table. Name is empty where a whole database is meant.
type TableName struct {
	Database string `json:"db"`
	Name     string `json:"table,omitempty"`
}

func (n TableName) String() string {
	if n.Name == "" {
		return n.Database
	}
	return n.Database + "." + n.Name
}

// Table is a table's definition at one point of the binlog, without the columns that
// are filtered out or internal to the server.
//
// A Table never changes: DDL makes a new one. An Encoder may therefore keep what it
// derives from a Table for as long as it is handed the same pointer.
type Table struct {
	TableName
	Columns []Column

	// Key indexes Columns in key order. It is the primary key, else the first
	// unique key of NOT NULL columns, else empty.
	Key []int
	// KeyIsPrimary is false if a unique key is used in place of a primary key.
	KeyIsPrimary bool
}

// Column is a column's definition.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	// Declared is the type as the server prints it: "decimal(12,2) unsigned".
	Declared string `json:"declared"`
	// Length is the declared size: characters of CHAR and VARCHAR, bytes of
	// BINARY and VARBINARY, bits of BIT, digits of DECIMAL, FLOAT(M,D) and
	// DOUBLE(M,D), dimensions of VECTOR.
	Length int `json:"length,omitempty"`
	// Scale is the number of digits after the point, of a number or of seconds.
	Scale    int  `json:"scale,omitempty"`
	Unsigned bool `json:"unsigned,omitempty"`
	Nullable bool `json:"nullable,omitempty"`
	// Charset is the server's name for the character set in which text, ENUM
	// and SET are stored. Values are UTF-8 whatever it is.
	Charset string `json:"charset,omitempty"`
	// Labels are the members of an ENUM or SET.
	Labels []string `json:"labels,omitempty"`
	// Default is a literal default as the server stores it, or "CURRENT_TIMESTAMP". It is
	// nil for none, for NULL and for any other expression. A TIMESTAMP's default is in UTC.
	// A binary column's default is its bytes, which need not be UTF-8.
	Default       *string `json:"default,omitempty"`
	AutoIncrement bool    `json:"auto_increment,omitempty"`
	Generated     bool    `json:"generated,omitempty"`
}
