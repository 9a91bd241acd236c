package connector

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/orphan"
)

// PlanRestore finds the Kafka sinks whose state topic has no checkpoint, and what this
// machine knows of each. It is an error if there is none.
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

// RestorePlan is how the state topics that have been lost would be rebuilt. Nothing
// has changed until Apply.
type RestorePlan struct {
	config Config
	plan   *admin.RestorePlan
}

// String tells a person what would be repeated.
func (p *RestorePlan) String() string { return p.plan.String() }

// Apply stores the checkpoints, and then delivers what the fallbacks hold.
func (p *RestorePlan) Apply(ctx context.Context) error { return apply(ctx, p.config, p.plan.Apply) }

// PlanCarry plans to give a configured sink the checkpoint and the fallback of a former
// one. The two may have the same name. It disturbs no stream that runs.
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

// PlanDrop plans to discard the checkpoint and the fallback of a former sink. It disturbs
// no stream that runs.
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

// CarryPlan says what would become of the state of a sink that was renamed, moved or
// removed. Nothing has changed until Apply.
type CarryPlan struct {
	config Config
	plan   *orphan.Plan
}

// String tells a person what would be carried over or given up.
func (p *CarryPlan) String() string { return p.plan.String() }

// Apply takes the former sink over as a run does, and carries the plan out. If it is
// interrupted, the stream either goes on whole or is refused as before.
func (p *CarryPlan) Apply(ctx context.Context) error { return apply(ctx, p.config, p.plan.Apply) }
