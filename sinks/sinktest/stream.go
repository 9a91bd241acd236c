package sinktest

import (
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const serverUUID = "3e11fa47-71ca-11e1-9e33-c80aa9429562"

var orders = &change.Table{
	TableName: change.TableName{Database: "shop", Name: "orders"},
	Columns: []change.Column{
		{Name: "id", Type: change.Int, Declared: "int"},
		{Name: "serial", Type: change.BigInt, Declared: "bigint"},
	},
	Key:          []int{0},
	KeyIsPrimary: true,
}

// transaction returns the stream's n-th transaction, counting from 1.
func transaction(n uint64) *change.Transaction {
	return &change.Transaction{
		Position: change.Position{File: "binlog.000001", Offset: 1000 * n},
		End:      1000 * (n + 1),
		GTID:     change.GTID{Source: serverUUID, Number: n},
		ServerID: 1,
		Time:     time.Date(2024, 3, 5, 10, 20, int(n), 123456000, time.UTC),
		XID:      n,
	}
}

// after returns a new checkpoint that covers the first n transactions.
func (s *suite) after(n uint64) *change.Checkpoint {
	s.seq++
	c := &change.Checkpoint{Server: serverUUID, Position: transaction(n + 1).Position, Time: transaction(n).Time, Seq: s.seq}
	for i := range n {
		c.GTIDs.Add(transaction(i + 1).GTID)
	}
	return c
}

// within returns a new checkpoint that covers some rows of transaction n.
func (s *suite) within(n, rows uint64) *change.Checkpoint {
	c, tx := s.after(n-1), transaction(n)
	c.Partial = &change.Partial{Position: tx.Position, GTID: tx.GTID, Tables: []change.TableRows{{TableName: orders.TableName, Rows: rows}}}
	return c
}

// encodeRows encodes the Begin of transaction n and its rows in [from, to).
func (s *suite) encodeRows(n, from, to uint64) *change.Transaction {
	s.Helper()
	tx := transaction(n)
	s.encode(&change.Event{Op: change.Begin, Tx: tx})
	for row := from; row < to; row++ {
		before := len(s.buffer.Records)
		values := []change.Value{{State: change.Present, Num: 7}, {State: change.Present, Num: s.seq}}
		s.encode(&change.Event{Op: change.Insert, Tx: tx, Table: orders, Row: row, After: values})
		if made := len(s.buffer.Records) - before; made != 1 {
			s.Fatalf("the encoder made %d records of an insert, want 1", made)
		}
	}
	return tx
}

func (s *suite) encodeTransaction(n, rows uint64) {
	s.Helper()
	s.encode(&change.Event{Op: change.Commit, Tx: s.encodeRows(n, 0, rows)})
}

func (s *suite) encode(e *change.Event) {
	s.Helper()
	e.Seq = s.seq
	s.seq += 2
	if err := s.encoder.Encode(e, &s.buffer); err != nil {
		s.Fatalf("Encode: %v", err)
	}
}
