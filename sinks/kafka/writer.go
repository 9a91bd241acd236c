package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/txn"
)

// ErrReplaced says that another process has claimed the stream.
var ErrReplaced = errors.New("another process has taken over the stream")

// writer makes single attempts at Kafka, and carries from one session to the next
// what is needed to repeat nothing.
//
// A failed commit may have succeeded, and no answer to an abort says which. So
// after any failure the session is dropped, and the next one fences it and reads
// what Kafka really holds.
type writer struct {
	*sink
	local   *localCopy
	mailbox *statetopic.Mailbox

	mu      sync.Mutex // held for a whole attempt
	session *txn.Session
	closed  bool

	claim   statetopic.Claim
	claimed bool
	// cautious is set once the process has gone on without reaching Kafka. By the
	// time that it does, the stream may be another's.
	cautious bool
	suspect  string // the topic for which a broker has refused some record

	overlap
}

func newWriter(s *sink, local *localCopy, mailbox *statetopic.Mailbox) *writer {
	return &writer{sink: s, local: local, mailbox: mailbox, claim: statetopic.NewClaim(rand.Text(), s.env.Stream, s.config.Name)}
}

// connect makes sure of a session and returns Kafka's checkpoint.
func (w *writer) connect(ctx context.Context) (*change.Checkpoint, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.ensureSession(ctx); err != nil {
		return nil, err
	}
	return w.session.State().Checkpoint(), nil
}

// resume says that batches will continue from a checkpoint that Kafka has not
// confirmed, and that an earlier process may have committed as far as inDoubt.
func (w *writer) resume(from, inDoubt *change.Checkpoint) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.from, w.inDoubt, w.bound = from, inDoubt, true
}

// goOnUnconnected makes the first claim depend on nobody else having made one.
func (w *writer) goOnUnconnected() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cautious = true
}

// reached returns the checkpoint that the next batch continues.
func (w *writer) reached() *change.Checkpoint {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.from
}

// overlapping reports whether Kafka may hold some of the next batch.
func (w *writer) overlapping() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ahead != nil
}

func (w *writer) ensureSession(ctx context.Context) error {
	if w.closed {
		return sinks.ErrStopped
	}
	if w.session != nil && w.session.Alive() {
		return nil
	}
	w.drop()
	c, err := w.txn.NewSession(w.claim)
	if err != nil {
		return err
	}
	if err = c.Do(ctx, func() error { return w.establish(c) }); err == nil {
		err = w.reconcile(c.State().Checkpoint())
	}
	if err != nil {
		c.Close()
		return err
	}
	w.session = c
	w.mailbox.Adopt(c.Log())
	w.local.confirm(w.claim.ID, c.State().Checkpoint())
	return nil
}

// establish looks at the claims before it fences. Being fenced proves nothing, as
// a transaction that timed out looks the same; and to fence in return without
// looking would stop a rightful successor.
func (w *writer) establish(c *txn.Session) error {
	last, err := c.Survey()
	switch {
	case err != nil:
		return err
	case last.ID == w.claim.ID:
	case last.ID == "" && w.local.checkpoint() != nil:
		return w.stateLost(nil)
	case last.ID != "" && (last.Stream != w.claim.Stream || last.Sink != w.claim.Sink):
		return sinks.Fatal(fmt.Errorf("state topic %s belongs to sink %q of stream %q: give this sink a state_topic of its own",
			w.state.Name, last.Sink, last.Stream))
	case w.claimed || w.cautious && !w.local.knows(last.ID):
		return w.replaced(last)
	default:
		if !w.local.knows(last.ID) {
			if err := w.checkNotOvertaken(c.Log(), last); err != nil {
				return err
			}
		}
		w.local.intend(w.claim.ID)
		if err := c.Claim(last); err != nil {
			return err
		}
	}
	w.claimed = true
	if last, err = c.Fence(); err == nil && last.ID != w.claim.ID {
		return w.replaced(last)
	}
	return err
}

func (s *sink) replaced(by statetopic.Claim) error {
	return sinks.Fatal(fmt.Errorf("%w: a process on host %q has claimed it in state topic %s. If that one has ended, start this one again",
		ErrReplaced, by.Host, s.state.Name))
}

// send is one attempt to bring Kafka to the batch's checkpoint.
func (w *writer) send(ctx context.Context, batch *change.Batch) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	suspect := w.suspect
	err := w.try(ctx, batch)
	if errors.Is(err, txn.ErrTopicChanged) || err != nil && w.suspect != suspect {
		err = w.try(ctx, batch) // Kafka has not failed: we have learned something
	}
	return err
}

func (w *writer) try(ctx context.Context, batch *change.Batch) error {
	if err := w.ensureSession(ctx); err != nil {
		return err
	}
	if rest, indexes := w.trim(batch); rest != nil {
		if err := w.commit(ctx, rest); err != nil {
			if refused, ok := errors.AsType[*sinks.RefusedError](err); ok && indexes != nil {
				for i, index := range refused.Records {
					refused.Records[i] = indexes[index]
				}
			}
			return err
		}
		w.suspect = ""
	}
	w.advance(batch.Checkpoint, w.session.State().Checkpoint())
	w.local.follow(w.session.State().Checkpoint())
	return nil
}

func (w *writer) commit(ctx context.Context, batch *change.Batch) error {
	if slices.ContainsFunc(batch.Records, func(r change.Record) bool { return r.Op == change.Read }) {
		if err := w.local.noteCopying(); err != nil {
			return err
		}
	}
	w.local.noteLeap(batch.Checkpoint.Seq)
	c, untouched := w.session, false
	err := c.Do(ctx, func() error {
		if err := c.Prepare(batch.Records); err != nil {
			_, untouched = errors.AsType[*sinks.RefusedError](err)
			return err
		}
		w.inDoubt = batch.Checkpoint
		err := c.Commit(batch, w.suspect)
		if topic := txn.RefusedTopic(err); topic != "" && topic != w.state.Name {
			w.suspect = topic
		}
		if replaced, ok := errors.AsType[*txn.ReplacedError](err); ok {
			return w.replaced(replaced.By)
		}
		return err
	})
	if err != nil && !untouched {
		w.drop()
	}
	return err
}

func (w *writer) drop() {
	if w.session != nil {
		w.session.Close()
		w.session = nil
	}
}

// close waits for an attempt under way, whose context the caller has ended.
func (w *writer) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.drop()
}
