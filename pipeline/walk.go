package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// walker knows the structure of a binlog: each event's position, where a transaction
// begins, and how it ends. Its visitor decides what to do with that.
type walker struct {
	server schema.Server
	// identity is Server.Identity.
	identity string
	visitor  visitor
	// onRowsQuery, if set, is called with the text of each statement whose rows follow.
	onRowsQuery func(text []byte)

	format     binlog.Format
	position   change.Position // after the current event
	eventStart uint64
	// fileCreated may be 0 even after a file has begun, because Galera omits the time after a state
	// transfer.
	fileCreated uint32
	fileBegun   bool
	// fileServerID is the id of the server that wrote the file.
	fileServerID uint32
	// unrotated is true if the previous file ended without a rotate event, as it does when a server
	// stops. MySQL clears Format.Startup in all files once it has skipped a GTID.
	unrotated bool

	tx change.Transaction
	// beginStart is where tx's BEGIN starts, or else its first event.
	beginStart uint64
	// open is true inside a transaction. explicit is true if the transaction ends with some
	// kind of commit, and false if it ends with its single statement.
	open, explicit bool

	gtids   binlog.GTIDParser
	payload binlog.PayloadReader
	inner   binlog.Header // of the payload's current event, kept here so that it is not allocated
}

// A visitor receives what a walker finds. Between begin and end, walker.tx describes the transaction.
type visitor interface {
	begin()
	tableMap(body []byte) error
	rows(header *binlog.Header, body []byte) error
	statement(header binlog.Header, statement *schema.Statement, database []byte) error
	// obstacle returns its argument, unless the transaction does not matter.
	obstacle(error) error
	end(how outcome, xid string) error
	// previous receives the GTIDs of the transactions before a file.
	previous(change.GTIDSet)
	// restarted is called at the start of a file that the server began when it started.
	restarted()
	// moved is called outside transactions, whenever walker.position may have changed.
	moved()
}

// outcome is how a transaction ends.
type outcome int

const (
	committed outcome = iota
	rolledBack
	// A torn transaction is incomplete at the end of its file. The server crashed while
	// writing it, and has rolled it back.
	torn
	xaPrepared
	xaCommitted  // the commit of a transaction that was prepared earlier
	xaRolledBack // the rollback of such a transaction
)

func (w *walker) step(e *event) error {
	w.advance(&e.Header)
	if err := w.visit(&e.Header, e.body); err != nil {
		return w.locate(w.eventStart, err)
	}
	if !w.open {
		w.visitor.moved()
	}
	return nil
}

// locate adds the positions of the event and of the open transaction to an error.
func (w *walker) locate(offset uint64, err error) error {
	err = fmt.Errorf("at %s: %w", change.Position{File: w.position.File, Offset: offset}, err)
	if !w.open {
		return err
	}
	return &TransactionError{Server: w.identity, Position: w.tx.Position, GTID: w.tx.GTID, Err: err}
}

// explain adds the position to the error that ended a source, if the binlog caused the error.
func (w *walker) explain(err error) error {
	if err == nil || isSourceError(err) || errors.Is(err, io.EOF) {
		return err
	}
	return w.locate(w.position.Offset, fmt.Errorf("damaged event: %w; check the file with mysqlbinlog --verify-binlog-checksum, "+
		"or read from a replica", err))
}

// advance counts offsets in 64 bits. A header has only the low 32 bits, and some
// MariaDB 11.4 events have no offset at all.
func (w *walker) advance(header *binlog.Header) {
	w.eventStart = w.position.Offset
	switch {
	case header.Type == binlog.HeartbeatEvent || header.Type == binlog.HeartbeatV2Event:
	case header.Type == binlog.RotateEvent && header.Seconds == 0:
	case header.End == 0 && (header.Type == binlog.FormatEvent || header.Artificial()):
	case header.End == 0:
		w.position.Offset += uint64(header.Size)
	case header.Artificial() || header.Type == binlog.FormatEvent:
		w.skipTo(uint64(header.End))
	default:
		w.position.Offset += uint64(header.End - uint32(w.position.Offset))
		w.eventStart = w.position.Offset - min(w.position.Offset, uint64(header.Size))
	}
}

