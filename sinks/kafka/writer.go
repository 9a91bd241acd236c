package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/txn"
)

// writer makes single attempts to write to Kafka, as directed by the core.
//
// A commit that returned an error may still have succeeded, and the response to an
// abort does not say whether it did. So the writer drops the session after any failure.
// The next session fences the old one and reads what Kafka has actually committed.
type writer struct {
	sink    *sink
	ledger  *ledger
	mailbox *statetopic.Mailbox
	claim   statetopic.Claim
	running context.Context // ends when the sender stops

	mu      sync.Mutex // held for a whole attempt
	session *txn.Session
	closed  bool
	suspect string // the topic for which a broker has refused some record

	cutTimer *time.Timer
}

// connect opens a session if there is none.
func (w *writer) connect(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ledger.attempted(w.ensureSession(ctx))
}

// send makes one attempt to advance Kafka to the batch's checkpoint.
func (w *writer) send(ctx context.Context, batch *change.Batch) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	suspect := w.suspect
	err := w.try(ctx, batch)
	if errors.Is(err, txn.ErrUseStandard) {
		suspect = w.suspect
		err = w.try(ctx, batch)
	}
	if errors.Is(err, txn.ErrUnconfirmed) { // happens whenever the coordinator restarts
		w.sink.env.Log.Info("reconnecting to learn the outcome of a commit", "error", w.ledger.attempted(err))
		err = w.try(ctx, batch)
	}
	if errors.Is(err, txn.ErrTopicChanged) || err != nil && w.suspect != suspect {
		err = w.try(ctx, batch) // not a Kafka failure: retry with what we have learned
	}
	return w.ledger.attempted(err)
}

func (w *writer) ensureSession(ctx context.Context) error {
	if w.closed {
		return sinks.ErrStopped
	}
	if w.session != nil && w.session.Alive() {
		return nil
	}
	w.drop()
	err := w.open(ctx, nil)
	loss, lost := errors.AsType[*txn.LossError](err)
	if !lost || w.sink.env.Tables == nil {
		return err
	}
	// It is fine for a dropped table's topic to have been deleted.
	tables, err := w.sink.env.Tables(ctx, loss.Checkpoint)
	if err != nil {
		return fmt.Errorf("a topic no longer exists; checking on the source whether its table was dropped: %w", err)
	}
	return w.open(ctx, w.sink.layout.Unused(slices.Collect(maps.Keys(loss.Topics)), tables))
}

func (w *writer) open(ctx context.Context, unused []string) error {
	session, err := w.sink.txn.NewSession(w.claim, unused)
	if err != nil {
		return err
	}
	if err := session.Do(ctx, func() error { return w.establish(session) }); err != nil {
		session.Close()
		return err
	}
	w.session = session
	w.ledger.saveOrWarn()
	return nil
}

func (w *writer) establish(session *txn.Session) error {
	last, missing := session.Survey()
	if missing != nil && !errors.Is(missing, statetopic.ErrMissing) {
		return missing
	}
	if last.ID != "" && (last.Stream != w.claim.Stream || last.Sink != w.claim.Sink) {
		return w.sink.notOurs(last)
	}
	if missing == nil { // polling any earlier would read the whole topic a second time
		w.mailbox.Adopt(session.Log())
		w.mailbox.Start()
	}
	var step delivery.Step
	var err error
	w.ledger.update(func(core *delivery.Core) { step, err = core.Admit(last.ID) })
	if err != nil || missing != nil { // a lost topic must not be treated as merely missing
		return cmp.Or(w.sink.explain(err, last), missing)
	}
	if step.Save {
		w.ledger.saveOrWarn()
	}
	if step.Action == delivery.Claim {
		if err := session.Claim(last); err != nil {
			return err
		}
		w.ledger.update((*delivery.Core).Claimed)
	}
	if last, err = session.Fence(); err != nil {
		return err
	}
	w.mailbox.Adopt(session.Log())
	w.ledger.update(func(core *delivery.Core) { err = core.Fenced(last.ID, session.State().Checkpoint()) })
	return w.sink.explain(err, last)
}

func (w *writer) try(ctx context.Context, batch *change.Batch) error {
	err := w.ensureSession(ctx)
	if err != nil {
		return err
	}
	var step delivery.Step
	w.ledger.update(func(core *delivery.Core) { step, err = core.Plan(batch) })
	if err != nil || step.Action == delivery.Skip {
		return w.sink.explain(err, w.claim)
	}
	if step.Save {
		if err := w.ledger.save(); err != nil {
			return err
		}
	}
	err = w.commit(ctx, step.Batch)
	if refused, ok := errors.AsType[*sinks.RefusedError](err); ok && step.Indexes != nil {
		for i, index := range refused.Records {
			refused.Records[i] = step.Indexes[index]
		}
	}
	if err == nil {
		w.suspect = ""
		w.ledger.commit()
		w.oweCut()
	}
	return err
}

func (w *writer) commit(ctx context.Context, batch *change.Batch) error {
	usable := false
	err := w.session.Do(ctx, func() error {
		if err := w.session.Prepare(batch); err != nil {
			_, usable = errors.AsType[*sinks.RefusedError](err)
			return err
		}
		return w.session.Commit(batch, w.suspect)
	})
	if err == nil || usable {
		return err
	}
	w.drop()
	if topic := txn.RefusedTopic(err); topic != "" && topic != w.sink.state.Name {
		w.suspect = topic
	}
	if replaced, ok := errors.AsType[*txn.ReplacedError](err); ok {
		return w.sink.replaced(replaced.By)
	}
	return err
}

// offsets returns nil while there is no session. It waits for any attempt in progress.
func (w *writer) offsets() map[string]map[int32]int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.session == nil {
		return nil
	}
	return w.session.State().Offsets()
}

func (w *writer) drop() {
	if w.session != nil {
		w.session.Close()
		w.session = nil
	}
}

// close waits for any attempt in progress. The caller must have cancelled its context.
func (w *writer) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	if w.cutTimer != nil {
		w.cutTimer.Stop()
	}
	w.drop()
}
