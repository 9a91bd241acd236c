package txn

import (
	"sync/atomic"
	"time"

	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

const (
	// A window is the data that is passed to the client at once. It bounds the client's
	// copies of a batch, and becomes one request to each broker.
	minWindow, firstWindow, maxWindow = 16 << 10, 256 << 10, 4 << 20
	// The commit size limit stays between these values. Above maxCommit there is no limit.
	minCommit, maxCommit = 64 << 10, 64 << 20
)

// Pace estimates the throughput to the brokers, which a slow link or a quota may limit.
// It outlives sessions, so that an attempt that was too large is not retried at the
// same size. Only CommitLimit may be called concurrently with a session.
//
// An acknowledgement is the only proof of progress, so a window is sized to be
// acknowledged well within send_timeout. A commit is sized to take about send_timeout.
// A commit that cannot be made smaller gets a longer transaction timeout.
type Pace struct {
	sendTimeout time.Duration
	window      int
	sent        int          // bytes sent in the current commit
	commit      atomic.Int64 // 0 for no limit
	// transactionTimeout stays between shortest and longest.
	transactionTimeout, shortest, longest time.Duration
}

// NewPace assumes that the link is fast enough, but starts with a small window.
func NewPace(o broker.Options) *Pace {
	timeout := o.LongestWait()
	return &Pace{sendTimeout: o.SendTimeout, window: firstWindow, transactionTimeout: timeout, shortest: timeout, longest: broker.MaxWait}
}

// CommitLimit returns the maximum bytes of records for one commit, or 0 for no limit.
func (p *Pace) CommitLimit() int64 { return p.commit.Load() }

// Window returns the maximum bytes of unacknowledged records.
func (p *Pace) Window() int { return p.window }

// Allowance returns the time allowed for sending bytes. Only a single large record can
// exceed the window.
func (p *Pace) Allowance(bytes int) time.Duration {
	windows := max(float64(bytes)/float64(p.window), 1)
	return max(time.Duration(min(windows*float64(p.sendTimeout), float64(broker.MaxWait))), p.sendTimeout)
}

// carried returns the bytes that can be sent in a quarter of send_timeout at the observed rate.
func (p *Pace) carried(bytes int, took time.Duration) int {
	return int(min(float64(bytes)*float64(p.sendTimeout/4)/float64(max(took, 1)), maxCommit))
}

// acknowledged is called when a window is acknowledged. A fast window may just have been small,
// so it can only raise the estimate.
func (p *Pace) acknowledged(bytes int, took time.Duration) {
	if carried := p.carried(bytes, took); carried > p.window || took > p.sendTimeout/2 {
		p.window = min(max(carried, minWindow), maxWindow)
	}
}

// timedOut is called when a window is not acknowledged in time.
func (p *Pace) timedOut(bytes int) {
	if bytes > minWindow {
		p.window = max(min(p.window, bytes)/4, minWindow)
	}
}

// ended is called after each commit, successful or not.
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

// timeoutRefused is called when the brokers reject the transaction timeout. It reports
// whether there is a shorter one to try.
func (p *Pace) timeoutRefused() bool {
	if p.transactionTimeout == p.shortest {
		return false
	}
	p.longest = max(p.transactionTimeout/2, p.shortest)
	p.transactionTimeout = p.longest
	return true
}
