package change

import "strconv"

// Numbering numbers the messages that one sink makes from one transaction's rows.
//
// The encoder does the counting, because only the encoder knows what a row becomes: no
// message, one, or two. Nothing is stored. After a restart inside a transaction, the rows
// that were delivered are encoded again, and their records are discarded.
type Numbering struct {
	id     []byte
	total  uint64
	tables []TableRows
	index  map[TableName]int // into tables
	// current indexes the table of the latest message, whose Seq is latest.
	current int
	latest  uint64
}

// Reset begins a transaction whose BEGIN event starts at the given offset.
func (n *Numbering) Reset(tx *Transaction, begin uint64) {
	if tx.GTID.IsZero() {
		n.id = append(append(n.id[:0], "file="...), tx.Position.File...)
		n.id = strconv.AppendUint(append(n.id, ",pos="...), begin, 10)
	} else {
		n.id = tx.GTID.Append(n.id[:0])
	}
	n.total, n.tables = 0, n.tables[:0]
	clear(n.index)
}

// ID returns the transaction's GTID, or else "file=NAME,pos=N" as Debezium writes it.
func (n *Numbering) ID() []byte { return n.id }

// Number returns the position, from 1, of the message with this Seq among all of the
// transaction's messages and among those of its table. The latest row's messages may be
// numbered again, for example when they are re-encoded, and get the same numbers.
func (n *Numbering) Number(table TableName, seq uint64) (total, inTable uint64) {
	if n.total == 0 || seq > n.latest {
		n.turnTo(table)
		n.total++
		n.tables[n.current].Rows++
		n.latest = seq
	}
	back := n.latest - seq
	return n.total - back, n.tables[n.current].Rows - back
}

func (n *Numbering) turnTo(table TableName) {
	if n.total > 0 && n.tables[n.current].TableName == table {
		return
	}
	i, known := n.index[table]
	if !known {
		if n.index == nil {
			n.index = map[TableName]int{}
		}
		i = len(n.tables)
		n.index[table], n.tables = i, append(n.tables, TableRows{TableName: table})
	}
	n.current = i
}

// Counts returns the number of messages so far: of all tables, and of each in the order
// of their first messages.
func (n *Numbering) Counts() (total uint64, tables []TableRows) { return n.total, n.tables }