// skipTo follows the server past events that it does not send.
func (w *walker) skipTo(offset uint64) {
	if ahead := int32(uint32(offset) - uint32(w.position.Offset)); offset>>32 == 0 && ahead > 0 {
		offset = w.position.Offset + uint64(ahead)
	}
	w.position.Offset = max(w.position.Offset, offset)
}

func (w *walker) visit(header *binlog.Header, body []byte) error {
	switch kind := header.Type; {
	case kind == binlog.TableMapEvent && w.explicit:
		return w.visitor.tableMap(body)
	case kind.IsRows() && w.explicit:
		return w.visitor.rows(header, body)
	case kind == binlog.TableMapEvent || kind.IsRows():
		return errors.New("found a rows event outside any transaction, so the stream started in the middle of one")
	}
	switch header.Type {
	case binlog.GTIDEvent, binlog.AnonymousGTIDEvent, binlog.TaggedGTIDEvent, binlog.MariaGTIDEvent:
		return w.group(header, body)
	case binlog.QueryEvent, binlog.MariaCompressedQueryEvent, binlog.ExecuteLoadQueryEvent:
		return w.query(header, body)
	case binlog.XIDEvent:
		xid, err := binlog.ParseXID(body)
		if err != nil {
			return err
		}
		w.tx.XID = xid
		return w.end(committed, "")
	case binlog.XAPrepareEvent:
		xid, onePhase, err := binlog.ParseXAPrepare(body)
		switch {
		case err != nil:
			return err
		case onePhase:
			return w.end(committed, "")
		}
		return w.end(xaPrepared, xid)
	case binlog.PayloadEvent:
		return w.compressed(body)
	case binlog.RowsQueryEvent, binlog.MariaAnnotateRowsEvent:
		if w.onRowsQuery != nil {
			w.onRowsQuery(binlog.RowsQuery(header.Type, body))
		}
	}
	return w.control(header, body)
}

// control handles the events that belong to no transaction.
func (w *walker) control(header *binlog.Header, body []byte) (err error) {
	switch header.Type {
	case binlog.RotateEvent:
		next, err := binlog.ParseRotate(body)
		if err != nil || next == w.position {
			return err
		}
		err = w.end(torn, "")
		w.unrotated = w.fileBegun && header.Artificial()
		w.position, w.fileBegun = next, false
		return err
	case binlog.FormatEvent:
		w.fileCreated, w.fileServerID, w.fileBegun = header.Seconds, header.ServerID, true
		w.format, err = binlog.ParseFormat(body)
		if w.format.Startup || w.unrotated {
			w.visitor.restarted()
		}
		return err
	case binlog.PreviousGTIDsEvent, binlog.MariaGTIDListEvent:
		set, err := binlog.ParsePreviousGTIDs(header.Type, body)
		w.visitor.previous(set)
		return err
	case binlog.HeartbeatEvent, binlog.HeartbeatV2Event:
		file, offset, err := binlog.ParseHeartbeat(*header, body)
		if string(file) == w.position.File && !w.open {
			w.skipTo(offset)
		}
		return err
	case binlog.IncidentEvent:
		return w.obstacle(header, fmt.Errorf("the server logged an incident (%s), so changes are missing from its binlog here; "+
			"%s, then snapshot the tables again with `millrace snapshot` and send the lost deletes with `millrace verify --repair`",
			binlog.ParseIncident(body), skipAdvice))
	}
	if header.Type.IsInert() || header.Ignorable() {
		return nil
	}
	return w.obstacle(header, fmt.Errorf("cannot read a %s event, and it is not marked as ignorable; upgrade Millrace, "+
		"or %s and repair its tables with `millrace verify --repair`",
		header.Type, skipAdvice))
}

const skipAdvice = "skip this transaction with `millrace position set next`"

// obstacle reports an event that no stream may pass. The event counts as a statement,
// so that there is a transaction to skip.
func (w *walker) obstacle(header *binlog.Header, cause error) error {
	w.beginIfClosed(header)
	if err := w.visitor.obstacle(cause); err != nil || w.explicit {
		return err
	}
	return w.end(committed, "")
}

