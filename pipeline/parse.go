package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/history"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
)

// parser is stage 2. Only the parser knows the stream's position, so everything that
// depends on order happens here: positions, DDL, the transaction buffer and sequence
// numbers.
//
// Invariant: at describes the stream after the last transaction that went into a run.
// It never reflects an open transaction.
type parser struct {
	*Config
	limits limits
	extras extras
	walker walker
	tables *tables
	runs   *conveyor

	// intake ends when the stream must stop reading. work ends when the later stages are
	// gone. The parser stops when either ends.
	intake, work context.Context

	at change.Checkpoint
	// progress is each destination's Checkpoint.Snapshot as of at. Runs share it.
	progress []json.RawMessage
	// tracksGTIDs becomes false at the first transaction without a GTID.
	tracksGTIDs bool
	// dirty is true if at has moved since the last run.
	dirty bool
	held  []*change.Checkpoint
	run   *run
	// runSize is the cost at which run is passed on.
	runSize int

	// delivered is true if the open transaction is before From.
	delivered bool
	// commitFollows is true if the current event is a rows event and the next event in its block is the
	// commit.
	commitFollows bool
	buffer        *txBuffer
	query         pendingQuery
	prepared      map[string]*txBuffer
	calls         chan call
	waiting       []call
	windows       []*Window
	removals      []*Removal
	// journal is nil unless a snapshot reads from a replica. Its clock is the field begun, which counts
	// transactions.
	journal *journal
	begun   uint64

	// emitting is true while run holds part of a transaction that at has not passed.
	emitting bool
	// afterPiece is true if the last run ended inside a transaction.
	afterPiece bool
	inflated   []byte
	counter    counter
}

// checkpointInterval is how often the position is stored while no captured table
// changes. This keeps the stored position within the source's binlog retention.
const checkpointInterval = time.Second

func newParser(intake, work context.Context, config *Config, past *history.History, limits limits, runs *conveyor) *parser {
	p := &parser{
		Config: config, limits: limits, runs: runs, intake: intake, work: work,
		at: *config.From, run: runs.newRun(), runSize: runs.runSize(), prepared: map[string]*txBuffer{},
		calls: make(chan call, queuedCalls), tracksGTIDs: config.Server.GTIDs, extras: gatherExtras(config.Destinations),
	}
	p.at.GTIDs, p.at.Partial, p.at.CaughtUp = p.at.GTIDs.Clone(), nil, time.Time{}
	p.walker = walker{server: config.Server.schema(), identity: config.Server.Identity, visitor: p}
	if p.extras.queryBytes > 0 {
		p.walker.onRowsQuery = p.noteQuery
	}
	p.tables = newTables(intake, config, past, &p.walker)
	p.buffer = p.newBuffer()
	for _, destination := range config.Destinations {
		p.held = append(p.held, destination.Held)
	}
	p.at.Definitions = past.Stored()
	p.offerWatermark()
	p.pruneHistory()
	p.noteProgress()
	p.forgetReached(&p.at)
	return p
}

func (p *parser) newBuffer() *txBuffer {
	return &txBuffer{limit: p.limits.transaction, spillDir: p.SpillDir}
}

// parse reads until the stream ends. It must be followed by finish.
func (p *parser) parse(ring *ring) error {
	err := p.loop(ring)
	if errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) && p.intake.Err() != nil {
		return nil
	}
	return err
}

// finish passes on everything before the point where parse ended. That fails only if
// the store has failed, and the store reports it.
func (p *parser) finish(err error) {
	defer p.close()
	switch r := p.run; {
	case p.emitting && err != nil:
		r.err, r.failed = err, len(r.txs)-1
		r.dropFrom(r.failed)
		_ = p.handOn(nil)
	case !p.emitting && (p.urgent() || p.dirty):
		_ = p.handOn(nil)
	}
}

func (p *parser) close() {
	p.walker.payload.Close()
	p.dropJournal()
	p.buffer.reset()
	for _, buffer := range p.prepared {
		buffer.reset()
	}
}

