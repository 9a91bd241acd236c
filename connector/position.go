package connector

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
)

// SinkProgress is how far one sink has come.
type SinkProgress struct {
	Name string
	sinks.Progress
	// Shard is empty unless the stream is a shard.
	Shard string
}

// Positions reports each sink's progress without disturbing a stream that runs.
// A sink that cannot be inspected has no checkpoint in it. Beside an error, it
// returns what could be read.
func Positions(ctx context.Context, config Config) (progress []SinkProgress, err error) {
	return besideEach(ctx, config, func(ctx context.Context, spec *stream.Spec) (progress []SinkProgress, err error) {
		found, err := admin.Positions(ctx, spec)
		for _, sink := range found {
			progress = append(progress, SinkProgress{sink.Name, sink.Progress, spec.Shard.Name})
		}
		return progress, err
	})
}

// Move asks to change a stream's checkpoints on purpose.
type Move struct {
	// To is any value of source.start, or "next" to skip one transaction: the one that
	// stopped the stream, or else the first that a sink lacks. If it is empty the
	// position stays.
	To string
	// Sinks names the sinks to move. The default is all.
	Sinks []string
	// Reread has patterns of tables whose definitions are taken from the server as it is now.
	Reread []string
	// ForgetNames has patterns of tables whose columns give up the rules that they have
	// inherited from other names.
	ForgetNames []string
}

// PlanMove works a Move out. It disturbs no stream that runs.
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

// MovePlan is what a Move would do. Nothing has changed until Apply.
type MovePlan struct {
	config Config
	plan   *admin.MovePlan
}

// String tells a person what would be skipped or repeated.
func (p *MovePlan) String() string { return p.plan.String() }

// Apply takes the stream over as a run does, and stores the new checkpoints. It
// refuses if a sink has moved since the plan was made.
func (p *MovePlan) Apply(ctx context.Context) error { return apply(ctx, p.config, p.plan.Apply) }
