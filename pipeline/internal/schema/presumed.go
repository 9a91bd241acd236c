package schema

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// PresumedLike returns the table that t is presumed to have been created LIKE.
//
// A session whose binlog_format is not ROW logs CREATE TABLE ... LIKE a temporary table
// verbatim, marked as session-bound. If the temporary table is older than the stream, the
// binlog shows nothing else about it. A stored program that has used any temporary table
// logs LIKE a permanent table in the same way, and that is by far the common case.
func (t *Table) PresumedLike() (source change.TableName, presumed bool) {
	return t.layout.Like, t.layout.Like.Name != ""
}

// Accepted returns t as a definition that is no longer presumed.
func (t *Table) Accepted() *Table { return t.presumedLike(change.TableName{}) }

func (t *Table) presumedLike(source change.TableName) *Table {
	marked := *t
	marked.layout.Like = source
	return &marked
}

// ForgetPresumed makes unknown the tables that are presumed LIKE a name whose temporary
// table s drops, and returns those changes.
func (t *Tracker) ForgetPresumed(s Statement) (changes []Change) {
	// Some servers log the end of every temporary table, and few of those shadow a permanent one.
	if !slices.ContainsFunc(s.dropsTemporary, t.IsTable) {
		return nil
	}
	for name := range t.Names() {
		if old, _ := t.Table(name); old != nil && slices.Contains(s.dropsTemporary, old.layout.Like) {
			e := unknown("it was created LIKE %s, which may have been a temporary table", old.layout.Like)
			t.put(name, e)
			changes = append(changes, Change{OldName: name, NewName: name, Old: old, Err: e.err(name)})
		}
	}
	return changes
}
