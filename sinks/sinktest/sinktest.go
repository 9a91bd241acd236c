// Package sinktest is the conformance suite that every sinks.Sender passes.
package sinktest

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Destination is one place that senders deliver to.
type Destination struct {
	// NewSender returns a sender that is not started. Each stands for a new
	// process of the same stream; the suite stops one before it starts the next.
	NewSender func() sinks.Sender
	// Values returns the values of the delivered rows, as a consumer sees them.
	// All rows are inserts into shop.orders with the same key, so they have one order.
	Values func() [][]byte
}

// Run checks the contract of sinks.Sender. Each check gets its own empty destination.
// Rows pass through the sender's own encoder, which must make one record for each. Only
// goroutines that are running when newDestination returns may outlive a sender, so Run
// cannot be used together with parallel tests.
func Run(t *testing.T, newDestination func(t *testing.T) Destination) {
	for _, check := range []struct {
		name string
		run  func(*suite)
	}{
		{"NoCheckpointAtFirst", noCheckpointAtFirst},
		{"EmptyBatchStoresItsCheckpoint", emptyBatch},
		{"OrderThroughRestarts", order},
		{"CheckpointSurvivesWhole", wholeCheckpoint},
		{"TransactionSplitByRestart", splitTransaction},
		{"PositionMovesBack", positionMovesBack},
		{"BuffersAreOnlyBorrowed", borrowedBuffers},
		{"SendAfterStopFails", sendAfterStop},
		{"StopAtAnyTime", stopAtAnyTime},
	} {
		t.Run(check.name, func(t *testing.T) {
			s := &suite{T: t, destination: newDestination(t)}
			running := goleak.IgnoreCurrent()
			defer func() {
				s.stop()
				if !t.Failed() {
					goleak.VerifyNone(t, running)
				}
			}()
			check.run(s)
		})
	}
}

// suite acts as the pipeline for one sender at a time.
type suite struct {
	*testing.T
	destination Destination
	sender      sinks.Sender
	encoder     change.Encoder

	buffer change.Buffer
	seq    uint64
	sent   []string
}

// restart replaces the sender and expects it to resume from want.
func (s *suite) restart(want *change.Checkpoint) {
	s.Helper()
	s.stop()
	s.sender = s.destination.NewSender()
	s.encoder = s.sender.NewEncoder()
	got, err := s.sender.Start(s.Context())
	if err != nil {
		s.Fatalf("Start: %v", err)
	}
	s.expectCheckpoint("Start", got, want)
}

func (s *suite) stop() {
	s.Helper()
	if s.sender != nil {
		if err := s.sender.Stop(); err != nil {
			s.Errorf("Stop: %v", err)
		}
	}
}

// send sends what has been encoded, and then overwrites it as the pipeline would.
func (s *suite) send(checkpoint *change.Checkpoint) *change.Checkpoint {
	s.Helper()
	var values []string
	for _, r := range s.buffer.Records {
		if r.Op == change.Insert {
			values = append(values, string(r.Value))
		}
	}
	if err := s.sender.Send(s.Context(), &change.Batch{Records: s.buffer.Records, Checkpoint: checkpoint}); err != nil {
		s.Fatalf("Send: %v", err)
	}
	s.sent = append(s.sent, values...)
	for _, r := range s.buffer.Records {
		clear(r.Key)
		clear(r.Value)
		*r.Tx = change.Transaction{}
	}
	s.buffer.Reset()
	return checkpoint
}

func (s *suite) expectDelivered() {
	s.Helper()
	var got []string
	for _, value := range s.destination.Values() {
		got = append(got, string(value))
	}
	if !slices.Equal(got, s.sent) {
		i := 0
		for i < min(len(got), len(s.sent)) && got[i] == s.sent[i] {
			i++
		}
		s.Fatalf("%d values were sent and %d delivered; at index %d:\n got %q\nwant %q",
			len(s.sent), len(got), i, got[i:min(i+1, len(got))], s.sent[i:min(i+1, len(s.sent))])
	}
}

func (s *suite) expectCheckpoint(from string, got, want *change.Checkpoint) {
	s.Helper()
	if got, want := s.meaning(got), s.meaning(want); !reflect.DeepEqual(got, want) {
		s.Fatalf("the checkpoint from %s:\n got %v\nwant %v", from, got, want)
	}
}

// meaning returns a form in which equal checkpoints are deeply equal.
func (s *suite) meaning(c *change.Checkpoint) (fields map[string]any) {
	s.Helper()
	if c == nil {
		return nil
	}
	bare := *c
	bare.Definitions, bare.Time = nil, c.Time.UTC()
	text, err := json.Marshal(bare)
	if err == nil {
		err = json.Unmarshal(text, &fields)
	}
	if err != nil {
		s.Fatalf("encoding a checkpoint: %v", err)
	}
	for name, text := range c.Definitions.Since(nil) {
		fields[fmt.Sprintf("definition %q", name)] = text
	}
	return fields
}
