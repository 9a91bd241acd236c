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
// passed it: a source may begin before that checkpoint. The first file of a stream proves nothing,
// because RESET MASTER marks a file in the same way and ends no session.
func (w *walker) markRestart(tracker *schema.Tracker, at *change.Checkpoint) {
	if at.Server == w.identity && w.position.Compare(at.Position) > 0 {
		tracker.SetWatermark(schema.Watermark{Server: w.identity, Since: w.position})
	}
}

func (p *parser) restarted() {
	p.walker.markRestart(p.tables.tracker, &p.at)
	p.moved()
	p.amendHistory()
}

func (a *actor) restarted() { a.walker.markRestart(a.tables.tracker, a.From) }

func (s *scanner) restarted() {
	if s.tracker != nil {
		s.walker.markRestart(s.tracker, s.After)
	}
}
