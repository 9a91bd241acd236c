package connector

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/orphan"
)

// PlanRestore finds the Kafka sinks whose state topic has no checkpoint, and the local checkpoint
// of each. It fails if there is no such sink.
func PlanRestore(ctx context.Context, config Config) (*RestorePlan, error) {
	spec, err := config.spec(quiet)
	if err != nil {
		return nil, err
	}
	plan, err := admin.PlanRestore(ctx, spec)
	if err != nil {
		return nil, err
	}
	return &RestorePlan{config, plan}, nil
}

// RestorePlan describes how lost state topics would be rebuilt. Nothing changes until Apply.
type RestorePlan struct {
	config Config
	plan   *admin.RestorePlan
}

// String describes, for the operator, what would be repeated.
func (p *RestorePlan) String() string { return p.plan.String() }

// Apply stores the checkpoints, and then delivers the changes in the fallbacks.
func (p *RestorePlan) Apply(ctx context.Context) error { return apply(ctx, p.config, p.plan.Apply) }

// PlanCarry plans to give a configured sink the checkpoint and the fallback of a former one. The
// two may have the same name. It does not disturb a running stream.
func PlanCarry(ctx context.Context, config Config, from, to string) (*CarryPlan, error) {
	spec, err := config.spec(quiet)
	if err != nil {
		return nil, err
	}
	plan, err := orphan.PlanCarry(ctx, spec, from, to)
	if err != nil {
		return nil, err
	}
	return &CarryPlan{config, plan}, nil
}

// PlanDrop plans to discard the checkpoint and the fallback of a former sink. It does not disturb a
// running stream.
func PlanDrop(ctx context.Context, config Config, name string) (*CarryPlan, error) {
	spec, err := config.spec(quiet)
	if err != nil {
		return nil, err
	}
	plan, err := orphan.PlanDrop(ctx, spec, name)
	if err != nil {
		return nil, err
	}
	return &CarryPlan{config, plan}, nil
}

// CarryPlan describes what would happen to the state of a sink that was renamed, moved or removed.
// Nothing changes until Apply.
type CarryPlan struct {
	config Config
	plan   *orphan.Plan
}

// String describes, for the operator, what would be carried over or discarded.
func (p *CarryPlan) String() string { return p.plan.String() }

// Apply takes ownership of the former sink, as a run does, and executes the plan. If it is
// interrupted, the stream either resumes with nothing lost or refuses to start as before.
func (p *CarryPlan) Apply(ctx context.Context) error { return apply(ctx, p.config, p.plan.Apply) }
