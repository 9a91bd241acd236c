package filedump

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
)

var _ sinks.Carrier = (*FileDumpSender)(nil)

// Home implements sinks.Carrier.
func (s *FileDumpSender) Home() sinks.Home {
	dir, err := filepath.Abs(s.config.Dir)
	if err != nil {
		dir = s.config.Dir
	}
	return sinks.Home{Sink: s.Name(), Type: "file", Store: dir}
}

// Survey implements sinks.Carrier. A dump does not name its sink, so other dumps can be found
// only through hints.
func (s *FileDumpSender) Survey(_ context.Context, hints []sinks.Home) (found []sinks.Resident, err error) {
	own := s.Home()
	for i, home := range append([]sinks.Home{own}, hints...) {
		if i > 0 && home.Store == own.Store {
			continue
		}
		summary, err := segment.Summarize(home.Store)
		switch {
		case errors.Is(err, segment.ErrNoDump) || err == nil && summary.Checkpoint == nil:
		case err != nil && i == 0:
			return nil, err
		default:
			found = append(found, sinks.Resident{Home: home, Checkpoint: summary.Checkpoint})
		}
	}
	return found, nil
}

// Carry starts this dump at the former dump's checkpoint. The former dump's files are not changed.
func (s *FileDumpSender) Carry(ctx context.Context, former sinks.Home, _ sinks.Env) error {
	summary, err := segment.Summarize(former.Store)
	if err != nil {
		return err
	}
	held, err := s.Start(ctx)
	if err != nil {
		return err
	}
	if held != nil {
		return fmt.Errorf("%s already has a checkpoint of its own", s.config.Dir)
	}
	return s.Send(ctx, &change.Batch{Checkpoint: summary.Checkpoint})
}

// Drop has nothing to do: a dump's checkpoint belongs with its files, which stay.
func (s *FileDumpSender) Drop(context.Context, sinks.Home, sinks.Env) error { return nil }
