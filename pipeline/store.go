package pipeline

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// store is stage 4. It joins the parts of runs into batches and sends each batch to all
// destinations at once, so that no two differ by more than one batch.
type store struct {
	*Config
	limit int64
	runs  *conveyor
	end   *ending

	// complete is true once everything before the stream's end, or its first failure, has been
	// delivered.
	complete bool
	// abandoned is true if a Send was cancelled.
	abandoned atomic.Bool

	pending  []*part
	size     int64
	owed     int // runs that are certain to arrive without delay
	batches  []change.Batch
	patience *time.Timer
	// reserved is the part of the Pool's reserve that the pending transaction holds.
	reserved int64
	// split is true if the last batch ended inside a transaction.
	split bool
}

func newStore(config *Config, limits limits, runs *conveyor, end *ending) *store {
	return &store{
		Config: config, limit: limits.batch, runs: runs, end: end, patience: time.NewTimer(decodePatience),
		batches: make([]change.Batch, len(config.Destinations)),
	}
}

// run delivers runs until there are no more or one has failed. It returns the sinks'
// errors, except those of Sends that it cancelled.
func (s *store) run(ctx context.Context) error {
	err := s.deliver(ctx)
	s.keepReserve(0)
	s.complete = err == nil
	if errors.Is(err, errInterrupted) {
		return nil
	}
	return err
}

func (s *store) deliver(ctx context.Context) error {
	for {
		r, open := s.next()
		if r == nil {
			if err := s.send(ctx, len(s.pending)); err != nil || !open {
				return err
			}
			continue
		}
		for p := r.first; p != nil; {
			if err := s.await(ctx, p); err != nil {
				return err
			}
			if p.err != nil {
				return s.sendBefore(ctx, p)
			}
			s.pending, s.size, p = append(s.pending, p), s.size+p.weight(), p.next
			if err := s.sendFull(ctx); err != nil {
				return err
			}
		}
	}
}

// sendFull sends batches while the pending parts fill a batch, reach a sink's limit, or
// fill the stream's share of an exhausted Pool.
func (s *store) sendFull(ctx context.Context) error {
	if s.atLimit() {
		if err := s.send(ctx, s.wholeParts()); err != nil {
			return err
		}
	}
	for s.size >= s.limit || s.size >= s.runs.room.own/2 && s.Pool.exhausted() {
		count := s.wholeParts()
		if count == 0 {
			// A chunk is sent whole, and so is a transaction that fits in a batch.
			if s.pending[len(s.pending)-1].checkpoint == nil || s.mayGrow(ctx) {
				return nil
			}
			count = len(s.pending)
		}
		if err := s.send(ctx, count); err != nil {
			return err
		}
	}
	return nil
}

// mayGrow reports whether the one transaction in the pending parts may still fit in a batch.
func (s *store) mayGrow(ctx context.Context) bool {
	size := s.size
	if !s.split {
		size = 0
		for _, p := range s.pending {
			size += p.needed()
		}
	}
	if size >= s.limit {
		return false
	}
	if s.reserved == 0 && s.Pool.exhausted() {
		s.reserved = s.Pool.takeReserve(ctx, s.limit)
		return s.reserved > 0
	}
	return true
}

// keepReserve keeps bytes of the Pool's reserve, and returns the rest to the Pool.
func (s *store) keepReserve(bytes int64) {
	if s.reserved > bytes {
		s.Pool.returnReserve(s.reserved - bytes)
		s.reserved = bytes
	}
}

// decodePatience is how long the pending parts wait for the next one to be encoded.
const decodePatience = time.Second

// await returns once p is decoded. If p's encoder is blocked, the transactions before p
// are sent in the meantime.
func (s *store) await(ctx context.Context, p *part) error {
	s.runs.room.favour(p)
	defer s.runs.room.favour(nil)
	s.patience.Reset(decodePatience)
	defer s.patience.Stop()
	select {
	case <-p.decoded:
		return nil
	case <-s.patience.C:
	}
	if err := s.send(ctx, s.wholeParts()); err != nil {
		return err
	}
	<-p.decoded
	return nil
}

// sendBefore delivers everything before the transaction on which a part failed, and
// nothing more of that transaction. A large transaction begins in the first pending
// part that is not whole, unless some of it has already been sent.
func (s *store) sendBefore(ctx context.Context, failed *part) error {
	count := s.wholeParts()
	interrupted := errors.Is(failed.err, errInterrupted) // send recycles the part
	s.pending = append(s.pending, failed)
	if s.pending[count].endBeforeLast() {
		count++
	}
	if err := s.send(ctx, count); err != nil || !interrupted {
		return err
	}
	return errInterrupted
}

// next returns the next run, or nil if the pending parts should be sent now.
func (s *store) next() (r *run, open bool) {
	queued := len(s.runs.ordered)
	switch {
	case len(s.pending) == 0 && queued == 0:
		select {
		case r, open = <-s.runs.ordered:
			return r, open
		case s.runs.hungry <- struct{}{}:
		}
	case len(s.pending) == 0:
		// The run that the parser is filling should not have to wait for another Send.
		select {
		case s.runs.hungry <- struct{}{}:
			s.owed = queued + 1
		default:
		}
	case queued == 0 && s.owed == 0 && s.pending[len(s.pending)-1].whole:
		return nil, true
	}
	s.owed = max(s.owed-1, 0)
	return s.runs.take()
}

