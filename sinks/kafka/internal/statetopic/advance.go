package statetopic

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// idleOffsets is how many partitions that a commit did not write may stay in its
// checkpoint record. Beyond that they get their own keys, so that a commit's size
// depends on what it wrote, not on the total number of partitions.
const idleOffsets = 64

// keptRemovals limits the records that mark a table as removed. If there are more tables
// than this, their number is the limit. At the limit all definitions are rewritten, so
// that the removal records can be deleted.
const keptRemovals = 1000

// Reach records the offset that p has reached in the current commit.
func (s *State) Reach(p broker.Partition, offset int64) {
	s.offsets[p], s.recent[p] = offset, s.generation+1
}

// Remember records a topic that the current commit writes to.
func (s *State) Remember(name string, topic Identity) error {
	value, err := json.Marshal(topic)
	s.topics[name], s.changed = topic, append(s.changed, Entry{topicKey + name, value})
	return err
}

// WroteAs records a producer id of the sink, which the next commit stores.
func (s *State) WroteAs(id int64) {
	if id >= 0 && !s.producers[id] {
		s.producers[id] = true
		s.changed = append(s.changed, Entry{producerKey + strconv.FormatInt(id, 10), []byte("true")})
	}
}

// Forget makes the next commit drop everything stored about a topic.
func (s *State) Forget(topic string) {
	for p := range s.offsets {
		if p.Topic == topic {
			delete(s.offsets, p)
			delete(s.recent, p)
			s.changed = append(s.changed, Entry{keyOfOffset(p), []byte("0")})
		}
	}
	delete(s.topics, topic)
	s.changed = append(s.changed, Entry{topicKey + topic, []byte(`{"partitions":0}`)})
}

// Advance moves s to the next checkpoint, and returns the records that apply the same
// change to the topic. If they are not all written, s is invalid and must be read
// again.
func (s *State) Advance(next *change.Checkpoint) ([]Entry, error) {
	var entries []Entry
	for _, key := range s.garbage {
		entries = append(entries, Entry{key, nil})
	}
	entries = append(entries, s.changed...)
	s.garbage, s.changed = nil, nil
	s.generation++

	for name, text := range s.changeDefinitions(next.Definitions) {
		value, err := json.Marshal(text)
		if err != nil {
			return nil, err
		}
		entries = append(entries, Entry{keyOfDefinition(name, s.generation), value})
		s.supersede(name, s.generation)
	}
	if s.cuts != nil {
		s.cuts.Repeats = s.repeatsAt(next)
	}
	s.checkpoint = next
	entries = s.retireOffsets(entries)

	bare := *next
	bare.Definitions = nil
	value, err := json.Marshal(storedCheckpoint{version, s.generation, &bare, s.since, s.checksum, byTopic(s.recent, s.offsets), s.cuts})
	if err != nil {
		return nil, fmt.Errorf("encoding the checkpoint: %w", err)
	}
	return append(entries, Entry{checkpointKey, value}), nil
}

// changeDefinitions returns the texts that the commit must write.
func (s *State) changeDefinitions(next *change.Definitions) map[string]string {
	old := s.Definitions()
	if next == old && len(s.doubtful) == 0 {
		return nil
	}
	texts := maps.Collect(next.Since(old))
	for name, text := range texts {
		s.checksum += checksum(name, text) - checksum(name, old.Get(name))
	}
	for name := range s.doubtful {
		texts[name] = next.Get(name)
	}
	clear(s.doubtful)
	for name, text := range texts {
		if _, exists := s.written[name]; exists && old.Get(name) == "" {
			s.removals--
		}
		if text == "" {
			s.removals++
		}
	}
	if s.removals <= max(keptRemovals, len(s.written)/2) {
		return texts
	}
	for name, generation := range s.written {
		s.garbage = append(s.garbage, keyOfDefinition(name, generation))
	}
	clear(s.written)
	s.since, s.removals = s.generation, 0
	for _, text := range texts {
		if text == "" {
			s.removals++
		}
	}
	maps.Insert(texts, next.Since(nil))
	return texts
}

func (s *State) retireOffsets(entries []Entry) []Entry {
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
			entries = append(entries, Entry{keyOfOffset(p), strconv.AppendInt(nil, s.offsets[p], 10)})
			delete(s.recent, p)
		}
	}
	return entries
}
