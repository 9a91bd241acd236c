package kafka

import (
	"context"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/txn"
)

// Cuts ride on the commits of batches. This file makes the one that no batch follows:
// at the end of a run, and when the source has been lost.

// lateCut is how many intervals a cut waits for a batch. An idle stream sends one in each.
const lateCut = 2

// oweCut follows each commit, under w.mu.
func (w *writer) oweCut() {
	switch cuts := w.sink.txn.Cuts; {
	case cuts == nil || !cuts.Owed():
	case w.cutTimer == nil:
		w.cutTimer = time.AfterFunc(lateCut*cuts.Every, w.cutLate)
	default:
		w.cutTimer.Reset(lateCut * cuts.Every)
	}
}

// cutLate does not connect. That is left to the next batch, which brings a cut of its own.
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

// cut is one attempt to give Kafka's checkpoint a cut, unless it has one.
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

// commitCut commits Kafka's own checkpoint again. Whether or not that goes through,
// the checkpoint stays, so the delivery core need not know.
func (w *writer) commitCut(ctx context.Context) error {
	held := w.session.State().Checkpoint()
	if held == nil {
		return nil
	}
	w.sink.txn.Cuts.Hurry()
	return w.commit(ctx, &change.Batch{Checkpoint: held})
}

// restoreCuts precedes the commit of a restored checkpoint. Kafka may have had all that
// this machine knows of, so cuts wait for a reading of the source's clock after those.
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
