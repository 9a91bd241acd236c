package pipeline

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A Wait is a decode worker's pending call to another service.
type Wait struct {
	// Destination is the index in Config.Destinations of the encoder's sink.
	Destination int
	Service     string
	Since       time.Time
	// Err is the error of the latest attempt, if one has failed.
	Err error
}

// waitList holds the pending waits, oldest first.
type waitList struct {
	mu    sync.Mutex
	waits list.List // of *Wait
}

// Stats was released as a comparable type, so it must not contain a slice.
var _ map[Stats]bool

func (l *waitList) update(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
}

// Waits returns what the decode workers are waiting for, oldest first.
func (s *Stats) Waits() (waits []Wait) {
	s.waiting.update(func() {
		for entry := s.waiting.waits.Front(); entry != nil; entry = entry.Next() {
			waits = append(waits, *entry.Value.(*Wait))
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
	wait := &Wait{Destination: w.destination, Service: service, Since: time.Now()}
	var entry *list.Element
	w.list.update(func() { entry = w.list.waits.PushBack(wait) })
	defer w.list.update(func() { w.list.waits.Remove(entry) })
	return call(w.ctx, func(err error) { w.list.update(func() { wait.Err = err }) })
}
