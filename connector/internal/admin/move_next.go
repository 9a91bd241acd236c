package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/check"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// ErrNotNext rejects a move to "next" for a sink that has not yet received the transactions before
// the one to skip.
var ErrNotNext = errors.New("run the stream until it stops again, so that it delivers the earlier transactions first")

// skip is the one transaction that a move to "next" skips. It is the same for all sinks.
type skip struct {
	tx change.Transaction
	// recorded is true if the stop record names this transaction.
	recorded bool
}

// chooseSkip picks the transaction that last stopped the stream, if some sink has not passed it.
// Otherwise it picks the first transaction that some sink lacks.
func (m *mover) chooseSkip(ctx context.Context, progress []SinkProgress, checkpoints []*change.Checkpoint) (skip, error) {
	record, err := stream.LoadStopRecord(m.spec.Dir)
	if err != nil {
		return skip{}, err
	}
	// A stop record from another server is usable only if it has a GTID.
	if server := m.source.Describe(); record != nil && (record.Server == server.Identity || !record.GTID.IsZero()) {
		stopped := skip{tx: change.Transaction{Position: record.Position, GTID: record.GTID}, recorded: true}
		if record.Server != server.Identity {
			stopped.tx.Position = change.Position{}
		}
		if err := m.checkRefusal(record, &stopped.tx, progress); err != nil {
			return skip{}, err
		}
		if !record.Copy && slices.ContainsFunc(checkpoints, func(c *change.Checkpoint) bool {
			return !server.Passed(c, &stopped.tx) || slices.ContainsFunc(c.Prepared, stopped.prepares)
		}) {
			return stopped, nil
		}
	}
	first, _, err := m.source.Next(ctx, source.Earliest(checkpoints))
	if err != nil {
		return skip{}, err
	}
	return skip{tx: first.Transaction}, nil
}

// checkRefusal fails if a sink is blocked by a refused record that skipping a transaction would not
// remove.
func (m *mover) checkRefusal(record *stream.StopRecord, tx *change.Transaction, progress []SinkProgress) error {
	for _, sink := range progress {
		switch {
		case sink.Name != record.RefusedBy || sink.Checkpoint != nil && m.source.Describe().Passed(sink.Checkpoint, tx):
		case record.Copy:
			return fmt.Errorf("sink %s is blocked by a snapshot row that its destination refused; %w", sink.Name, pipeline.ErrChunk)
		case sink.Fallback != nil:
			return fmt.Errorf("sink %s: the refused transaction %s is in its fallback, where it cannot be skipped: "+
				"move the fallback directory aside, keep it until the stream has caught up, and %w", sink.Name, nameTransaction(tx), ErrNotNext)
		}
	}
	return nil
}

func (s *skip) is(position change.Position, gtid change.GTID) bool {
	return gtid == s.tx.GTID && (!gtid.IsZero() || position == s.tx.Position)
}

func (s *skip) prepares(xa change.Prepared) bool { return s.is(xa.Position, xa.GTID) }

// passSkipped returns a sink's checkpoint after skipping m.skip and nothing else.
func (m *mover) passSkipped(ctx context.Context, from *change.Checkpoint) (*change.Checkpoint, []string, error) {
	// Every start rereads the rows of a prepared XA transaction, which lie before the checkpoint.
	if i := slices.IndexFunc(from.Prepared, m.skip.prepares); i >= 0 {
		to := *from
		to.Prepared = slices.Delete(slices.Clone(from.Prepared), i, i+1)
		return &to, []string{"SKIPS the rows of the XA transaction prepared " + nameTransaction(&m.skip.tx)}, nil
	}
	if m.source.Describe().Passed(from, &m.skip.tx) {
		return from, []string{"stays: it is already past the transaction " + nameTransaction(&m.skip.tx)}, nil
	}
	next, to, err := m.source.Next(ctx, from)
	if err != nil {
		return nil, nil, err
	}
	if !m.skip.is(next.Position, next.GTID) {
		return nil, nil, fmt.Errorf("the transaction to skip is the one %s, "+
			"but this sink has not yet received the one %s: %w",
			nameTransaction(&m.skip.tx), nameTransaction(&next.Transaction), ErrNotNext)
	}
	to.Partial = m.skip.otherPartials(from.Partial)
	return to, m.skip.describe(next, from, to), nil
}

// otherPartials returns the list without the skipped transaction. A failover can leave two
// transactions partly delivered.
func (s *skip) otherPartials(list *change.Partial) *change.Partial {
	if list == nil {
		return nil
	}
	rest := s.otherPartials(list.Next)
	if s.is(list.Position, list.GTID) {
		return rest
	}
	kept := *list
	kept.Next = rest
	return &kept
}

func (s *skip) describe(next *pipeline.Skipped, from, to *change.Checkpoint) []string {
	notes := []string{fmt.Sprintf("SKIPS the transaction %s, of %s",
		nameTransaction(&next.Transaction), next.Time.UTC().Format(time.RFC3339))}
	if len(next.Tables) > 0 {
		notes = append(notes, "it has rows of "+check.ListTables(next.Tables))
	}
	if next.HasDDL {
		notes = append(notes, "it has DDL, which is applied to the schema history; no message is sent for the DDL, "+
			"and a running snapshot ignores it")
	}
	for _, xa := range from.Prepared {
		if !slices.ContainsFunc(to.Prepared, func(kept change.Prepared) bool { return kept.XID == xa.XID }) {
			notes = append(notes, fmt.Sprintf("it ends the XA transaction prepared at %s, whose rows are skipped with it", xa.Position))
		}
	}
	for partial := from.Partial; partial != nil; partial = partial.Next {
		if s.is(partial.Position, partial.GTID) {
			notes = append(notes, "part of it is already delivered, and is not taken back")
		}
	}
	if s.recorded {
		return append(notes, "it is the transaction that stopped the stream")
	}
	return append(notes, "WARNING: state_dir has no record that this transaction stopped the stream, "+
		"so it may be a valid one: compare it with the transaction in the error message")
}

func nameTransaction(tx *change.Transaction) string {
	switch {
	case tx.GTID.IsZero():
		return "at " + tx.Position.String()
	case tx.Position.File == "":
		return "with GTID " + tx.GTID.String()
	}
	return fmt.Sprintf("at %s (GTID %s)", tx.Position, tx.GTID)
}
