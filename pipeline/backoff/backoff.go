// Package backoff spaces out retries and polls.
//
// Deprecated: Exported only for Millrace's own packages.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Doubling is a series of waits that doubles from First up to Max.
type Doubling struct {
	First, Max time.Duration

	last time.Duration
}

// Next returns the next wait.
func (d *Doubling) Next() time.Duration {
	d.last = min(max(2*d.last, d.First), d.Max)
	return d.last
}

// Reset starts the series again.
func (d *Doubling) Reset() { d.last = 0 }

// Jitter varies a wait by up to a quarter either way, so that processes which failed
// together do not retry together.
func Jitter(wait time.Duration) time.Duration { return wait*3/4 + rand.N(wait/2) }

// Sleep waits for d, and returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