// loop fills a run until it is full or the store is idle. This is group commit without
// a timer: a single transaction is sent at once, and under load a run holds what
// arrived during the last Send.
func (p *parser) loop(ring *ring) error {
	ticker := time.NewTicker(checkpointInterval)
	defer ticker.Stop()
	pulse := newPulse(p.Destinations)
	defer pulse.timer.Stop()
	for err := error(nil); ; {
		var hungry <-chan struct{}
		if p.urgent() {
			hungry = p.runs.hungry
		}
		select {
		case b, open := <-ring.blocks:
			if !open || p.intake.Err() != nil {
				return nil
			}
			err = p.parseBlock(b)
			ring.recycle(b)
		case c := <-p.calls:
			p.waiting = append(p.waiting, c)
		case <-hungry:
			err = p.handOn(nil)
		case <-ticker.C:
			p.pruneHistory()
			p.markJournal()
			if p.dirty && !p.urgent() {
				err = p.handOn(nil)
			}
		case <-pulse.due:
			err = p.beat(pulse.take(time.Now()))
		case <-p.intake.Done():
			return nil
		}
		if err != nil {
			return err
		}
		p.serve()
		if p.caughtUp() {
			p.noteCaughtUp(p.Until)
			return nil
		}
	}
}

// pruneHistory drops the schema history for binlog files that the source has purged.
func (p *parser) pruneHistory() {
	if p.Oldest == nil || p.walker.open {
		return
	}
	if oldest := p.Oldest(); oldest != nil {
		p.tables.history.Prune(oldest)
		p.noteHistory()
	}
}

// amendHistory records a change of the definitions between transactions.
func (p *parser) amendHistory() {
	p.tables.history.Amend(&p.at, p.tables.definitions())
	p.noteHistory()
}

// noteHistory records a change of the schema history between transactions.
func (p *parser) noteHistory() {
	if stored := p.tables.history.Stored(); stored != p.at.Definitions {
		p.at.Definitions, p.dirty = stored, true
	}
}

// urgent reports whether anything is waiting for the current run.
func (p *parser) urgent() bool { return len(p.run.steps) > 0 || p.run.ack.File != "" }

func (p *parser) parseBlock(b *block) error {
	start, blocked := time.Now(), p.Stats.Parse.Blocked.Load()
	defer func() { addSince(&p.Stats.Parse.Busy, start.Add(time.Duration(p.Stats.Parse.Blocked.Load()-blocked))) }()
	for i := range b.events {
		e := &b.events[i]
		p.commitFollows = i+1 < len(b.events) && b.events[i+1].Type == binlog.XIDEvent && e.Type.IsRows()
		if err := p.walker.step(e); err != nil {
			return err
		}
		if e.wantsAck && !p.walker.open {
			p.run.ack = p.walker.position
		}
	}
	return p.walker.explain(b.err)
}

func (p *parser) caughtUp() bool {
	return p.Until != nil && p.reached(p.Until) && (p.Copier == nil || !p.Copier.Busy())
}

// reached reports whether the stream has reached an earlier reading of the binlog's
// end. It compares positions only, because MySQL adds a GTID to its set after the
// commit is visible.
func (p *parser) reached(end *change.Checkpoint) bool {
	return p.at.Server == end.Server && p.at.Position.Compare(end.Position) >= 0
}

// seal passes the current run on after a change that the Copier has made.
func (p *parser) seal(partial *change.Partial) error {
	p.noteProgress()
	return p.handOn(partial)
}

// noteProgress reads the Copier's progress. DDL also changes that progress, so it is
// read after a transaction has ended, not while one may still fail.
func (p *parser) noteProgress() {
	if p.Copier == nil {
		return
	}
	current := p.progress != nil
	for i := 0; current && i < len(p.progress); i++ {
		current = bytes.Equal(p.progress[i], p.Copier.Progress(i))
	}
	if current {
		return
	}
	p.progress = make([]json.RawMessage, len(p.Destinations))
	for i := range p.progress {
		p.progress[i] = p.Copier.Progress(i)
	}
}

