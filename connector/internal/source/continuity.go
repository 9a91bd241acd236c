package source

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A file's name does not prove that it continues the previous file. The previous file may have been
// copied while the server was writing it. Either file may come from another server, or from after a
// reset. There are two kinds of proof:
//
//   - GTIDs. A file begins with the set of all transactions before it (Previous_gtids, or MariaDB's
//     Gtid_list). That must be the set with which the previous file ends.
//   - Without GTIDs, how the file ends. A rotation closes a file with a rotate event and begins the
//     next in the same statement. A shutdown closes it with a stop event and a crash with none, and
//     the next file then records a server start.

// fileHead describes how a binlog file begins.
type fileHead struct {
	// format is the file's format description.
	format []byte
	// previous holds the transactions before the file.
	previous change.GTIDSet
	// anonymous is true if the file's first transaction has no GTID.
	anonymous bool
}

// checkContinuity fails if transactions that are not in passed are missing between the end of a
// file and the next file. It also fails if the two files do not share one history.
func (d *directory) checkContinuity(end fileEnd, next change.Position, passed change.GTIDSet) error {
	head, err := d.readHead(next)
	if err != nil {
		return err
	}
	own, err := d.readHead(end.file)
	if err != nil {
		return err
	}
	rotated := end.rotatesTo(next.File, head)
	grew := head.previous.ContainsAll(own.previous) && !own.previous.ContainsAll(head.previous)
	if rotated && (grew || own.anonymous) { // the usual case, which needs no second pass over the file
		return nil
	}
	if own.anonymous {
		return end.checkClosed(next.File, head)
	}
	reached, written, err := d.readGTIDs(end.file)
	// The next file can begin after more transactions than this file reached. Either some are
	// missing here, or the server applied them without logging them.
	mayFollow := (rotated || !end.closedBefore(next.File)) && !reached.ContainsAll(head.previous)
	switch {
	case err != nil:
		return err
	case rotated && d.info.MariaDB && head.previous.ContainsAll(written): // DELETE_DOMAIN_ID shortens the list
		return nil
	case head.previous.String() != reached.String() && (!head.previous.ContainsAll(reached) || !mayFollow):
		return unrelatedFiles(end.file.File, next.File, fmt.Sprintf("the first ends after %q and the second begins after %q",
			reached, head.previous))
	case !rotated && !reached.Union(passed).ContainsAll(head.previous):
		return gapBefore(next.File, fmt.Sprintf("%s ends after %q and %s begins after %q", end.file.File, reached, next.File, head.previous))
	case !d.info.MariaDB && written.IsZero() && (head.anonymous || head.previous.IsZero()): // GTIDs may have been off
		return end.checkClosed(next.File, head)
	}
	return nil
}

func (d *directory) readHead(file change.Position) (head fileHead, err error) {
	if head.format, err = formatEvent(d.readOne(file)); err != nil {
		return head, fmt.Errorf("%s: %w", file.File, err)
	}
	found, err := pipeline.Scan{Source: d.readOne(file), Server: d.info, Starts: func(tx *change.Transaction) bool {
		head.anonymous = tx.GTID.IsZero()
		return true
	}}.Run()
	if err != nil {
		return head, err
	}
	head.previous = found.Start.GTIDs
	return head, nil
}

// readGTIDs returns the transactions up to a file's end, and those that are complete within the file.
func (d *directory) readGTIDs(file change.Position) (reached, written change.GTIDSet, err error) {
	found, err := pipeline.Scan{Source: d.readOne(file), Server: d.info, Starts: func(tx *change.Transaction) bool {
		written.Add(tx.GTID)
		return false
	}}.Run()
	if err != nil {
		return reached, written, err
	}
	return found.Start.GTIDs, written, nil
}

// rotatesTo reports whether one rotation closed this file and began the next. The rotate
// event and the format description then have the same time and server id.
func (e fileEnd) rotatesTo(next string, head fileHead) bool {
	same := func(from, to int) bool { return bytes.Equal(e.last[from:to], head.format[from:to]) }
	return e.closedBefore(next) && same(0, eventTypeOffset) && same(eventServerIDOffset, eventSizeOffset)
}

// closedBefore reports whether the file is complete, and next is its direct successor.
func (e fileEnd) closedBefore(next string) bool {
	return !e.cut && e.last[eventTypeOffset] == rotateEventType && fileNumber(next) == fileNumber(e.file.File)+1
}

// checkClosed checks the continuity of two files that have no GTIDs.
func (e fileEnd) checkClosed(next string, head fileHead) error {
	name, last := e.file.File, e.last[eventTypeOffset]
	restarted := len(head.format) >= startupOffset+4 && binary.LittleEndian.Uint32(head.format[startupOffset:]) != 0
	switch {
	case e.rotatesTo(next, head):
		return nil
	case fileNumber(next) != fileNumber(name)+1:
		return gapBefore(next, fmt.Sprintf("the files between %s and %s are missing", name, next))
	case last == rotateEventType:
		return unrelatedFiles(name, next, "the second was not created when the first was closed")
	case last == stopEventType && !restarted:
		return unrelatedFiles(name, next, "the first ends with a shutdown and the second does not begin with "+
			"a server start")
	case e.cut || last != stopEventType && (e.inUse || !restarted): // crash recovery truncates and closes the file
		return gapBefore(next, name+" is incomplete, as when it is copied while the server is writing it")
	}
	return nil
}

func fileNumber(file string) uint64 {
	number, _ := strconv.ParseUint(filepath.Ext(file)[1:], 10, 64) // openDirectory accepts no other names
	return number
}

func gapBefore(next, evidence string) error {
	return fmt.Errorf("%w: %s; copy what is missing from the server or another backup, "+
		"or skip the gap with `millrace position set %s:%d`", ErrBinlogGap, evidence, next, firstOffset)
}

func unrelatedFiles(before, next, evidence string) error {
	return fmt.Errorf("%w: %s is not continued by %s (%s), so one of them is from another server or the binlog was "+
		"reset between them; replace it with the right file", ErrDiverged, before, next, evidence)
}
