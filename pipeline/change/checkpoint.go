package change

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/versioned"
)

// Checkpoint is everything that a stream needs to resume from some point, on any
// machine. It is immutable. A sender stores it with encoding/json. To save space, a
// sender can store Definitions separately, and only when they change.
type Checkpoint struct {
	// Server identifies the server that Position belongs to.
	Server string `json:"server"`
	// Position follows the last transaction that is wholly delivered.
	Position Position `json:"position"`
	// FileCreated is the Unix time at which Position's file was created, or 0 if that is
	// not known. It distinguishes the file from one of the same name created after a binlog
	// reset.
	FileCreated uint32 `json:"file_created,omitempty"`
	// GTIDs holds every transaction up to Position, if the server has GTIDs.
	GTIDs GTIDSet `json:"gtids,omitzero"`
	// Time is when the last of those transactions committed.
	Time time.Time `json:"time,omitzero"`
	// CaughtUp is a time, by the source's clock, at which the binlog ended no later than
	// Position. It is set only for cuts, once the stream has read up to such an end.
	CaughtUp time.Time `json:"caught_up,omitzero"`

	// Seq is above the Seq of every event so far, and rises from each of a sender's
	// checkpoints to the next. Two machines that resume from the same checkpoint may number
	// the same events differently.
	Seq uint64 `json:"seq"`
	// FirstSeq is the Seq at which this checkpoint's batch begins, or 0 if that is not known.
	FirstSeq uint64 `json:"first_seq,omitempty"`

	// Partial is the transaction that is delivered in part, if any.
	Partial *Partial `json:"partial,omitempty"`
	// Prepared lists the XA transactions that await their outcome, oldest first.
	Prepared []Prepared `json:"prepared,omitempty"`
	// Snapshot is the progress of snapshots. It is opaque to senders.
	Snapshot json.RawMessage `json:"snapshot,omitempty"`
	// Definitions are the table definitions at Position, and the schema history.
	Definitions *Definitions `json:"definitions,omitempty"`
}

// Partial says how much has been delivered of a transaction that was too large for one
// batch. It counts rows by table, because another server may group rows into events
// differently, and other filters may pass other tables.
type Partial struct {
	Position Position    `json:"position"`
	GTID     GTID        `json:"gtid,omitzero"`
	Tables   []TableRows `json:"tables"`
	// Next is another partial transaction. There can be two only after a failover to a
	// server that commits in a different order.
	Next *Partial `json:"next,omitempty"`
}

// TableRows is the number of a table's rows that have been delivered.
type TableRows struct {
	TableName
	Rows uint64 `json:"rows"`
}

// Prepared is an XA transaction whose rows are in the binlog, but whose outcome is not
// yet. The checkpoint does not store the rows. A restart reads them again from Position
// or, on another server, from GTIDs, the set that preceded them.
type Prepared struct {
	XID      string   `json:"xid"`
	Server   string   `json:"server"`
	Position Position `json:"position"`
	GTID     GTID     `json:"gtid,omitzero"`
	GTIDs    GTIDSet  `json:"gtids,omitzero"`
}

// Passed reports whether all of tx lies before c.
func (c *Checkpoint) Passed(tx *Transaction) bool {
	if tx.GTID.IsZero() || c.GTIDs.IsZero() {
		return tx.Position.Compare(c.Position) < 0
	}
	return c.GTIDs.Contains(tx.GTID)
}

// Holds reports whether a destination at c already has r. It cannot tell for snapshot
// rows, and it lets the boundaries of a partial transaction through.
func (c *Checkpoint) Holds(r *Record) bool {
	if r.Op == Read {
		return false
	}
	if c.Passed(r.Tx) {
		return true
	}
	partial := c.Partial.find(r.Tx)
	if partial == nil || r.IsBoundary() || r.Op == Commit {
		return false
	}
	// DDL precedes the rows of its transaction.
	return r.Op == Begin || r.Op == DDL || r.Row < partial.rows(r.Table)
}