// handOn passes the current run to the decoders. If partial is not nil, the run is a
// piece of a transaction.
func (p *parser) handOn(partial *change.Partial) error {
	p.at.Seq++
	checkpoint := p.at
	checkpoint.GTIDs, checkpoint.Partial = p.at.GTIDs.Clone(), partial

	r := p.run
	r.checkpoint, r.whole, r.held, r.progress = &checkpoint, partial == nil, p.held, p.progress
	if p.extras.numbering != 0 && len(r.boundaries.before) > 0 { // later pieces reuse the first piece's numberings
		r.numberings = newNumberings(p.extras.numbering, len(p.Destinations))
	}
	p.forgetReached(&checkpoint)
	p.run, p.dirty, p.afterPiece = p.runs.newRun(), false, !r.whole
	p.runSize = p.runs.runSize()
	return p.runs.put(p.work, r)
}

// forgetReached stops filtering for the destinations that the stream has reached.
func (p *parser) forgetReached(checkpoint *change.Checkpoint) {
	if p.held == nil {
		return
	}
	p.held = slices.Clone(p.held) // runs in flight share the old slice
	for i, held := range p.held {
		if held != nil && checkpoint.Reached(held) {
			p.held[i] = nil
		}
	}
	if !slices.ContainsFunc(p.held, func(held *change.Checkpoint) bool { return held != nil }) {
		p.held = nil
	}
}

// ahead returns the destinations that have passed the open transaction.
func (p *parser) ahead() (set DestinationSet) {
	for i, held := range p.held {
		if held != nil && held.Passed(&p.walker.tx) {
			set |= 1 << i
		}
	}
	return set
}

// previous adds the GTIDs that MySQL counts as executed but did not log. MariaDB's list
// never has such GTIDs, and its numbers need not increase.
func (p *parser) previous(set change.GTIDSet) {
	if p.tracksGTIDs && !p.Server.MariaDB && !p.at.GTIDs.ContainsAll(set) {
		p.at.GTIDs, p.dirty = p.at.GTIDs.Union(set), true
		p.run.boundaries.replaceGTIDs()
	}
}

// moved advances the checkpoint to the walker's position. It never moves it backwards,
// because the source may start before From.
func (p *parser) moved() {
	w := &p.walker
	if !w.fileBegun {
		return // the next file has been announced, but may not exist yet
	}
	if p.at.Server != p.Server.Identity || w.position.Compare(p.at.Position) > 0 {
		p.at.Server, p.at.Position, p.at.FileCreated, p.dirty = p.Server.Identity, w.position, w.fileCreated, true
	}
}

func (p *parser) tableMap(body []byte) error {
	if p.delivered {
		return nil
	}
	return p.tables.mapTable(p.walker.format, body)
}

func (p *parser) rows(header *binlog.Header, body []byte) error {
	if p.delivered {
		return nil
	}
	bound, err := p.tables.bindingOf(body)
	if err == nil && p.extras.queryBytes > 0 {
		err = p.bufferQuery(body, bound.projection != nil)
	}
	if err != nil || bound.projection == nil {
		return err
	}
	rows, err := binlog.ParseRows(header.Type, body, &p.inflated)
	if err != nil {
		return bound.explain(err)
	}
	// Counting here instead of in the workers fixes each row's number and Seq in advance.
	// It also detects damage before any of the transaction is sent.
	count, err := bound.layout.Count(rows)
	if err != nil {
		return bound.explain(err)
	}
	if bound.doubts != nil && p.Live != nil {
		if bound, err = p.tables.settleLabels(p.walker.format, bound, rows); err != nil {
			return err
		}
	}
	if p.commitFollows {
		p.buffer.borrow(bound, &rows, count, p.origin(header))
	} else {
		err = p.buffer.add(bound, &rows, count, p.origin(header))
	}
	p.inflated = trimmed(p.inflated, p.limits.transaction)
	return err
}

func (p *parser) origin(header *binlog.Header) change.Origin {
	return change.Origin{Offset: p.walker.eventStart, Size: header.Size, Seconds: header.Seconds}
}
