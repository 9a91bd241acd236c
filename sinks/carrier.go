package sinks

import (
	"context"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Home says where a sink keeps its state. It follows from the sink's name and keys, so
// a change to those can leave the state behind.
type Home struct {
	Sink string `json:"sink"`
	Type string `json:"type"`
	// Store is what has the checkpoint: a state topic, or a dump's absolute path. It is
	// empty if all that is known of the sink is its name.
	Store string `json:"store,omitempty"`
	// Fallback and TransactionalID are empty where the sink has the default, or none.
	Fallback        string `json:"fallback,omitempty"`
	TransactionalID string `json:"transactional_id,omitempty"`
}

// Resident is a Home that has a checkpoint.
type Resident struct {
	Home
	// Checkpoint is nil if there may be one that the sender is not allowed to read.
	Checkpoint *change.Checkpoint
}

// A Carrier is a Sender that can find and take over the state that a sink of its type
// has left behind. None of its methods needs Start. Carry and Drop are for a stream that
// is stopped, and env is the one that the former sink had.
type Carrier interface {
	Home() Home
	// Survey lists the stream's checkpoints at the destination, the sender's own among
	// them. It looks at hints, and wherever else it can. It changes nothing.
	Survey(ctx context.Context, hints []Home) ([]Resident, error)
	// Carry delivers a former sink's fallback, and makes that sink's state the sender's.
	Carry(ctx context.Context, former Home, env Env) error
	// Drop discards a former sink's checkpoint and fallback. What was delivered stays.
	Drop(ctx context.Context, former Home, env Env) error
}
