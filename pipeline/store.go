package pipeline

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// store is stage 4. It joins runs into batches and sends each batch to all
// destinations at once, so that no two differ by more than one batch.
type store struct {
	*Config
	limit int64
	runs  *conveyor
	end   *ending

	// complete says that all was delivered that precedes the stream's end or its first failure.
	complete bool
	// abandoned says that a Send was cancelled.
	abandoned atomic.Bool

	pending  []*run
	size     int64
	owed     int // runs that are sure to come without delay
	batches  []change.Batch
	patience *time.Timer
}

func newStore(config *Config, limits limits, runs *conveyor, end *ending) *store {
	return &store{
		Config: config, limit: limits.batch, runs: runs, end: end, patience: time.NewTimer(decodePatience),
		batches: make([]change.Batch, len(config.Destinations)),
	}
}

// run delivers runs until there are no more or one has failed. It returns the errors
// of sinks, less those of Sends that it cancelled.
func (s *store) run(ctx context.Context) error {
	err := s.deliver(ctx)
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
		if err := s.await(ctx, r); err != nil {
			return err
		}
		if r.err != nil {
			return s.sendBefore(ctx, r)
		}
		s.pending, s.size = append(s.pending, r), s.size+r.charged
		for s.size >= s.limit || s.wholeRuns() > 0 && s.atLimit() {
			count := s.wholeRuns()
			if count == 0 { // one transaction is larger than a batch
				count = len(s.pending)
			}
			if err := s.send(ctx, count); err != nil {
				return err
			}
		}
	}
}

// decodePatience is how long the pending runs wait for the next one to be encoded.
const decodePatience = time.Second

// await returns once r is decoded. If its encoder is kept waiting, the transactions
// before r go out meanwhile.
func (s *store) await(ctx context.Context, r *run) error {
	s.patience.Reset(decodePatience)
	defer s.patience.Stop()
	select {
	case <-r.decoded:
		return nil
	case <-s.patience.C:
	}
	if err := s.send(ctx, s.wholeRuns()); err != nil {
		return err
	}
	<-r.decoded
	return nil
}

// sendBefore delivers all that precedes the transaction on which a run failed, and
// no more of that transaction. A large one began in the first of the pending pieces,
// unless some of it has been sent.
func (s *store) sendBefore(ctx context.Context, failed *run) error {
	count := s.wholeRuns()
	interrupted := errors.Is(failed.err, errInterrupted) // send recycles the run
	s.pending = append(s.pending, failed)
	if s.pending[count].endBefore(failed.failed) {
		count++
	}
	if err := s.send(ctx, count); err != nil || !interrupted {
		return err
	}
	return errInterrupted
}

// next returns the next run, or nil if the pending ones should go out now.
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
		// The run in the parser's hands should not have to wait for another Send.
		select {
		case s.runs.hungry <- struct{}{}:
			s.owed = queued + 1
		default:
		}
	case queued == 0 && s.owed == 0 && s.pending[len(s.pending)-1].whole:
		return nil, true
	}
	s.owed = max(s.owed-1, 0)
	r, open = <-s.runs.ordered
	return r, open
}

// wholeRuns counts the pending runs up to the last transaction boundary.
func (s *store) wholeRuns() int {
	count := len(s.pending)
	for count > 0 && !s.pending[count-1].whole {
		count--
	}
	return count
}

// send delivers the first count pending runs as one batch.
func (s *store) send(ctx context.Context, count int) error {
	if count == 0 {
		return nil
	}
	defer addSince(&s.Stats.Store.Busy, time.Now())
	runs := s.pending[:count]
	var sends multierror.Group
	for i := range s.Destinations {
		sends.Go(func() error { return s.judge(ctx, s.sendTo(ctx, i, runs)) })
	}
	if err := together(sends.Wait()); err != nil {
		return err
	}
	if s.abandoned.Load() {
		return errInterrupted
	}
	for _, r := range slices.Backward(runs) {
		if r.ack.File != "" { // an ack covers all before it
			s.Source.Ack(r.ack)
			break
		}
	}
	for _, r := range runs {
		if r.stored != nil {
			close(r.stored)
		}
		s.size -= r.charged
		s.runs.recycle(r)
	}
	s.pending = slices.Delete(s.pending, 0, count)
	return nil
}

// judge returns the error of a Send, unless that was cancelled. The other sinks then
// have only the grace period: one that retries for ever must not hide the error.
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

func (s *store) sendTo(ctx context.Context, destination int, runs []*run) error {
	batch, last := &s.batches[destination], runs[len(runs)-1]
	defer func() {
		clear(batch.Records)
		batch.Records = batch.Records[:0]
	}()
	for _, r := range runs {
		batch.Records = append(batch.Records, r.out[destination].Records...)
	}
	checkpoint := *last.checkpoint
	checkpoint.FirstSeq = runs[0].firstSeq()
	if s.Copier != nil {
		checkpoint.Snapshot = last.progress[destination]
	}
	batch.Checkpoint = &checkpoint
	if last.held != nil && last.held[destination] != nil {
		if held := last.held[destination]; !checkpoint.Reached(held) {
			if !slices.ContainsFunc(batch.Records, isChange) && bytes.Equal(checkpoint.Snapshot, held.Snapshot) {
				return nil
			}
			batch.Checkpoint = checkpoint.Including(held)
		}
	}
	return s.Destinations[destination].Sink.Send(ctx, batch)
}

func isChange(r change.Record) bool { return r.Op != change.Begin && r.Op != change.Commit }
