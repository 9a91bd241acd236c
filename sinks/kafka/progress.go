package kafka

import "github.com/millrace-cdc/millrace/pipeline/change"

// Backlog reports whether changes wait in the fallback, and the checkpoint that
// they continue, which is nil if Kafka has none.
func (s *KafkaSender) Backlog() (after *change.Checkpoint, waiting bool) {
	s.fallback.mu.Lock()
	queue := s.fallback.queue
	s.fallback.mu.Unlock()
	if queue == nil {
		return nil, false
	}
	return queue.Base(), queue.Tail() != nil
}

// Offsets returns what Inspect would, from memory, or nil while the sender is not
// connected. It waits for an attempt under way.
func (s *KafkaSender) Offsets() map[string]map[int32]int64 {
	s.writer.mu.Lock()
	defer s.writer.mu.Unlock()
	if s.writer.session == nil {
		return nil
	}
	return s.writer.session.State().Offsets()
}
