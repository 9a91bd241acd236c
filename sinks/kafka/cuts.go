package kafka

import (
	"context"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/txn"
)

// A cut is normally written in the commit of a batch. This file writes the last cut
// when no batch follows: when the stream ends, and when the source connection is lost.

// lateCut is how many cut intervals to wait for a batch. Even an idle stream sends one per interval.
const lateCut = 2

// oweCut must be called after each commit, with w.mu held.
func (w *writer) oweCut() {
	switch cuts := w.sink.txn.Cuts; {
	case cuts == nil || !cuts.Owed():
	case w.cutTimer == nil:
		w.cutTimer = time.AfterFunc(lateCut*cuts.Every, w.cutLate)
	default:
		w.cutTimer.Reset(lateCut * cuts.Every)
	}
}

// cutLate writes an overdue cut, but does not connect. The next batch connects, and has its own cut.
func (w *writer) cutLate() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.session == nil || !w.session.Alive() || !w.sink.txn.Cuts.Owed() {
		return
	}
	if err := w.ledger.attempted(w.commitCut(w.running)); err != nil && w.running.Err() == nil {
		w.sink.env.Log.Warn("cannot write a cut; the next commit will write one", "error", err)
	}
}

// cut makes one attempt to write a cut for Kafka's checkpoint, unless that already has one.
func (w *writer) cut(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.sink.txn.Cuts.Owed() {
		return nil
	}
	err := w.ensureSession(ctx)
	if err == nil {
		err = w.commitCut(ctx)
	}
	return w.ledger.attempted(err)
}

// commitCut commits Kafka's current checkpoint again, with a cut. The checkpoint is the
// same whether or not the commit succeeds, so the delivery core need not be told.
func (w *writer) commitCut(ctx context.Context) error {
	held := w.session.State().Checkpoint()
	if held == nil {
		return nil
	}
	w.sink.txn.Cuts.Hurry()
	return w.commit(ctx, &change.Batch{Checkpoint: held})
}

// restoreCuts must be called before a restored checkpoint is committed. Kafka may
// already have received every change that this machine knows of, so cuts are suspended
// until a reading of the source's clock is later than those changes.
func (s *sink) restoreCuts(session *txn.Session, restored *change.Checkpoint) error {
	if s.txn.Cuts == nil {
		return nil
	}
	since := restored.CaughtUp
	if queue, _ := segment.Summarize(s.fallbackDir()); queue.Checkpoint != nil && queue.Checkpoint.CaughtUp.After(since) {
		since = queue.Checkpoint.CaughtUp
	}
	return session.RestoreCuts(s.layout.TopicsOf(s.tablesAt(restored)), since)
}

func (s *sink) tablesAt(at *change.Checkpoint) []change.TableName {
	if s.env.TablesAt == nil || at == nil {
		return nil
	}
	return s.env.TablesAt(at)
}
