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
// So the mark means nothing if the stream has read everything that the session has logged, and
// found no such statement. It also means nothing on replicated DDL, which the source has logged
// again under its own binlog_format.

// Sessions divides a server's sessions by thread id, which rises while the server runs.
//
// Invariant: from Since on, no session above Last has a temporary table that is in the binlog.
type Sessions struct {
	Server string          `json:"server"`
	Since  change.Position `json:"since"`
	Last   uint32          `json:"last"`
}

// Sender says which session logged a statement, and where.
type Sender struct {
	// Server is the identity of the server whose binlog has the statement.
	Server     string
	At         change.Position
	Thread     uint32
	Replicated bool
}

// notesName is the name of the entry that has the sessions and the moves.
var notesName change.TableName

func (t *Tracker) notes() entry { return *cmp.Or(t.get(notesName), &entry{}) }

// NoteSessions takes the sessions that a server has had so far. An earlier note clears more
// sessions, so it is kept unless the server has changed, restarted or reset its binlog.
func (t *Tracker) NoteSessions(now Sessions) {
	notes := t.notes()
	if old := notes.sessions; old.Server != now.Server || now.Last < old.Last || now.Since.Compare(old.Since) < 0 {
		t.store(notesName, &entry{sessions: now, moves: notes.moves})
	}
}

// isLater reports whether a session began after s was noted.
func (s Sessions) isLater(sender Sender) bool {
	return s.Server != "" && s.Server == sender.Server && sender.At.Compare(s.Since) >= 0 && sender.Thread > s.Last
}

func (t *Tracker) mayHaveTemporary(sender Sender) bool {
	return !sender.Replicated && !t.notes().sessions.isLater(sender)
}

// noteTemporary keeps the invariant of Sessions after a CREATE TEMPORARY TABLE.
func (t *Tracker) noteTemporary(sender Sender) {
	if notes := t.notes(); !sender.Replicated && notes.sessions.isLater(sender) {
		notes.sessions.Last = sender.Thread
		t.store(notesName, &notes)
	}
}

// PresumedLike returns the permanent table whose definition t has, if t may have been created LIKE
// a temporary table of that name instead.
func (t *Table) PresumedLike() (source change.TableName, presumed bool) {
	return t.layout.Like, t.layout.Like.Name != ""
}

func (t *Table) presumedLike(source change.TableName) *Table {
	marked := *t
	marked.layout.Like = source
	return &marked
}
