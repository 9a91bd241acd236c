// Package statetopic reads and encodes the state topic, in which a Kafka sink keeps its
// claim, its checkpoint, the schema history and pending requests.
package statetopic

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/versioned"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// The keys of the state topic. Values are JSON. Other keys are ignored.
const (
	claimKey      = "claim"       // a claim
	checkpointKey = "checkpoint"  // a storedCheckpoint
	definitionKey = "definition/" // GENERATION/NAME: the text, or "" once removed
	topicKey      = "topic/"      // NAME: an Identity, with no partitions once forgotten
	offsetKey     = "offset/"     // NAME/PARTITION: an offset moved out of the checkpoint record, or 0
	producerKey   = "producer/"   // ID: true, for each producer id that the sink has written with
	requestKey    = "request/"    // ID: what was posted to the mailbox

	version = 1
)

type storedCheckpoint struct {
	Version int `json:"version"`
	// Generation counts commits.
	Generation uint64             `json:"generation"`
	Checkpoint *change.Checkpoint `json:"checkpoint"` // without its definitions
	// Since is the generation that last wrote all definitions. Definitions from earlier
	// generations are ignored.
	Since uint64 `json:"since,omitempty"`
	// Definitions is the sum of their checksums.
	Definitions uint32 `json:"definitions"`
	// Offsets holds the recently written partitions.
	Offsets map[string]map[int32]int64 `json:"offsets,omitempty"`
	Cuts    *cutState                  `json:"cuts,omitempty"`
}

// Identity distinguishes a topic from an earlier topic with the same name.
type Identity struct {
	ID         []byte `json:"id"`
	Partitions uint32 `json:"partitions"`
}

// State is the content of the state topic, plus what is needed to write the next commit.
//
// A definition's key includes the generation that wrote it. The definition takes effect
// only once a checkpoint of that generation follows, and a later commit deletes the one
// that it replaces. So the topic is consistent at every offset. At-least-once delivery
// needs this, because it has no transaction to make a commit atomic.
//
// Tombstones only free space. A replica that was down for longer than
// delete.retention.ms never sees them, nor the marker of an aborted commit, and it may
// become the leader. So an obsolete value is always overwritten, or excluded by Since.
type State struct {
	checkpoint *change.Checkpoint
	generation uint64
	since      uint64
	checksum   uint32
	written    map[string]uint64 // the generation of each definition, or of its removal
	removals   int               // how many entries of written are removals
	// doubtful holds the names that a failed commit may have written under the next generation.
	doubtful map[string]bool
	garbage  []string // keys to delete, in this order

	topics  map[string]Identity
	offsets map[broker.Partition]int64
	recent  map[broker.Partition]uint64 // the partitions in the checkpoint record, with the generation of their last change
	changed []Entry                     // topics and producers to write

	producers map[int64]bool
	cuts      *cutState
}

// Entry is a record of the state topic. A nil value deletes its key.
type Entry struct {
	Key   string
	Value []byte
}

func newState() *State {
	return &State{
		written: map[string]uint64{}, doubtful: map[string]bool{}, topics: map[string]Identity{}, producers: map[int64]bool{},
		offsets: map[broker.Partition]int64{}, recent: map[broker.Partition]uint64{},
	}
}

// Checkpoint is nil if none has been stored.
func (s *State) Checkpoint() *change.Checkpoint { return s.checkpoint }

// Topics returns the topics that have been written to. The caller must not change the map.
func (s *State) Topics() map[string]Identity { return s.topics }

// Producers returns the producer ids that the sink has written with. The map must not be changed.
func (s *State) Producers() map[int64]bool { return s.producers }

// Offset returns the offset after the last record that the checkpoint covers.
func (s *State) Offset(p broker.Partition) int64 { return s.offsets[p] }

// Offsets returns a copy of all offsets, by topic and partition.
func (s *State) Offsets() map[string]map[int32]int64 { return byTopic(s.offsets, s.offsets) }

