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
// Waiting for the replica to reach each window would cost every chunk the replica's
// lag. So a window is backdated instead, to a point that the replica has passed, and
// the stream's journal tells which keys it has forwarded since. The proof is then that
// of any Copier: the rows are from some moment in the window.
type ReplicaCopier interface {
	// Awaiting returns the destinations whose snapshot has yet to finish a table.
	// Only the parser calls it.
	Awaiting(change.TableName) DestinationSet
}

// An Obstacle is something that a window cannot be backdated across.
type Obstacle uint8

const (
	// JournalStart is the point from which the journal has the table's changes.
	JournalStart Obstacle = iota
	// TableDDL is DDL on the table.
	TableDDL
	// KeylessWrite is a change that names no key.
	KeylessWrite
	// KeyMove is an update of a key that does not give every destination the whole row.
	// The replica could show that row under neither key to the chunks that read them.
	KeyMove
)

// BehindError means that a replica has yet to pass a table's latest Obstacle.
type BehindError struct {
	Obstacle Obstacle
	// Needs is a set of transactions that would be enough.
	Needs change.GTIDSet
}

func (e *BehindError) Error() string { return "the replica has yet to apply " + e.Needs.String() }

// ErrAnonymous means that the stream's place cannot be found on another server.
var ErrAnonymous = errors.New("the stream has read a transaction that has no GTID")

// Backdate makes a window reach back to the latest point that a replica has passed,
// or returns a *BehindError. The first call begins the journal, so it succeeds only
// for a replica that has all of the stream. The Copier must be a ReplicaCopier.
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

// earliestWindow returns the earliest of a clock and those that open windows reach back to.
func (p *parser) earliestWindow(clock uint64) uint64 {
	for _, w := range p.windows {
		if w.journal == p.journal && !w.isClosed() {
			clock = min(clock, w.since)
		}
	}
	return clock
}

// DropJournal ends the journal once the stream has reached after, which may be nil.
// No window can then be backdated to before that.
func (m *Merger) DropJournal(ctx context.Context, after *change.Checkpoint) error {
	return m.call(ctx, after, func() error {
		m.parser.dropJournal()
		return nil
	})
}

// mergeBackdated replays the journal in the caller's goroutine, because it is as long as
// the replica's lag. The parser replays only what is added meanwhile.
func (m *Merger) mergeBackdated(ctx context.Context, w *Window, chunk Chunk) error {
	p := m.parser
	keys, err := chunkKeys(w.projection, chunk)
	if err != nil {
		return err
	}
	// The chunk bounds the keys that are noted, so they need no limit of their own.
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

// ended is the number of the last transaction that at has passed.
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

// journalOf returns the log that takes a table's changes in the open transaction, or nil.
func (p *parser) journalOf(bound *binding) (log *tableLog, awaiting DestinationSet) {
	if p.journal == nil {
		return nil, 0
	}
	log = p.journal.logOf(bound.stored.TableName)
	if awaiting = p.Copier.(ReplicaCopier).Awaiting(bound.stored.TableName); awaiting == 0 {
		log.floor = floor{p.begun, JournalStart}
		return nil, 0
	}
	log.use(bound.projection, p.begun)
	return log, awaiting
}

// journalChange records a change, or makes it the table's floor if no entry could tell it.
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

// flushJournal gives the journal up if the disk fails, since the stream can do without it.
func (p *parser) flushJournal() {
	if p.journal == nil {
		return
	}
	if err := p.journal.flushIfFull(); err != nil {
		p.Log.Warn("cannot write the snapshot's key journal to disk, so the snapshot waits for the replica again; free space in state_dir", "error", err)
		p.dropJournal()
	}
}
