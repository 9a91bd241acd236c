package pipeline

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/resultset"
)

// A ReplicaCopier is a Copier that reads from a replica of the source.
//
// Waiting for the replica to reach each window would delay every chunk by the replica's
// lag. Instead, a window is backdated to a point that the replica has passed, and the
// journal lists the keys that the stream has forwarded since then. The correctness
// argument is then the same as for any Copier: the rows are from some moment in the
// window.
//
// Deprecated: Exported only for Millrace's own packages.
type ReplicaCopier interface {
	// Awaiting returns the destinations whose snapshot has yet to finish a table.
	// Only the parser calls it.
	Awaiting(change.TableName) DestinationSet
}

// An Obstacle is something that a window cannot be backdated across.
//
// Deprecated: Exported only for Millrace's own packages.
type Obstacle uint8

const (
	// JournalStart is the point at which the journal began to record the table's changes.
	JournalStart Obstacle = iota
	// TableDDL is DDL on the table.
	TableDDL
	// KeylessWrite is a change to a row whose key is unknown.
	KeylessWrite
	// KeyMove is a key update that does not give every destination the whole row. When the
	// chunks for the old and the new key read the replica, both could miss the row.
	KeyMove
)

// BehindError means that a replica has yet to pass a table's latest Obstacle.
//
// Deprecated: Exported only for Millrace's own packages.
type BehindError struct {
	Obstacle Obstacle
	// Needs is a set of transactions that it would be enough for the replica to apply.
	Needs change.GTIDSet
}

func (e *BehindError) Error() string { return "the replica has yet to apply " + e.Needs.String() }

// ErrAnonymous means that a transaction had no GTID, so the stream's position cannot be
// found on another server.
//
// Deprecated: Exported only for Millrace's own packages.
var ErrAnonymous = errors.New("the stream has read a transaction that has no GTID")

// Backdate moves a window's start back to the latest point that a replica has passed,
// or returns a *BehindError. The first call starts the journal, so it succeeds only if
// the replica has applied everything that the stream has read. The Copier must be a
// ReplicaCopier.
func (m *Merger) Backdate(ctx context.Context, w *Window, replicaHas func(change.GTIDSet) bool) error {
	return m.call(ctx, nil, func() error {
		p := m.parser
		switch {
		case !p.tracksGTIDs:
			return ErrAnonymous
		case w.stale:
			return ErrStale
		case p.journal == nil:
			p.journal = newJournal(p.SpillDir, p.limits.notes(), p.begun)
		}
		p.markJournal()
		j := p.journal
		log := j.logOf(w.Table().TableName)
		log.use(w.projection, p.ended())
		passed, found := j.latestMark(replicaHas)
		if found {
			j.forget(p.earliestWindow(passed))
		}
		if !found || passed < log.floor.clock {
			return &BehindError{log.floor.obstacle, j.firstMark(log.floor.clock).gtids}
		}
		w.journal, w.since = j, passed
		return nil
	})
}

// earliestWindow returns the minimum of clock and the start clocks of the open windows.
func (p *parser) earliestWindow(clock uint64) uint64 {
	for _, w := range p.windows {
		if w.journal == p.journal && !w.isClosed() {
			clock = min(clock, w.since)
		}
	}
	return clock
}

// DropJournal ends the journal once the stream has reached after, which may be nil. No
// window can then be backdated to an earlier point.
func (m *Merger) DropJournal(ctx context.Context, after *change.Checkpoint) error {
	return m.call(ctx, after, func() error {
		m.parser.dropJournal()
		return nil
	})
}

// mergeBackdated replays the journal in the caller's goroutine, because the journal
// grows with the replica's lag. The parser replays only the entries that are added in
// the meantime.
func (m *Merger) mergeBackdated(ctx context.Context, w *Window, chunk Chunk) error {
	p := m.parser
	keys, err := chunkKeys(w.projection, chunk)
	if err != nil {
		return err
	}
	// Only the chunk's keys are recorded, so they need no separate limit.
	notes := &Window{readers: w.readers, room: math.MaxInt, imageRoom: p.limits.notes()}
	r := replay{notes: notes, keys: keys, since: w.since}
	var blocks []journalBlock
	collect := func() error {
		if w.stale || w.journal != p.journal {
			return ErrStale
		}
		blocks = slices.Clone(p.journal.logOf(w.Table().TableName).blocks)
		return nil
	}
	if err := m.call(ctx, chunk.End, collect); err != nil {
		return err
	}
	if err := r.run(blocks); err != nil {
		return err
	}
	return m.call(ctx, nil, func() error {
		if err := collect(); err != nil {
			return err
		}
		if err := r.run(blocks); err != nil {
			return err
		}
		w.changed = notes.changed
		return p.merge(w, chunk, false)
	})
}

func chunkKeys(p *projection, chunk Chunk) (keys map[string]struct{}, err error) {
	keys = make(map[string]struct{}, chunk.Count)
	var decoder resultset.Decoder
	var row []change.Value
	var key []byte
	for rows := chunk.Rows; len(rows) > 0; {
		if row, rows, err = decoder.Next(p.read, rows); err != nil {
			return nil, err
		}
		key, _ = appendKey(key[:0], p.stored.Key, row, nil)
		keys[string(key)] = struct{}{}
	}
	return keys, nil
}

// ended returns the number of the last transaction that p.at has passed.
func (p *parser) ended() uint64 {
	if p.walker.open && p.begun > 0 {
		return p.begun - 1
	}
	return p.begun
}

func (p *parser) markJournal() {
	if p.journal != nil && p.tracksGTIDs {
		p.journal.mark(p.ended(), p.at.GTIDs)
	}
}

func (p *parser) dropJournal() {
	if p.journal != nil {
		p.journal.close()
		p.journal = nil
	}
}

// journalOf returns the log that records a table's changes in the open transaction, or nil.
func (p *parser) journalOf(bound *binding) (log *tableLog, awaiting DestinationSet) {
	if p.journal == nil {
		return nil, 0
	}
	log = p.journal.logOf(bound.stored.TableName)
	awaiting = p.Copier.(ReplicaCopier).Awaiting(bound.stored.TableName)
	if awaiting == 0 {
		log.floor = floor{p.begun, JournalStart}
		return nil, 0
	}
	log.use(bound.projection, p.begun)
	return log, awaiting
}

// journalChange records a change. If no entry can represent the change, it becomes the table's floor.
func (p *parser) journalChange(log *tableLog, c *rowChange, keyed bool, took, followed, readers, awaiting DestinationSet) {
	if !keyed {
		log.floor = floor{p.begun, KeylessWrite}
		return
	}
	if c.moves() && (!c.whole || readers&awaiting&^took != 0) {
		log.floor = floor{p.begun, KeyMove}
	}
	p.journal.record(log, p.begun, c, took, followed, readers)
}

// flushJournal drops the journal after a disk error, because the stream can run without it.
func (p *parser) flushJournal() {
	if p.journal == nil {
		return
	}
	if err := p.journal.flushIfFull(); err != nil {
		p.Log.Warn("cannot write the snapshot's key journal to disk, so the snapshot waits for the replica again; free space in state_dir", "error", err)
		p.dropJournal()
	}
}