// decodeState reads the last value of each key.
func decodeState(values map[string][]byte) (*State, error) {
	s := newState()
	if len(values) == 0 {
		return s, nil
	}
	if values[claimKey] == nil {
		return nil, errNoClaim
	}
	owner, err := decodeClaim(values[claimKey])
	if err != nil {
		return nil, err
	}
	var stored storedCheckpoint
	if data, present := values[checkpointKey]; present || owner.Resumes {
		if data == nil {
			return nil, errors.New("the checkpoint has been deleted")
		}
		if err := versioned.Decode("checkpoint", version, data, &stored); err != nil {
			return nil, err
		}
		if stored.Checkpoint == nil && string(data) != erased {
			return nil, errors.New("the checkpoint is empty")
		}
	}
	s.checkpoint, s.generation, s.since, s.cuts = stored.Checkpoint, stored.Generation, stored.Since, stored.Cuts

	texts := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(values)) { // sorted, so definitions come in generation order
		if values[key] != nil && !s.decodeEntry(key, values[key], texts) {
			return nil, fmt.Errorf("the record %.300q is unreadable", key)
		}
	}
	for name, text := range texts {
		s.checksum += checksum(name, text)
		if text == "" {
			s.removals++
		}
	}
	if s.checksum != stored.Definitions { // so there is a checkpoint
		return nil, fmt.Errorf("the stored table definitions do not match the checkpoint at %s. "+
			"If the topic's leader is a replica that was down for a long time, make another replica the leader", s.checkpoint.Position)
	}
	if s.checkpoint != nil {
		s.checkpoint.Definitions = s.checkpoint.Definitions.With(texts)
	}
	for topic, offsets := range stored.Offsets {
		for number, offset := range offsets {
			p := broker.Partition{Topic: topic, Number: number}
			s.offsets[p], s.recent[p] = offset, s.generation
		}
	}
	return s, nil
}

func (s *State) decodeEntry(key string, value []byte, texts map[string]string) (ok bool) {
	kind, rest, _ := strings.Cut(key, "/")
	switch kind + "/" {
	case definitionKey:
		var text string
		generation, name, ok := parseDefinitionKey(key)
		if !ok || json.Unmarshal(value, &text) != nil {
			return false
		}
		switch {
		case generation == s.generation+1:
			s.doubtful[name] = true
		case generation < s.since || generation > s.generation || s.checkpoint == nil:
			s.garbage = append(s.garbage, key)
		default:
			texts[name] = text
			s.supersede(name, generation)
		}
	case topicKey:
		var topic Identity
		if json.Unmarshal(value, &topic) != nil {
			return false
		}
		if topic.Partitions > 0 {
			s.topics[rest] = topic
		}
	case producerKey:
		id, err := strconv.ParseInt(rest, 10, 64)
		s.producers[id] = true
		return err == nil
	case offsetKey:
		topic, digits, _ := strings.Cut(rest, "/")
		number, numberErr := strconv.ParseInt(digits, 10, 32)
		offset, offsetErr := strconv.ParseInt(string(value), 10, 64)
		if offset > 0 {
			s.offsets[broker.Partition{Topic: topic, Number: int32(number)}] = offset
		}
		return numberErr == nil && offsetErr == nil
	}
	return true
}

// supersede records that a generation has written a definition.
func (s *State) supersede(name string, generation uint64) {
	if old, exists := s.written[name]; exists {
		s.garbage = append(s.garbage, keyOfDefinition(name, old))
	}
	s.written[name] = generation
}

func parseDefinitionKey(key string) (generation uint64, name string, ok bool) {
	rest, isDefinition := strings.CutPrefix(key, definitionKey)
	digits, name, _ := strings.Cut(rest, "/")
	generation, err := strconv.ParseUint(digits, 10, 64)
	return generation, name, isDefinition && err == nil
}

func keyOfDefinition(name string, generation uint64) string {
	return fmt.Sprintf("%s%012d/%s", definitionKey, generation, name)
}

func keyOfOffset(p broker.Partition) string {
	return fmt.Sprintf("%s%s/%d", offsetKey, p.Topic, p.Number)
}

func checksum(name, text string) uint32 {
	if text == "" {
		return 0
	}
	return crc32.ChecksumIEEE([]byte(name + "\x00" + text))
}

// Definitions returns the checkpoint's table definitions.
func (s *State) Definitions() *change.Definitions {
	if s.checkpoint == nil {
		return nil
	}
	return s.checkpoint.Definitions
}

func byTopic[V any](partitions map[broker.Partition]V, offsets map[broker.Partition]int64) map[string]map[int32]int64 {
	topics := map[string]map[int32]int64{}
	for p := range partitions {
		if topics[p.Topic] == nil {
			topics[p.Topic] = map[int32]int64{}
		}
		topics[p.Topic][p.Number] = offsets[p]
	}
	return topics
}
