package kafka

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
)

// The keys of the state topic. Values are JSON. Other keys are ignored.
const (
	claimKey      = "claim"       // a claim
	checkpointKey = "checkpoint"  // a storedCheckpoint
	definitionKey = "definition/" // GENERATION/NAME: the text, or "" once removed
	topicKey      = "topic/"      // NAME: a storedTopic
	offsetKey     = "offset/"     // NAME/PARTITION: an offset that has left the checkpoint
	producerKey   = "producer/"   // ID: true, for each producer id that the sink has written with
	requestKey    = "request/"    // ID: what was posted to the mailbox

	stateVersion = 1
)

// claim says which process runs the stream. The last one in the topic counts.
type claim struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Stream  string `json:"stream"`
	Sink    string `json:"sink"`
	Host    string `json:"host"`
	// Resumes says that there was a checkpoint, so there must be one ever after.
	Resumes bool `json:"resumes,omitempty"`
}

type storedCheckpoint struct {
	Version int `json:"version"`
	// Generation counts commits.
	Generation uint64             `json:"generation"`
	Checkpoint *change.Checkpoint `json:"checkpoint"` // less its definitions
	// Definitions is the sum of their checksums.
	Definitions uint32 `json:"definitions"`
	// Offsets holds the partitions that were written lately.
	Offsets map[string]map[int32]int64 `json:"offsets,omitempty"`
}

type storedTopic struct {
	ID         []byte `json:"id"`
	Partitions uint32 `json:"partitions"`
}

// state is the content of the state topic, and the means to go on with it.
//
// A definition's key holds the generation that wrote it, and counts only once a
// checkpoint of that generation follows. What it replaces is deleted by a later
// commit. So the topic is consistent wherever it is cut off, which at-least-once
// delivery needs, having no transaction to make a commit whole.
type state struct {
	checkpoint *change.Checkpoint
	generation uint64
	checksum   uint32
	written    map[string]uint64 // the generation of each definition
	garbage    []string          // keys to delete, in this order

	topics  map[string]storedTopic
	offsets map[partition]int64
	recent  map[partition]uint64 // those in the checkpoint record, and the generation of their last change
	changed []entry              // topics and producers to write

	producers map[int64]bool
}

// entry is a record of the state topic. A nil value deletes its key.
type entry struct {
	key   string
	value []byte
}

// errNewer marks state that is sound, but not for this version to read.
var errNewer = errors.New("run the newer Millrace that wrote it")

// decodeVersioned reads a value that has a version.
func decodeVersioned(what string, data []byte, into any) error {
	var header struct{ Version int }
	if err := json.Unmarshal(data, &header); err != nil || header.Version < 1 {
		return fmt.Errorf("the %s is unreadable", what)
	}
	if header.Version > stateVersion {
		return fmt.Errorf("the %s has version %d and this Millrace reads up to %d: %w", what, header.Version, stateVersion, errNewer)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("the %s is unreadable: %w", what, err)
	}
	return nil
}

func decodeClaim(data []byte) (claim, error) {
	var c claim
	err := decodeVersioned("claim", data, &c)
	if err == nil && c.ID == "" {
		err = errors.New("the claim has no id")
	}
	return c, err
}

// decodeState reads the last value of each key.
func decodeState(values map[string][]byte) (*state, error) {
	s := &state{written: map[string]uint64{}, topics: map[string]storedTopic{}, offsets: map[partition]int64{}, recent: map[partition]uint64{}}
	s.producers = map[int64]bool{}
	if len(values) == 0 {
		return s, nil
	}
	if values[claimKey] == nil {
		return nil, errors.New("it has records but no claim, so Millrace did not write it")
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
		if err := decodeVersioned("checkpoint", data, &stored); err != nil {
			return nil, err
		}
		if stored.Checkpoint == nil {
			return nil, errors.New("the checkpoint is empty")
		}
	}
	s.checkpoint, s.generation = stored.Checkpoint, stored.Generation

	texts := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(values)) { // so, definitions by generation
		if values[key] != nil && !s.decodeEntry(key, values[key], texts) {
			return nil, fmt.Errorf("the record %.300q is unreadable", key)
		}
	}
	for name, text := range texts {
		s.checksum += checksum(name, text)
	}
	if s.checksum != stored.Definitions {
		return nil, errors.New("the table definitions are not those that the checkpoint was stored with")
	}
	if s.checkpoint != nil {
		s.checkpoint.Definitions = s.checkpoint.Definitions.With(texts)
	}
	for topic, offsets := range stored.Offsets {
		for number, offset := range offsets {
			p := partition{topic, number}
			s.offsets[p], s.recent[p] = offset, s.generation
		}
	}
	return s, nil
}

func (s *state) decodeEntry(key string, value []byte, texts map[string]string) (ok bool) {
	kind, rest, _ := strings.Cut(key, "/")
	switch kind + "/" {
	case definitionKey:
		var text string
		digits, name, _ := strings.Cut(rest, "/")
		generation, err := strconv.ParseUint(digits, 10, 64)
		if err != nil || json.Unmarshal(value, &text) != nil {
			return false
		}
		if generation > s.generation { // its commit never finished
			s.garbage = append(s.garbage, key)
		} else {
			texts[name] = text
			s.supersede(name, text, generation)
		}
	case topicKey:
		var topic storedTopic
		if json.Unmarshal(value, &topic) != nil {
			return false
		}
		s.topics[rest] = topic
	case producerKey:
		id, err := strconv.ParseInt(rest, 10, 64)
		s.producers[id] = true
		return err == nil
	case offsetKey:
		topic, digits, _ := strings.Cut(rest, "/")
		number, numberErr := strconv.ParseInt(digits, 10, 32)
		offset, offsetErr := strconv.ParseInt(string(value), 10, 64)
		s.offsets[partition{topic, int32(number)}] = offset
		return numberErr == nil && offsetErr == nil
	}
	return true
}

// supersede notes that a generation has written a definition.
func (s *state) supersede(name, text string, generation uint64) {
	if old, exists := s.written[name]; exists {
		s.garbage = append(s.garbage, keyOfDefinition(name, old))
	}
	s.written[name] = generation
	if text == "" { // the removal goes too, once there is nothing left for it to hide
		s.garbage = append(s.garbage, keyOfDefinition(name, generation))
		delete(s.written, name)
	}
}

func keyOfDefinition(name string, generation uint64) string {
	return fmt.Sprintf("%s%012d/%s", definitionKey, generation, name)
}

func keyOfOffset(p partition) string { return fmt.Sprintf("%s%s/%d", offsetKey, p.topic, p.number) }

func checksum(name, text string) uint32 {
	if text == "" {
		return 0
	}
	return crc32.ChecksumIEEE([]byte(name + "\x00" + text))
}

func (s *state) definitions() *change.Definitions {
	if s.checkpoint == nil {
		return nil
	}
	return s.checkpoint.Definitions
}

func byTopic[V any](partitions map[partition]V, offsets map[partition]int64) map[string]map[int32]int64 {
	topics := map[string]map[int32]int64{}
	for p := range partitions {
		if topics[p.topic] == nil {
			topics[p.topic] = map[int32]int64{}
		}
		topics[p.topic][p.number] = offsets[p]
	}
	return topics
}
