package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
)

// Restorable returns the checkpoint from which Restore would rebuild the state topic,
// or nil if that topic already has a checkpoint. It changes nothing.
func (s *KafkaSender) Restorable(ctx context.Context) (*change.Checkpoint, error) {
	progress, err := s.Inspect(ctx)
	if err != nil || progress.Checkpoint != nil {
		return nil, err
	}
	local, err := s.ledger.load()
	if err != nil {
		return nil, s.sink.unreadableLocal(err)
	}
	queue, err := segment.Summarize(s.sink.fallbackDir())
	if err != nil && !errors.Is(err, segment.ErrNoDump) {
		return nil, err
	}
	from := local.Checkpoint
	if from == nil || queue.Base != nil && queue.Base.Seq > from.Seq {
		from = queue.Base
	}
	if from == nil {
		return nil, fmt.Errorf("this machine has no copy of the checkpoint in %s: "+
			"run this command where the stream last ran, or choose a position with `millrace position set`", s.sink.env.StateDir)
	}
	restored := *from
	// The topics may have messages beyond the local copy, unless those came from the fallback.
	if queue.Checkpoint == nil || queue.Checkpoint.Seq <= from.Seq {
		restored.Seq = max(from.Seq, local.SeqFloor) + delivery.SeqJump
	}
	return &restored, nil
}

// Restore writes the checkpoint from Restorable to a state topic that has none. It
// makes one attempt, and the sender must not have been started. If Restore is
// interrupted, the stream stops as it did before, and Restore can be called again.
func (s *KafkaSender) Restore(ctx context.Context, checkpoint *change.Checkpoint) error {
	session, err := s.sink.txn.NewSession(s.writer.claim, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	return session.Do(ctx, func() error {
		errMoved := fmt.Errorf("a checkpoint was written to state topic %s in the meantime: nothing was restored", s.sink.state.Name)
		last, err := session.Survey()
		if err != nil {
			return err
		}
		if state, err := session.Log().Decode(); err != nil || state.Checkpoint() != nil {
			return cmp.Or(err, errMoved)
		}
		if err := session.Claim(last); err != nil {
			return err
		}
		switch last, err = session.Fence(); {
		case err != nil:
			return err
		case last.ID != s.writer.claim.ID:
			return s.sink.replaced(last)
		case session.State().Checkpoint() != nil:
			return errMoved
		}
		if err := s.sink.restoreCuts(session, checkpoint); err != nil {
			return err
		}
		return session.Commit(&change.Batch{Checkpoint: checkpoint}, "")
	})
}
