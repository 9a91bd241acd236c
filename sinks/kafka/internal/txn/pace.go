package txn

import (
	"sync/atomic"
	"time"

	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

const (
	// A window is what is handed to the client at once. It bounds the client's copies
	// of a batch, and makes one request to each broker.
	minWindow, firstWindow, maxWindow = 16 << 10, 256 << 10, 4 << 20
	// A limit on commits lies between these. Above the second it is lifted.
	minCommit, maxCommit = 64 << 10, 64 << 20
)

// Pace learns how much the way to the brokers carries, which a thin link or a quota
// may limit. It outlives sessions, so that an attempt that was too large is not made
// again as it was. Only CommitLimit may be called beside a session.
//
// An acknowledgement is the only proof of progress, so a window is sized to be
// acknowledged well within send_timeout. A commit is sized to take about
// send_timeout. One that cannot be made smaller gets a longer transaction timeout.
type Pace struct {
	sendTimeout time.Duration
	window      int
	sent        int          // bytes of the commit under way
	commit      atomic.Int64 // 0 for no limit
	// transactionTimeout lies between the other two.
	transactionTimeout, shortest, longest time.Duration
}

// NewPace assumes a link that is fast enough, but tries it with a small window.
func NewPace(o broker.Options) *Pace {
	timeout := o.LongestWait()
	return &Pace{sendTimeout: o.SendTimeout, window: firstWindow, transactionTimeout: timeout, shortest: timeout, longest: broker.MaxWait}
}

// CommitLimit returns the bytes of records that one commit should have at most, or 0 for any number.
func (p *Pace) CommitLimit() int64 { return p.commit.Load() }

// Window returns the bytes of records that should await an acknowledgement at most.
func (p *Pace) Window() int { return p.window }

// Allowance is the time for so many bytes, which exceed the window only as one large record.
func (p *Pace) Allowance(bytes int) time.Duration {
	windows := max(float64(bytes)/float64(p.window), 1)
	return max(time.Duration(min(windows*float64(p.sendTimeout), float64(broker.MaxWait))), p.sendTimeout)
}

// carried returns what would pass in a quarter of send_timeout at the rate that was seen.
func (p *Pace) carried(bytes int, took time.Duration) int {
	return int(min(float64(bytes)*float64(p.sendTimeout/4)/float64(max(took, 1)), maxCommit))
}

// acknowledged follows a window. A quick one may have been small, so it only raises the estimate.
func (p *Pace) acknowledged(bytes int, took time.Duration) {
	if carried := p.carried(bytes, took); carried > p.window || took > p.sendTimeout/2 {
		p.window = min(max(carried, minWindow), maxWindow)
	}
}

// timedOut follows a window that was not acknowledged in time.
func (p *Pace) timedOut(bytes int) {
	if bytes > minWindow {
		p.window = max(min(p.window, bytes)/4, minWindow)
	}
}

// ended follows a commit, whether or not it succeeded.
func (p *Pace) ended(bytes int, took time.Duration, err error) {
	limit, carried := p.commit.Load(), int64(4*p.carried(bytes, took))
	switch {
	case took > p.sendTimeout && (err == nil || took > p.transactionTimeout):
		limit = max(carried, minCommit)
	case err == nil && carried > limit:
		limit = min(carried, 2*limit)
	}
	if limit >= maxCommit {
		limit = 0
	}
	p.commit.Store(limit)
	if err != nil && took > p.transactionTimeout {
		p.transactionTimeout = min(4*p.transactionTimeout, p.longest)
	}
}

// timeoutRefused follows the brokers' refusal of the transaction timeout, and reports
// whether there is a shorter one to try.
func (p *Pace) timeoutRefused() bool {
	if p.transactionTimeout == p.shortest {
		return false
	}
	p.longest = max(p.transactionTimeout/2, p.shortest)
	p.transactionTimeout = p.longest
	return true
}
