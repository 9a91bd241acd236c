package spool

import (
	"context"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// DrainBytes is the most that one commit takes from the queue. It is many times the
// batch size of a stream that is keeping up, which lets draining outrun the source.
const DrainBytes = 8 << 20

// Pace keeps a busy source from refilling the queue as fast as it is drained. While
// draining succeeds, appends get credit for half of the drained bytes. Once the drainer
// has reached the tail, appends get no credit, so they wait until the sink is back in
// Direct mode. The zero value does not limit appends. Pace is safe for concurrent use.
type Pace struct {
	mu      sync.Mutex
	paced   bool
	credit  int
	changed chan struct{} // closed when a waiter may continue; nil if there is none
}

// Wait returns when a batch may be appended, and says whether appends are paced.
func (p *Pace) Wait(ctx context.Context) (paced bool, err error) {
	for {
		p.mu.Lock()
		paced = p.paced
		if !paced || p.credit > 0 {
			p.mu.Unlock()
			return paced, nil
		}
		if p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// Appended spends credit on a batch.
func (p *Pace) Appended(batch *change.Batch) { p.update(func() { p.credit -= Weight(batch) }) }

// Full makes appends wait for the next batch to be drained.
func (p *Pace) Full() { p.update(func() { p.credit = 0 }) }

// Drained earns credit for a batch of that Weight, unless it reached the tail.
func (p *Pace) Drained(weight int, last bool) {
	p.update(func() {
		if !p.paced || last {
			p.credit = 0
		}
		p.paced = true
		if !last {
			p.credit = min(p.credit+weight/2, DrainBytes)
		}
	})
}

// Release stops limiting appends, because draining has ended or is stalled.
func (p *Pace) Release() { p.update(func() { p.paced = false }) }

func (p *Pace) update(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// Weight is the approximate size of a batch in the queue.
func Weight(batch *change.Batch) int {
	const line = 200
	size := line
	for i := range batch.Records {
		size += line + layout.RecordSize(&batch.Records[i])
	}
	return size
}