// wholeParts counts the pending parts up to the last transaction boundary.
func (s *store) wholeParts() int {
	count := len(s.pending)
	for count > 0 && !s.pending[count-1].whole {
		count--
	}
	return count
}

// send delivers the first count pending parts as one batch.
func (s *store) send(ctx context.Context, count int) error {
	if count == 0 {
		return nil
	}
	defer addSince(&s.Stats.Store.Busy, time.Now())
	s.keepReserve(s.size)
	defer s.keepReserve(0)
	parts := s.pending[:count]
	s.split = !parts[count-1].whole
	var sends multierror.Group
	for i := range s.Destinations {
		sends.Go(func() error { return s.judge(ctx, s.sendTo(ctx, i, parts)) })
	}
	if err := together(sends.Wait()); err != nil {
		return err
	}
	if s.abandoned.Load() {
		return errInterrupted
	}
	for _, p := range slices.Backward(parts) {
		if p.ack.File != "" { // an ack covers all earlier positions
			s.Source.Ack(p.ack)
			break
		}
	}
	s.runs.room.open()
	for _, p := range parts {
		if p.stored != nil {
			close(p.stored)
		}
		s.size -= p.weight()
		s.runs.recycle(p)
	}
	s.pending = slices.Delete(s.pending, 0, count)
	return nil
}

// judge returns the error of a Send, unless the Send was cancelled. After an error, the
// other sinks get only the grace period, so that a sink that retries forever cannot
// hide the error.
func (s *store) judge(ctx context.Context, err error) error {
	switch {
	case err == nil:
	case ctx.Err() != nil:
		s.abandoned.Store(true)
		return nil
	default:
		s.end.stopFor(err)
	}
	return err
}

func (s *store) sendTo(ctx context.Context, destination int, parts []*part) error {
	batch, last := &s.batches[destination], parts[len(parts)-1]
	defer func() {
		clear(batch.Records)
		clear(batch.Packs)
		batch.Records, batch.Packs, batch.Before = batch.Records[:0], batch.Packs[:0], nil
		if s.Pool != nil && int64(cap(batch.Records)*recordSize) > s.runs.room.own {
			batch.Records = nil // it was borrowed
		}
	}()
	for _, p := range parts {
		batch.Append(&p.out[destination])
	}
	var ahead bool
	batch.Checkpoint, ahead = s.checkpointFor(destination, last.run, last.checkpoint, last.progress)
	batch.Checkpoint.FirstSeq = parts[0].firstSeq
	if ahead && len(batch.Packs) == 0 && !slices.ContainsFunc(batch.Records, isChange) &&
		bytes.Equal(batch.Checkpoint.Snapshot, last.run.held[destination].Snapshot) {
		return nil
	}
	batch.Before = func(tx *change.Transaction) *change.Checkpoint { return s.checkpointBefore(destination, parts, tx) }
	return sendAsCut(ctx, s.Destinations[destination].Sink, batch)
}

// sendAsCut sends a batch, in as many pieces as the sink asks for.
func sendAsCut(ctx context.Context, sink Sink, batch *change.Batch) error {
	for {
		err := sink.Send(ctx, batch)
		cut, asked := errors.AsType[*change.CutError](err)
		if !asked {
			return err
		}
		if err := sendAsCut(ctx, sink, cut.Head); err != nil {
			return err
		}
		batch = cut.Tail
	}
}

// checkpointFor returns a destination's checkpoint for the time when the stream is at a
// checkpoint of r. It also reports whether the destination was ahead of that.
func (s *store) checkpointFor(destination int, r *run, at *change.Checkpoint, progress []json.RawMessage) (_ *change.Checkpoint, ahead bool) {
	checkpoint := *at
	if s.Copier != nil {
		checkpoint.Snapshot = progress[destination]
	}
	if r.held != nil && r.held[destination] != nil && !checkpoint.Reached(r.held[destination]) {
		return checkpoint.Including(r.held[destination]), true
	}
	return &checkpoint, false
}

// checkpointBefore implements Batch.Before.
func (s *store) checkpointBefore(destination int, parts []*part, tx *change.Transaction) (checkpoint *change.Checkpoint) {
	for i, p := range parts {
		index := slices.IndexFunc(p.run.txs, func(other change.Transaction) bool { return other.Is(tx) })
		switch {
		case 0 <= index && index < len(p.run.boundaries.before):
			at, progress := p.run.boundaries.at(index)
			checkpoint, _ = s.checkpointFor(destination, p.run, at, progress)
			return checkpoint
		case i > 0 && !p.continues && len(p.run.txs) > 0 && &p.run.txs[0] == tx && tx.IsCopy(): // a chunk is a separate run
			checkpoint, _ = s.checkpointFor(destination, parts[i-1].run, parts[i-1].checkpoint, parts[i-1].progress)
			return checkpoint
		}
	}
	return nil
}

func isChange(r change.Record) bool { return !r.IsBoundary() }
