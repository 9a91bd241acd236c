package pipeline

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A Wait is a decode worker's call to another service, still under way.
type Wait struct {
	// Destination is the index in Config.Destinations of the encoder's sink.
	Destination int
	Service     string
	Since       time.Time
	// Err is the error of the latest attempt, if one has failed.
	Err error
}

// waitList holds the waits under way, oldest first.
type waitList struct {
	mu    sync.Mutex
	waits []*Wait
}

func (l *waitList) update(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
}

// Waits returns what the decode workers are waiting for, oldest first.
func (s *Stats) Waits() (waits []Wait) {
	s.waiting.update(func() {
		for _, wait := range s.waiting.waits {
			waits = append(waits, *wait)
		}
	})
	return waits
}

// waiter is the change.Waiter of one destination's encoders.
type waiter struct {
	ctx         context.Context
	list        *waitList
	destination int
}

func (w *waiter) Wait(service string, call change.Call) error {
	list, wait := w.list, &Wait{Destination: w.destination, Service: service, Since: time.Now()}
	list.update(func() { list.waits = append(list.waits, wait) })
	defer list.update(func() {
		list.waits = slices.DeleteFunc(list.waits, func(other *Wait) bool { return other == wait })
	})
	return call(w.ctx, func(err error) { list.update(func() { wait.Err = err }) })
}