// Inside reports whether c is inside tx, so that part of it is delivered.
func (c *Checkpoint) Inside(tx *Transaction) bool { return !c.Passed(tx) && c.Partial.find(tx) != nil }

// Reached reports whether c covers every transaction and row that d covers. Without
// GTIDs, both must be from the same server.
func (c *Checkpoint) Reached(d *Checkpoint) bool {
	if c.GTIDs.IsZero() || d.GTIDs.IsZero() {
		if c.Position.Compare(d.Position) < 0 {
			return false
		}
	} else if !c.GTIDs.ContainsAll(d.GTIDs) {
		return false
	}
	for theirs := d.Partial; theirs != nil; theirs = theirs.Next {
		if tx := theirs.transaction(); !c.Passed(tx) && !c.Partial.find(tx).covers(theirs) {
			return false
		}
	}
	return true
}

// Including returns c, extended by the transactions and rows that only d covers. That
// is the checkpoint of a destination that was at d and has been sent everything up to
// c.
func (c *Checkpoint) Including(d *Checkpoint) *Checkpoint {
	both := *c
	if !c.GTIDs.IsZero() {
		both.GTIDs = c.GTIDs.Union(d.GTIDs)
	}
	if c.Server == d.Server && c.Position.Compare(d.Position) < 0 {
		both.Position, both.FileCreated, both.Time = d.Position, d.FileCreated, d.Time
		both.Prepared, both.Definitions = d.Prepared, d.Definitions
	}
	both.Partial = nil
	for _, list := range [...]*Partial{d.Partial, c.Partial} {
		for p := list; p != nil; p = p.Next {
			tx := p.transaction()
			if both.Passed(tx) {
				continue
			}
			if both.Partial.find(tx) == nil {
				both.Partial = &Partial{Position: p.Position, GTID: p.GTID, Next: both.Partial}
			}
			both.Partial.find(tx).raise(p.Tables)
		}
	}
	return &both
}

func (p *Partial) transaction() *Transaction { return &Transaction{Position: p.Position, GTID: p.GTID} }

func (p *Partial) find(tx *Transaction) *Partial {
	for p != nil && (p.GTID != tx.GTID || p.GTID.IsZero() && p.Position != tx.Position) {
		p = p.Next
	}
	return p
}

func (p *Partial) index(name TableName) int {
	return slices.IndexFunc(p.Tables, func(t TableRows) bool { return t.TableName == name })
}

func (p *Partial) rows(name TableName) uint64 {
	if i := p.index(name); i >= 0 {
		return p.Tables[i].Rows
	}
	return 0
}

func (p *Partial) covers(q *Partial) bool {
	return p != nil && !slices.ContainsFunc(q.Tables, func(t TableRows) bool { return p.rows(t.TableName) < t.Rows })
}

func (p *Partial) raise(tables []TableRows) {
	for _, table := range tables {
		if i := p.index(table.TableName); i >= 0 {
			p.Tables[i].Rows = max(p.Tables[i].Rows, table.Rows)
		} else {
			p.Tables = append(p.Tables, table)
		}
	}
}

const checkpointVersion = 1

// checkpointFields is a Checkpoint without its JSON methods.
type checkpointFields Checkpoint

type storedCheckpoint struct {
	Version int `json:"version"`
	*checkpointFields
}

// MarshalJSON implements json.Marshaler.
func (c Checkpoint) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedCheckpoint{checkpointVersion, (*checkpointFields)(&c)})
}

// UnmarshalJSON implements json.Unmarshaler. It refuses a newer version.
func (c *Checkpoint) UnmarshalJSON(data []byte) error {
	stored := storedCheckpoint{checkpointFields: (*checkpointFields)(c)}
	err := json.Unmarshal(data, &stored)
	if newer := versioned.Check("the checkpoint", stored.Version, checkpointVersion); newer != nil {
		return newer
	}
	switch {
	case err != nil:
		return fmt.Errorf("damaged checkpoint: %w", err)
	case stored.Version < 1 || c.Position.File == "" && c.GTIDs.IsZero():
		return errors.New("damaged checkpoint: it has no version or no position")
	}
	return nil
}
