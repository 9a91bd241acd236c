package pipeline

import (
	"context"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A Clock lets checkpoints say how recent they are, even while nothing is committed.
// The server's heartbeats cannot do that, because they have no timestamp.
//
// Deprecated: Exported only for Millrace's own packages.
type Clock struct {
	// Every is the delay between storing one reading's checkpoint and taking the next reading.
	Every time.Duration
	// Read returns the end of the binlog. Its CaughtUp is the time just before the end was read.
	Read func(context.Context) (*change.Checkpoint, error)
}

// followClock has at most one reading outstanding, so a stream that is behind sends the
// server no further queries. Detecting a lost server is the receiver's job.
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

// noteCaughtUp records the time of a binlog end that the stream has reached.
func (p *parser) noteCaughtUp(end *change.Checkpoint) {
	if end.CaughtUp.After(p.at.CaughtUp) {
		p.at.CaughtUp, p.dirty = end.CaughtUp, true
	}
}
