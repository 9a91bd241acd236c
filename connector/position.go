package connector

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
)

// SinkProgress is one sink's position.
type SinkProgress struct {
	Name string
	sinks.Progress
	// Shard is empty unless the stream is a shard.
	Shard string
}

// Positions reports each sink's progress without disturbing a running stream. A sink that cannot be
// inspected is listed without a checkpoint. On error, Positions still returns what could be read.
func Positions(ctx context.Context, config Config) (progress []SinkProgress, err error) {
	return besideEach(ctx, config, func(ctx context.Context, spec *stream.Spec) (progress []SinkProgress, err error) {
		found, err := admin.Positions(ctx, spec)
		for _, sink := range found {
			progress = append(progress, SinkProgress{sink.Name, sink.Progress, spec.Shard.Name})
		}
		return progress, err
	})
}

// Move is a request to change a stream's checkpoints.
type Move struct {
	// To is any value of source.start, or "next" to skip one transaction: the one that
	// stopped the stream, or else the first that a sink lacks. If it is empty the
	// position stays.
	To string
	// Sinks names the sinks to move. The default is all.
	Sinks []string
	// Reread has patterns of tables whose definitions are taken from the server's current schema.
	Reread []string
	// ForgetNames has patterns of tables whose columns lose the rules that they have inherited
	// through renames.
	ForgetNames []string
}

// PlanMove plans a Move. It does not disturb a running stream.
func PlanMove(ctx context.Context, config Config, move Move) (*MovePlan, error) {
	spec, err := config.spec(quiet)
	if err != nil {
		return nil, err
	}
	plan, err := admin.PlanMove(ctx, spec, admin.Move(move))
	if err != nil {
		return nil, err
	}
	return &MovePlan{config, plan}, nil
}

// MovePlan describes what a Move would do. Nothing changes until Apply.
type MovePlan struct {
	config Config
	plan   *admin.MovePlan
}

// String describes, for the operator, what would be skipped or repeated.
func (p *MovePlan) String() string { return p.plan.String() }

// Apply takes ownership of the stream, as a run does, and stores the new checkpoints. It fails if a
// sink's checkpoint has moved since the plan was made.
func (p *MovePlan) Apply(ctx context.Context) error { return apply(ctx, p.config, p.plan.Apply) }
