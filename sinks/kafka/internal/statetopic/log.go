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
	requests requests          // kept apart: anybody may write them, also before the first claim
	// checkpointAt is the offset of the checkpoint, and later counts the records read after it.
	checkpointAt, later int64
	aborted             []string       // keys of definitions
	writers             map[int64]bool // the producer ids of the records that were read
	next                int64          // the offset that values have reached
}

// Described returns what the cluster says about the topic.
func (s *Log) Described() *broker.Topic { return s.described }

// Next returns the offset up to which the topic has been read.
func (s *Log) Next() int64 { return s.next }

// SkipTo passes over records that the caller has written itself, and frees the values.
func (s *Log) SkipTo(offset int64) {
	s.next = offset
	maps.DeleteFunc(s.values, func(key string, _ []byte) bool { return key != claimKey })
}

// CatchUp reads what is committed up to the end. It waits for open transactions
// for as long as patience, and then leaves off before them.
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

// AtEnd reports whether CatchUp, which has just returned, met no open transaction.
func (s *Log) AtEnd() bool { return s.next >= s.partition.End() }

// ClaimAsRead is LastClaim as of CatchUp, which has just returned.
func (s *Log) ClaimAsRead() (Claim, error) {
	if s.AtEnd() {
		return s.claim()
	}
	return s.LastClaim()
}

// FindAborted looks for definitions in commits that were aborted after the checkpoint,
// which the next commit must overwrite.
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

// AddLateRequests adds the requests behind an open transaction. It leaves out
// removals, because the checkpoint that has taken a request on may lie there too.
func (s *Log) AddLateRequests() error {
	_, err := s.partition.Scan(s.next, kgo.ReadUncommitted(), 0, func(r *kgo.Record) error {
		if r.Value != nil {
			s.requests.take(r)
		}
		return nil
	})
	return err
}

// LastClaim returns the claim in force, which has no ID if there is none. Claims
// are written outside transactions, so it looks past those that are open.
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
