package kafka

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// idleOffsets is how many partitions that a commit did not write may ride along in
// its checkpoint record. Beyond that they get keys of their own, so the size of a
// commit follows what it wrote and not how many partitions there are.
const idleOffsets = 64

// reach notes the offset that the commit under way has brought p to.
func (s *state) reach(p partition, offset int64) {
	s.offsets[p], s.recent[p] = offset, s.generation+1
}

// remember notes a topic that the commit under way writes to.
func (s *state) remember(name string, topic storedTopic) error {
	value, err := json.Marshal(topic)
	s.topics[name], s.changed = topic, append(s.changed, entry{topicKey + name, value})
	return err
}

// wroteAs notes a producer id of the sink, which the next commit stores.
func (s *state) wroteAs(id int64) {
	if id >= 0 && !s.producers[id] {
		s.producers[id] = true
		s.changed = append(s.changed, entry{producerKey + strconv.FormatInt(id, 10), []byte("true")})
	}
}

// forget drops all that is known of a topic with the next commit.
func (s *state) forget(topic string) {
	for p := range s.offsets {
		if p.topic == topic {
			delete(s.offsets, p)
			delete(s.recent, p)
			s.garbage = append(s.garbage, keyOfOffset(p))
		}
	}
	delete(s.topics, topic)
	s.garbage = append(s.garbage, topicKey+topic)
}

// advance moves s to the next checkpoint and returns the records that do the same
// to the topic. If they are not all written, s is useless and must be read again.
func (s *state) advance(next *change.Checkpoint) ([]entry, error) {
	var entries []entry
	for _, key := range s.garbage {
		entries = append(entries, entry{key, nil})
	}
	entries = append(entries, s.changed...)
	s.garbage, s.changed = nil, nil
	s.generation++

	old := s.definitions()
	for name, text := range next.Definitions.Since(old) {
		value, err := json.Marshal(text)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{keyOfDefinition(name, s.generation), value})
		s.checksum += checksum(name, text) - checksum(name, old.Get(name))
		s.supersede(name, text, s.generation)
	}
	s.checkpoint = next
	entries = s.retireOffsets(entries)

	bare := *next
	bare.Definitions = nil
	value, err := json.Marshal(storedCheckpoint{stateVersion, s.generation, &bare, s.checksum, byTopic(s.recent, s.offsets)})
	if err != nil {
		return nil, fmt.Errorf("encoding the checkpoint: %w", err)
	}
	return append(entries, entry{checkpointKey, value}), nil
}

func (s *state) retireOffsets(entries []entry) []entry {
	idle := 0
	for _, generation := range s.recent {
		if generation < s.generation {
			idle++
		}
	}
	if idle <= idleOffsets {
		return entries
	}
	for p, generation := range s.recent {
		if generation < s.generation {
			entries = append(entries, entry{keyOfOffset(p), strconv.AppendInt(nil, s.offsets[p], 10)})
			delete(s.recent, p)
		}
	}
	return entries
}
