package schema

import (
	"cmp"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Only a session whose binlog_format is not ROW logs DDL on a temporary table, or LIKE one, as
// it was typed. The event is marked as bound to its session, but so is all DDL of a stored program
// that has used any temporary table, under ROW too. The two differ in that the first kind of
// session has logged CREATE TEMPORARY TABLE, perhaps before the stream's start.
//
// So the mark is no cause for doubt if the stream has read everything that the session has logged,
// and found no such statement. Nor is it on replicated DDL, which the source has logged again under
// its own binlog_format, as long as no temporary table has been logged under another server's id.

// A Watermark divides a server's sessions by thread id, which rises while the server runs.
//
// Invariant: from Since on, no session above Thread has a temporary table that is in the binlog.
// A restart keeps that true, because it drops all temporary tables.
type Watermark struct {
	Server string          `json:"server"`
	Since  change.Position `json:"since"`
	Thread uint32          `json:"thread"`
	// Foreign says that a temporary table has been logged under another server's id.
	Foreign bool `json:"foreign,omitempty"`
}

// Author says which session logged a statement, and where.
type Author struct {
	// Server is the identity of the server whose binlog has the statement.
	Server     string
	At         change.Position
	Thread     uint32
	Replicated bool
}

func (w Watermark) clears(author Author) bool {
	if author.Replicated {
		return !w.Foreign
	}
	return w.Server != "" && w.Server == author.Server && author.At.Compare(w.Since) >= 0 && author.Thread > w.Thread
}

// serverEntryName names the entry that belongs to no database. It has the watermark and the moves.
var serverEntryName change.TableName

func (t *Tracker) serverEntry() *entry { return cmp.Or(t.get(serverEntryName), &entry{}) }

// SetWatermark replaces the watermark.
func (t *Tracker) SetWatermark(w Watermark) {
	t.store(serverEntryName, &entry{watermark: w, moves: t.serverEntry().moves})
}

// OfferWatermark takes a watermark from the end of the binlog, unless the stored one may clear
// more of the DDL after a position.
func (t *Tracker) OfferWatermark(now Watermark, after change.Position) {
	old := t.serverEntry().watermark
	// A restart begins a new file. One that the stream has yet to read sets its own watermark.
	missedRestart := now.Thread < old.Thread && after.File == now.Since.File
	if old.Server != now.Server || now.Since.Compare(old.Since) < 0 || missedRestart {
		t.SetWatermark(now)
	}
}

// noteTemporary keeps the watermark's invariant after a CREATE TEMPORARY TABLE.
func (t *Tracker) noteTemporary(author Author) {
	switch w := t.serverEntry().watermark; {
	case author.Replicated && w.Server == author.Server:
		w.Thread, w.Foreign = max(w.Thread, author.Thread), true // it may be a local session that has set its server_id
		t.SetWatermark(w)
	case !author.Replicated && w.clears(author):
		w.Thread = author.Thread
		t.SetWatermark(w)
	case w.Server != "" && w.Server != author.Server: // it may be the same binlog, read from files
		t.SetWatermark(Watermark{})
	}
}

// mayUseUnseenTemporary reports whether a name in s may refer to a temporary table that the
// stream has not seen created.
func (t *Tracker) mayUseUnseenTemporary(s Statement) bool {
	return s.session.bound && !t.serverEntry().watermark.clears(s.session.author)
}

// Presumed reports whether t is right only if no temporary table has shadowed a permanent one.
// Unlike with rivals, the alternatives are not known.
func (t *Table) Presumed() bool { return t.layout.Presumed }

func (t *Table) presumed() *Table {
	marked := *t
	marked.layout.Presumed = true
	return &marked
}

// Certain returns t without the mark of Presumed.
func (t *Table) Certain() *Table {
	if !t.Presumed() {
		return t
	}
	unmarked := *t
	unmarked.layout.Presumed = false
	return &unmarked
}
