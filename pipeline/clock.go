package pipeline

import (
	"context"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A Clock lets checkpoints say how recent they are, also while nothing is committed.
// A server's heartbeats cannot, because they carry no time.
type Clock struct {
	// Every is the pause between one reading's checkpoint and the next reading.
	Every time.Duration
	// Read returns the binlog's end, with the time just before that was read as CaughtUp.
	Read func(context.Context) (*change.Checkpoint, error)
}

// followClock has one reading under way at most, so a stream that is behind asks the
// server nothing more. Whether the server is lost is for the receiver to find out.
func (m *Merger) followClock(ctx context.Context) {
	p := m.parser
	for failing := false; ctx.Err() == nil; {
		end, err := p.Clock.Read(ctx)
		if err == nil {
			// This fails only when the stream is ending.
			_ = m.store(ctx, end, func() { p.noteCaughtUp(end) })
		} else if !failing && ctx.Err() == nil {
			p.Log.Warn("cannot read the source's clock; cut timestamps will advance only with commits", "error", err)
		}
		failing = err != nil
		backoff.Sleep(ctx, p.Clock.Every)
	}
}

// noteCaughtUp takes the time of an end of the binlog that the stream has reached.
func (p *parser) noteCaughtUp(end *change.Checkpoint) {
	if end.CaughtUp.After(p.at.CaughtUp) {
		p.at.CaughtUp, p.dirty = end.CaughtUp, true
	}
}
