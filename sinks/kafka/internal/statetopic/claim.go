package statetopic

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/millrace-cdc/millrace/pipeline/versioned"
)

// Claim says which process runs the stream. The last claim in the topic wins.
type Claim struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Stream  string `json:"stream"`
	Sink    string `json:"sink"`
	Host    string `json:"host"`
	// Resumes is true if the topic had a checkpoint at the time of the claim. From then on
	// it must always have one.
	Resumes bool `json:"resumes,omitempty"`
}

// NewClaim returns the claim of this process on a stream's sink.
func NewClaim(id, stream, sink string) Claim {
	host, _ := os.Hostname() // only for messages
	return Claim{Version: version, ID: id, Stream: stream, Sink: sink, Host: host}
}

func decodeClaim(data []byte) (Claim, error) {
	var c Claim
	err := versioned.Decode("claim", version, data, &c)
	if err == nil && c.ID == "" {
		err = errors.New("the claim has no id")
	}
	return c, err
}

var errNoClaim = errors.New("it has records but no claim, so Millrace did not write it")

// Claim replaces the claim last with ours. It writes before fencing and outside any
// transaction, so that a predecessor that finds itself fenced can also see why.
func (s *Log) Claim(ours, last Claim) error {
	_, hasCheckpoint := s.values[checkpointKey]
	ours.Resumes = last.Resumes || hasCheckpoint
	value, err := json.Marshal(ours)
	if err == nil {
		err = s.writeOne(claimKey, value)
	}
	if err != nil {
		return fmt.Errorf("claiming the stream: %w", err)
	}
	return nil
}

// writeOne is like write, but normally takes a single round trip.
func (s *Log) writeOne(key string, value []byte) error {
	if err := s.partition.Append([]byte(key), value); err == nil || s.link.Context().Err() != nil {
		s.link.Progress()
		return err
	}
	return s.write([]Entry{{key, value}})
}
