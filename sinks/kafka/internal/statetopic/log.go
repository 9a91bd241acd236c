package statetopic

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/versioned"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// Log reads the state topic through one link.
type Log struct {
	topic     Topic
	link      *broker.Link
	described *broker.Topic
	partition *broker.PartitionLog

	values   map[string][]byte // the last committed value of each key
	requests requests          // separate, because anyone may write them, even before the first claim
	// checkpointAt is the offset of the checkpoint, and later counts the records read after it.
	checkpointAt, later int64
	aborted             []string       // keys of definitions
	writers             map[int64]bool // the producer ids of the records that were read
	next                int64          // values is current up to this offset
}

// Described returns the topic's metadata.
func (s *Log) Described() *broker.Topic { return s.described }

// Next returns the offset up to which the topic has been read.
func (s *Log) Next() int64 { return s.next }

// SkipTo skips records that the caller has written itself, and frees the values.
func (s *Log) SkipTo(offset int64) {
	s.next = offset
	maps.DeleteFunc(s.values, func(key string, _ []byte) bool { return key != claimKey })
}

// CatchUp reads committed records up to the end of the topic. It waits up to patience
// for open transactions, and then stops before them.
func (s *Log) CatchUp(patience time.Duration) (err error) {
	s.next, err = s.partition.Scan(s.next, kgo.ReadCommitted(), patience, func(r *kgo.Record) error {
		s.later++
		if string(r.Key) == checkpointKey {
			s.checkpointAt, s.later = r.Offset, 0
		}
		if !s.requests.take(r) {
			s.values[string(r.Key)] = bytes.Clone(r.Value)
			s.writers[r.ProducerID] = true
		}
		return nil
	})
	return err
}

// AtEnd reports whether the CatchUp that has just returned found no open transaction.
func (s *Log) AtEnd() bool { return s.next >= s.partition.End() }

// ClaimAsRead is like LastClaim, as of the CatchUp that has just returned.
func (s *Log) ClaimAsRead() (Claim, error) {
	if s.AtEnd() {
		return s.claim()
	}
	return s.LastClaim()
}

// FindAborted looks for definitions in commits that were aborted after the checkpoint.
// The next commit must overwrite those definitions.
func (s *Log) FindAborted() error {
	const checkpointAndMarker = 2
	if s.next-s.checkpointAt-s.later <= checkpointAndMarker {
		return nil
	}
	_, err := s.partition.Scan(s.checkpointAt, kgo.ReadUncommitted(), 0, func(r *kgo.Record) error {
		if bytes.HasPrefix(r.Key, []byte(definitionKey)) {
			s.aborted = append(s.aborted, string(r.Key))
		}
		return nil
	})
	return err
}

// AddLateRequests adds the requests that follow an open transaction. It ignores
// removals, because the checkpoint that accepted a request may be in that range too.
func (s *Log) AddLateRequests() error {
	_, err := s.partition.Scan(s.next, kgo.ReadUncommitted(), 0, func(r *kgo.Record) error {
		if r.Value != nil {
			s.requests.take(r)
		}
		return nil
	})
	return err
}

// LastClaim returns the current claim, which has no ID if there is none. Claims are
// written outside transactions, so it reads past open transactions.
func (s *Log) LastClaim() (Claim, error) {
	_, err := s.partition.Scan(s.next, kgo.ReadUncommitted(), s.link.Options().LongestWait(), func(r *kgo.Record) error {
		if string(r.Key) == claimKey {
			s.values[claimKey] = bytes.Clone(r.Value)
		}
		return nil
	})
	if err != nil {
		return Claim{}, err
	}
	return s.claim()
}

func (s *Log) claim() (Claim, error) {
	switch {
	case len(s.values) == 0:
		return Claim{}, nil
	case s.values[claimKey] == nil:
		return Claim{}, s.damaged(errNoClaim)
	}
	last, err := decodeClaim(s.values[claimKey])
	return last, s.damaged(err)
}

// Decode returns the state that has been read.
func (s *Log) Decode() (*State, error) {
	decoded, err := decodeState(s.values)
	if err != nil {
		return nil, s.damaged(err)
	}
	for _, key := range s.aborted {
		if generation, name, _ := parseDefinitionKey(key); generation == decoded.generation+1 {
			decoded.doubtful[name] = true
		}
	}
	for id := range s.writers { // the first release stored none
		decoded.WroteAs(id)
	}
	return decoded, nil
}

func (s *Log) damaged(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, versioned.ErrNewer):
		return sinks.Fatal(fmt.Errorf("state topic %s: %w", s.topic.Name, err))
	}
	return sinks.Fatal(fmt.Errorf("state topic %s %w: %w. To rebuild it, delete it and run `millrace position restore` on the machine that ran the stream last",
		s.topic.Name, ErrUnusable, err))
}
