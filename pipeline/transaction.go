package pipeline

import (
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// This file takes a transaction through the parser: from its beginning, through the
// transaction buffer, into runs.

func (p *parser) begin() {
	if len(p.calls)+len(p.waiting) > 0 {
		p.serve() // see Merger.submit
	}
	p.begun++
	p.delivered = p.Server.Passed(p.From, &p.walker.tx) && p.preparedAt(&p.walker.tx) < 0
	p.tables.beginTransaction()
	p.query.text, p.query.unbuffered = p.query.text[:0], false
}

// Passed reports whether a checkpoint has passed a transaction of this server's binlog.
func (s Server) Passed(c *change.Checkpoint, tx *change.Transaction) bool {
	// Without gtid_strict_mode, MariaDB's sequence numbers can go backwards, but positions
	// cannot. However, while XA transactions from before a failover are being reread, the
	// position is still behind the GTIDs.
	samePast := c.Server == s.Identity && (len(c.Prepared) == 0 || c.Prepared[0].Server == s.Identity)
	if s.MariaDB && samePast && tx.Position.Compare(c.Position) >= 0 {
		return false
	}
	return c.Passed(tx)
}

// preparedAt finds tx among the XA transactions that were prepared before the pipeline
// started, and whose rows must therefore be read again.
func (p *parser) preparedAt(tx *change.Transaction) int {
	return slices.IndexFunc(p.From.Prepared, func(xa change.Prepared) bool {
		return xa.GTID == tx.GTID && (!tx.GTID.IsZero() || xa.Position == tx.Position)
	})
}

func (p *parser) obstacle(err error) error {
	if p.delivered {
		return nil
	}
	return err
}

func (p *parser) end(how outcome, xid string) (err error) {
	if p.delivered {
		return nil
	}
	tx := &p.walker.tx
	switch how {
	case committed:
		err = p.emit(p.buffer)
	case xaPrepared:
		err = p.prepare(xid)
	case xaCommitted, xaRolledBack:
		err = p.resolve(xid, how == xaCommitted)
	case torn:
		p.Log.Warn("dropped an incomplete transaction at the end of a binlog file; the server rolled it back", "position", tx.Position)
		p.buffer.reset()
		if p.tables.undoTransaction() {
			p.spoilAll()
		}
		return nil
	case rolledBack:
		// No ROLLBACK undoes DDL, such as the DROP TABLE that MariaDB logs for a failed CREATE OR REPLACE.
		statements := p.buffer.statements
		p.buffer.reset()
		p.buffer.statements = statements
		err = p.emit(p.buffer)
	}
	if err != nil {
		return err
	}
	p.buffer.reset()
	p.tables.endTransaction()
	p.tables.history.Commit(tx, p.tables.definitions())
	p.at.Definitions = p.tables.history.Stored()
	p.noteProgress()
	if p.preparedAt(tx) < 0 {
		p.passGTID(tx.GTID)
		p.at.Time, p.dirty = tx.Time, true
		p.moved()
	}
	// After a piece, the store waits for the rest without signalling that it is idle.
	if p.run.full(p.runSize) || p.afterPiece {
		return p.handOn(nil)
	}
	return nil
}

func (p *parser) passGTID(gtid change.GTID) {
	p.tracksGTIDs = p.tracksGTIDs && !gtid.IsZero()
	switch {
	case p.tracksGTIDs:
		p.at.GTIDs.Add(gtid)
		p.run.boundaries.pass(gtid)
	case !p.at.GTIDs.IsZero():
		p.at.GTIDs = change.GTIDSet{}
		p.run.boundaries.replaceGTIDs()
	}
}

// prepare sets a transaction's rows aside until its outcome is logged.
func (p *parser) prepare(xid string) error {
	tx := &p.walker.tx
	if p.buffer.size() > int64(p.limits.run) {
		if err := p.buffer.spill(); err != nil {
			return err
		}
	}
	// List empty transactions too, or their commits would seem to have no prepare.
	p.prepared[xid], p.buffer = p.buffer, p.newBuffer()
	p.prepared[xid].memory = slices.Clone(p.prepared[xid].memory)
	if p.preparedAt(tx) < 0 {
		xa := change.Prepared{XID: xid, Server: p.Server.Identity, Position: tx.Position, GTID: tx.GTID, GTIDs: p.at.GTIDs.Clone()}
		p.at.Prepared = append(slices.Clip(p.at.Prepared), xa)
	}
	return nil
}

func (p *parser) resolve(xid string, commit bool) error {
	buffer := p.prepared[xid]
	i := slices.IndexFunc(p.at.Prepared, func(xa change.Prepared) bool { return xa.XID == xid })
	switch {
	case commit && buffer != nil:
		if err := p.emit(buffer); err != nil {
			return err
		}
	case commit && i >= 0:
		return fmt.Errorf("XA transaction %s commits, but the server did not resend its rows from %s; %s",
			xid, p.at.Prepared[i].Position, skipAdvice)
	case commit:
		p.Stats.UnseenXACommits.Add(1)
		p.Log.Warn("an XA transaction that was prepared before the stream's start has committed; its rows are not delivered",
			"xid", xid, "position", p.walker.tx.Position)
	}
	if buffer != nil {
		buffer.reset()
		delete(p.prepared, xid)
	}
	p.at.Prepared = withoutXA(p.at.Prepared, xid)
	return nil
}

// withoutXA does not modify its argument, because checkpoints share it.
func withoutXA(prepared []change.Prepared, xid string) []change.Prepared {
	return slices.DeleteFunc(slices.Clone(prepared), func(xa change.Prepared) bool { return xa.XID == xid })
}

// emit puts the changes of a committed transaction into runs. A transaction that fits in a
// run joins the current one. A larger one gets its own runs, so that the store can end a
// batch on either side of it. A transaction whose rows are all filtered out is treated like
// one on uncaptured tables.
func (p *parser) emit(buffer *txBuffer) error {
	if buffer.empty() {
		return nil
	}
	large := buffer.cost > p.runSize
	if large && len(p.run.steps) > 0 {
		if err := p.handOn(nil); err != nil {
			return err
		}
	}
	if len(buffer.statements) > 0 {
		p.beginEmitting(buffer)
	}
	var rows uint64
	var last int
	err := buffer.replay(func(e *entry) error {
		kept, err := p.tally(buffer, e)
		switch {
		case err != nil:
		case kept.rows == 0 && large:
			err = p.intake.Err()
		case kept.rows == 0:
		case !p.emitting:
			p.beginEmitting(buffer)
		case large && rows > 0 && p.run.cost >= p.runSize:
			err = p.sealPiece(buffer)
		}
		if err != nil || kept.rows == 0 {
			return err
		}
		err = p.addRows(buffer, e, rows, kept.sifted)
		rows, last = rows+uint64(kept.rows), kept.last
		return err
	})
	if cap(p.counter.plain) > p.limits.part {
		p.counter = counter{}
	}
	if err != nil || !p.emitting {
		return err
	}
	if rows > 0 { // A piece is sealed only before a row, so the last row is still here.
		p.run.steps[len(p.run.steps)-1].lastRow = last
	}
	p.newStep(commitStep, 0)
	p.emitting = false
	return nil
}

// beginEmitting adds the open transaction and its statements to the run.
func (p *parser) beginEmitting(buffer *txBuffer) {
	p.emitting = true
	p.run.txs = append(p.run.txs, p.walker.tx)
	p.run.boundaries.add(&p.at, p.progress)
	begin := p.newStep(beginStep, 0)
	begin.origin.Offset, begin.hasRows = p.walker.beginStart, buffer.rows > 0
	for _, statement := range buffer.statements {
		s := p.newStep(statementStep, 1)
		s.statement, s.origin = statement.Statement, statement.origin
		p.run.cost, p.run.hasDDL = p.run.cost+len(statement.SQL)+rowCost, true
	}
}

func (p *parser) sealPiece(buffer *txBuffer) error {
	tx := &p.walker.tx
	if err := p.handOn(&change.Partial{Position: tx.Position, GTID: tx.GTID, Tables: buffer.replayed()}); err != nil {
		return err
	}
	p.run.txs = append(p.run.txs, *tx)
	return p.intake.Err()
}

// addRows adds an entry that has been tallied. inTx is the number of its transaction's rows before it.
func (p *parser) addRows(buffer *txBuffer, e *entry, inTx uint64, sifted bool) (err error) {
	var query span
	if len(buffer.query) > 0 {
		query = p.run.placeQuery(buffer)
	}
	start := len(p.run.raw)
	if e.binding.sifts() {
		p.run.raw = append(p.run.raw, p.counter.plain...)
	} else if p.run.raw, err = buffer.appendRows(p.run.raw, e); err != nil {
		return err
	}
	s := p.newStep(rowsStep, uint64(e.rows))
	s.binding, s.start, s.end, s.origin, s.row, s.lastRow = e.binding, start, len(p.run.raw), e.origin, e.row, -1
	s.origin.InTx, s.sifted, s.query = inTx, sifted, query
	if p.Copier != nil {
		p.withhold(s)
		if err := p.notice(e.binding, p.run.raw[start:]); err != nil {
			return e.binding.explain(err)
		}
	}
	p.run.cost += e.binding.cost(int(e.size), int(e.rows))
	return nil
}

// seqsPerEvent lets an event become two messages, as a key change does.
const seqsPerEvent = 2

// newStep adds a step to the run's last transaction, for the caller to fill in.
func (p *parser) newStep(kind stepKind, events uint64) *step {
	r := p.run
	r.steps = append(r.steps, step{})
	s := &r.steps[len(r.steps)-1]
	s.kind, s.tx, s.seq = kind, len(r.txs)-1, p.at.Seq
	p.at.Seq += events * seqsPerEvent
	return s
}
