package pipeline

import (
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// pulse tracks when each destination's next heartbeat is due.
type pulse struct {
	// every and next are parallel to the destinations. every is 0 for a destination without heartbeats.
	every []time.Duration
	next  []time.Time
	timer *time.Timer
	// due is the timer's channel, or nil if no destination wants heartbeats.
	due <-chan time.Time
}

func newPulse(destinations []Destination) *pulse {
	p := &pulse{timer: time.NewTimer(0)}
	now := time.Now()
	for _, destination := range destinations {
		every := extrasOf(destination.Sink).Heartbeat
		p.every, p.next = append(p.every, every), append(p.next, now.Add(every))
		if every > 0 {
			p.due = p.timer.C
		}
	}
	return p
}

// take returns the destinations that are due, and sets the timer for the next one.
// Heartbeats that a stalled stream has missed are not sent later.
func (p *pulse) take(now time.Time) (set DestinationSet) {
	var soonest time.Time
	for i, every := range p.every {
		if every == 0 {
			continue
		}
		if !now.Before(p.next[i]) {
			set, p.next[i] = set|1<<i, now.Add(every)
		}
		if soonest.IsZero() || p.next[i].Before(soonest) {
			soonest = p.next[i]
		}
	}
	p.timer.Reset(soonest.Sub(now))
	return set
}

// beat adds a heartbeat after everything that the parser has read. Like a chunk, it is a
// separate run with a zero-length transaction.
func (p *parser) beat(destinations DestinationSet) error {
	for i, held := range p.held {
		if held != nil { // the stream has not reached this destination's checkpoint yet
			destinations &^= 1 << i
		}
	}
	if destinations == 0 || !p.walker.fileBegun {
		return nil
	}
	if len(p.run.steps) > 0 {
		if err := p.handOn(nil); err != nil {
			return err
		}
	}
	p.run.txs = append(p.run.txs, change.Transaction{Position: p.at.Position, End: p.at.Position.Offset, Time: time.Now()})
	p.newStep(heartbeatStep, 0).skip = ^destinations
	return p.handOn(nil)
}
