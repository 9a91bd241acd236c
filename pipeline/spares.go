package pipeline

import "sync"

// spares keeps used objects for reuse. A sync.Pool would drop them at each garbage
// collection, and growing them again would trigger the next collection.
//
// It is a stack. A queue would cycle through all objects, so each would grow to full
// size and be out of the CPU cache when its turn came.
type spares[T any] struct {
	mu     sync.Mutex
	things []*T
}

func (s *spares[T]) get() *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.things) - 1
	if last < 0 {
		return nil
	}
	thing := s.things[last]
	s.things[last], s.things = nil, s.things[:last]
	return thing
}

func (s *spares[T]) put(thing *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.things = append(s.things, thing)
}