func (w *walker) group(header *binlog.Header, body []byte) error {
	if w.open {
		return fmt.Errorf("a transaction begins inside the one at %s, so the binlog is damaged", w.tx.Position)
	}
	group, err := w.gtids.Parse(*header, body)
	if err != nil {
		return err
	}
	w.begin(header, &group)
	w.explicit = header.Type == binlog.MariaGTIDEvent && !group.Standalone
	return nil
}

// beginIfClosed is for an event that may have no GTID event before it, such as a statement before
// MySQL 5.7.
func (w *walker) beginIfClosed(header *binlog.Header) {
	if !w.open {
		w.begin(header, &binlog.Group{})
	}
}

func (w *walker) begin(header *binlog.Header, group *binlog.Group) {
	w.open, w.tx, w.beginStart = true, change.Transaction{}, w.eventStart
	tx := &w.tx
	tx.Position = change.Position{File: w.position.File, Offset: w.eventStart}
	tx.GTID, tx.ServerID, tx.Thread = group.GTID, header.ServerID, group.Thread
	tx.Time = time.UnixMicro(cmp.Or(group.Micros, int64(header.Seconds)*1e6))
	w.visitor.begin()
}

func (w *walker) end(how outcome, xid string) error {
	if !w.open {
		return nil
	}
	w.tx.End = w.position.Offset
	if err := w.visitor.end(how, xid); err != nil {
		return err
	}
	w.open, w.explicit = false, false
	return nil
}

func (w *walker) query(header *binlog.Header, body []byte) error {
	if thread, begins := binlog.ParseBegin(body); begins && header.Type == binlog.QueryEvent {
		w.beginIfClosed(header)
		w.tx.Thread, w.explicit, w.beginStart = thread, true, w.eventStart
		return nil
	}
	query, err := binlog.ParseQuery(header.Type, body)
	if err != nil {
		return err
	}
	w.beginIfClosed(header)
	w.tx.Thread = query.Thread
	if string(query.SQL) == "COMMIT" { // the common case, which must be cheap
		return w.end(committed, "")
	}
	return w.statement(header, query)
}

func (w *walker) statement(header *binlog.Header, query binlog.Query) error {
	if query.ExplicitTimestampDefaults == nil && w.format.FlagsTimestampDefaults() {
		query.ExplicitTimestampDefaults = new(false)
	}
	statement := schema.Parse(w.server, schema.Query{
		SQL: query.SQL, Database: string(query.Database), SQLMode: query.SQLMode, Failed: query.ErrorCode != 0, InTransaction: w.explicit,
		ClientCollation: query.ClientCollation, ConnectionCollation: query.ConnectionCollation, Direct: query.Direct,
		ServerCollation: query.ServerCollation, ExplicitTimestampDefaults: query.ExplicitTimestampDefaults,
		SessionBound: header.SessionBound(), TimeZone: string(query.TimeZone), DatabaseCollation: query.DatabaseCollation,
		Atomic: query.Atomic,
		Author: schema.Author{Server: w.identity, At: w.position, Thread: query.Thread, Replicated: header.ServerID != w.fileServerID},
	})
	switch statement.Kind {
	case schema.Begin, schema.XAStart:
		w.explicit = true
		return nil
	case schema.Commit:
		return w.end(committed, "")
	case schema.Rollback:
		return w.end(rolledBack, "")
	case schema.XACommit:
		return w.end(xaCommitted, statement.Name)
	case schema.XARollback:
		return w.end(xaRolledBack, statement.Name)
	}
	w.explicit = w.explicit || statement.StartsTransaction
	if query.Alter.TakesEffect() {
		if err := w.visitor.statement(*header, &statement, query.Database); err != nil {
			return err
		}
	}
	if w.explicit {
		return nil
	}
	return w.end(committed, "")
}

// compressed walks the events inside a payload. They all have the payload's position.
func (w *walker) compressed(body []byte) error {
	if err := w.payload.Reset(body); err != nil {
		return err
	}
	for {
		header, body, err := w.payload.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.Type == binlog.PayloadEvent || header.Type == binlog.RotateEvent || header.Type == binlog.FormatEvent:
			return fmt.Errorf("a compressed transaction contains a %s event, so the binlog is damaged", header.Type)
		}
		w.inner = header
		if err := w.visit(&w.inner, body); err != nil {
			return err
		}
	}
}
