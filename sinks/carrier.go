package sinks

import (
	"context"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Home says where a sink keeps its state. It derives from the sink's name and settings,
// so changing those can orphan the state.
type Home struct {
	Sink string `json:"sink"`
	Type string `json:"type"`
	// Store is where the checkpoint is: a state topic, or a dump's absolute path. It is
	// empty if only the sink's name is known.
	Store string `json:"store,omitempty"`
	// Fallback and TransactionalID are empty if the sink uses the default or has none.
	Fallback        string `json:"fallback,omitempty"`
	TransactionalID string `json:"transactional_id,omitempty"`
}

// Resident is a Home that has a checkpoint.
type Resident struct {
	Home
	// Checkpoint is nil if a checkpoint may exist but the sender is not allowed to read it.
	Checkpoint *change.Checkpoint
}

// A Carrier is a Sender that can find and take over the state that a sink of its type
// has left behind. None of its methods needs Start. Carry and Drop require a stopped
// stream, and take the former sink's Env.
type Carrier interface {
	Home() Home
	// Survey lists the stream's checkpoints at the destination, including the sender's own.
	// It checks the hints, and anywhere else that it can. It changes nothing.
	Survey(ctx context.Context, hints []Home) ([]Resident, error)
	// Carry delivers a former sink's fallback, and moves that sink's state to this sender.
	Carry(ctx context.Context, former Home, env Env) error
	// Drop discards a former sink's checkpoint and fallback. What was delivered stays.
	Drop(ctx context.Context, former Home, env Env) error
}
