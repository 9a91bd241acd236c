package pipeline

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// A Watermark says that the sessions with a thread id above Thread began after the binlog had
// reached Since. The stream therefore sees every temporary table that they log.
//
// Deprecated: Exported only for Millrace's own packages.
type Watermark struct {
	Since  change.Position
	Thread uint32
}

func (p *parser) offerWatermark() {
	if w := p.Watermark; w != nil {
		p.tables.tracker.OfferWatermark(schema.Watermark{Server: p.Server.Identity, Since: w.Since, Thread: w.Thread}, p.at.Position)
		p.amendHistory()
	}
}

// markRestart clears all sessions after a server's start, unless the tracker's checkpoint has
// passed it: a source may begin before that checkpoint.
func (w *walker) markRestart(tracker *schema.Tracker, at *change.Checkpoint) {
	const firstEvent = 4
	start := change.Position{File: w.position.File, Offset: firstEvent}
	if at.Server == w.identity && start.Compare(at.Position) >= 0 {
		tracker.SetWatermark(schema.Watermark{Server: w.identity, Since: start})
	}
}

func (p *parser) restarted() {
	p.walker.markRestart(p.tables.tracker, &p.at)
	p.moved()
	p.amendHistory()
}

func (a *actor) restarted() { a.walker.markRestart(a.tables.tracker, a.From) }

func (s *scanner) restarted() {
	s.result.Restarted = s.result.Restarted || s.result.Start == nil && s.result.Passed == 0
	if s.tracker != nil {
		s.walker.markRestart(s.tracker, s.After)
	}
}

// ClearSessions records that no session has logged anything before a stream's start.
func (c *Catalog) ClearSessions(start *change.Checkpoint) {
	c.tracker.SetWatermark(schema.Watermark{Server: start.Server, Since: start.Position})
}
