package statetopic

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// This file moves a stopped sink's state between topics. It needs no transaction, because
// a topic's other records are ignored without a checkpoint. So a copy writes the
// checkpoint last, and an erasure replaces it first.

// erased marks a checkpoint that was removed on purpose, which a tombstone could not
// express. The first release rejects this value.
const erased = `{"version":1,"erased":true}`

// ErrMoving means that a process is still committing to a state topic.
var ErrMoving = errors.New("the stream is still running with the previous sink: stop it and try again")

// ReadSettled reads the whole topic, and returns it with the current claim. It fails if
// a transaction stays open. The Log is nil if the topic does not exist.
func (t Topic) ReadSettled(l *broker.Link, create bool) (*Log, Claim, error) {
	log, err := t.Open(l, create)
	if err != nil || log == nil {
		return nil, Claim{}, err
	}
	last, err := log.LastClaim()
	if err != nil {
		return nil, Claim{}, err
	}
	return log, last, log.settle()
}

func (s *Log) settle() error {
	end, err := s.partition.OffsetAt(broker.HighWatermark)
	if err == nil {
		err = s.CatchUp(2 * s.link.Options().LongestWait())
	}
	if err == nil && s.next < end {
		err = fmt.Errorf("state topic %s has an open transaction: %w", s.topic.Name, ErrMoving)
	}
	return err
}

// HasCheckpoint reports whether the records read so far include a checkpoint.
func (s *Log) HasCheckpoint() bool {
	return s.values[checkpointKey] != nil && string(s.values[checkpointKey]) != erased
}

// CopyTo replaces the state in target with this topic's state, under claim. Pending
// requests in target are kept. If this topic gets a new checkpoint in the meantime, the
// copy is erased.
func (s *Log) CopyTo(target *Log, claim Claim) error {
	state, err := s.Decode()
	if err != nil {
		return err
	}
	if err := target.Erase(claim); err != nil {
		return err
	}
	entries := slices.Clone(state.changed) // the producer ids known only from record batch headers
	for _, key := range s.otherKeys() {
		entries = append(entries, Entry{key, s.values[key]})
	}
	for id, body := range s.requests {
		entries = append(entries, Entry{requestKey + id, body})
	}
	checkpoint := s.values[checkpointKey]
	if err := target.write(entries, []Entry{{checkpointKey, checkpoint}}); err != nil {
		return err
	}
	if err := target.settle(); err != nil {
		return err
	}
	if err := s.settle(); err != nil {
		return err
	}
	if !bytes.Equal(checkpoint, s.values[checkpointKey]) {
		return errors.Join(ErrMoving, target.Erase(claim))
	}
	return target.Claim(claim, Claim{})
}

// Erase leaves only a claim and the requests, as before a first start.
func (s *Log) Erase(claim Claim) error {
	if err := s.Claim(claim, Claim{}); err != nil {
		return err
	}
	var first, rest []Entry
	if s.HasCheckpoint() {
		first = []Entry{{checkpointKey, []byte(erased)}}
	}
	for _, key := range s.otherKeys() {
		rest = append(rest, Entry{Key: key})
	}
	return s.write(first, rest)
}

// DropRequests removes the requests that have been read.
func (s *Log) DropRequests() error {
	var entries []Entry
	for id := range s.requests {
		entries = append(entries, Entry{Key: requestKey + id})
	}
	return s.write(entries)
}

// otherKeys lists the keys that have a value, except the claim and the checkpoint.
func (s *Log) otherKeys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.values)), func(key string) bool {
		return key == claimKey || key == checkpointKey || s.values[key] == nil
	})
}
