package sinks

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// miss skips the records that failed, if that is allowed and they can be saved. If the
// destination refused records, it can still accept the rest, even if that is only the
// checkpoint. If it is unavailable, there is no rest.
func (s *AbstractSender) miss(ctx context.Context, batch *change.Batch, refused *RefusedError, attempts int, cause error) (rest *change.Batch, err error) {
	allowed, missed := s.settings.CanMissEvent, batch
	if refused != nil && len(batch.Records) > 0 {
		allowed = s.mayMiss(refused)
		missed, rest = split(batch, refused.Records)
	}
	if !allowed {
		return nil, cause
	}
	if err := s.keep(ctx, missed); err != nil {
		return nil, fmt.Errorf("%w; saving the missed records also failed: %w", cause, err)
	}
	var count uint64
	for i := range missed.Records {
		if !missed.Records[i].IsBoundary() {
			count++
		}
	}
	s.missed.Add(count)
	s.env.Log.Error("miss: skipped undeliverable records and saved them in the dump named missed",
		append(positions(missed), "records", count, "may_have_arrived", refused == nil, "attempts", attempts, "error", cause)...)
	return rest, nil
}

func (s *AbstractSender) mayMiss(refused *RefusedError) bool {
	if refused.Miss != nil {
		return *refused.Miss
	}
	return s.settings.CanMissEvent
}

// reportRefusal names the transaction of the first refused record.
func (s *AbstractSender) reportRefusal(batch *change.Batch, refused *RefusedError) {
	named, _ := split(batch, refused.Records)
	if s.env.Refused != nil && batch.Checkpoint != nil && len(named.Records) > 0 && named.Records[0].Tx != nil {
		s.env.Refused(batch.Checkpoint.Server, named.Records[0].Tx)
	}
}

func (s *AbstractSender) keep(ctx context.Context, missed *change.Batch) error {
	switch {
	case len(missed.Records) == 0:
		return nil
	case s.env.KeepMissed == nil:
		return errors.New("the sender has nowhere to save them (Env.KeepMissed is not set)")
	}
	return s.env.KeepMissed(ctx, missed)
}

// split takes the records at the given indexes out of a batch, or all of them
// if no index is in range. Both parts keep their order and the checkpoint.
func split(batch *change.Batch, indexes []int) (named, others *change.Batch) {
	isNamed := make(map[int]bool, len(indexes))
	for _, i := range indexes {
		if 0 <= i && i < len(batch.Records) {
			isNamed[i] = true
		}
	}
	named, others = &change.Batch{Checkpoint: batch.Checkpoint}, &change.Batch{Checkpoint: batch.Checkpoint}
	for i, record := range batch.Records {
		if isNamed[i] || len(isNamed) == 0 {
			named.Records = append(named.Records, record)
		} else {
			others.Records = append(others.Records, record)
		}
	}
	return named, others
}

// positions returns log attributes for a batch's start position and for the position after it.
func positions(batch *change.Batch) []any {
	var next change.Position
	if batch.Checkpoint != nil {
		next = batch.Checkpoint.Position
	}
	this := next
	if len(batch.Records) > 0 && batch.Records[0].Tx != nil {
		this = batch.Records[0].Tx.Position
	}
	return []any{"position", this.String(), "next_position", next.String()}
}
