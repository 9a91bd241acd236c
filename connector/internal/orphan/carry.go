package orphan

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
)

// Plan describes what would happen to the state of a sink that was renamed, moved or removed.
// Nothing changes until Apply.
type Plan struct {
	former sinks.Home
	// via is the configured sink that does the work, if any can.
	via   string
	drop  bool
	lines []string
}

// PlanCarry plans to give a configured sink the checkpoint and the fallback of a former one. The
// two may have the same name. It does not disturb a running stream.
func PlanCarry(ctx context.Context, spec *stream.Spec, from, to string) (*Plan, error) {
	return stream.WithSinks(spec, func(s *stream.Sinks) (*Plan, error) {
		i := slices.IndexFunc(s.All, func(sink *stream.Sink) bool { return sink.Name() == to })
		if i < 0 {
			return nil, &problem.ConfigError{Key: "sinks", Err: fmt.Errorf("no sink is named %q", to)}
		}
		o, err := orphanNamed(ctx, s, from, s.All[i:i+1])
		switch {
		case err != nil:
			return nil, err
		case o.finder != s.All[i]:
			return nil, fmt.Errorf("sink %s has no checkpoint at the destination of sink %s; "+
				"both sinks must have the same type", from, to)
		case o.heir == nil:
			return nil, fmt.Errorf("sink %s already has a checkpoint, which this would overwrite", to)
		}
		plan := &Plan{former: o.Home, via: to, lines: []string{
			fmt.Sprintf("sink %s has %s", from, strings.Join(holdings(s, o), " and ")),
		}}
		if o.fallback != nil {
			plan.lines = append(plan.lines, "  first delivers the changes in its fallback")
		}
		plan.lines = append(plan.lines, fmt.Sprintf("  sink %s resumes from there, and skips and repeats nothing", to))
		return plan, nil
	})
}

// PlanDrop plans to discard the checkpoint and the fallback of a former sink. It does not disturb a
// running stream.
func PlanDrop(ctx context.Context, spec *stream.Spec, name string) (*Plan, error) {
	return stream.WithSinks(spec, func(s *stream.Sinks) (*Plan, error) {
		o, err := orphanNamed(ctx, s, name, s.All)
		if err != nil {
			return nil, err
		}
		plan := &Plan{former: o.Home, drop: true, lines: []string{
			fmt.Sprintf("sink %s has %s", name, strings.Join(holdings(s, o), " and ")),
		}}
		if o.finder != nil && (o.Checkpoint != nil || o.fallback != nil) {
			plan.via = o.finder.Name()
		}
		if o.fallback != nil {
			plan.lines = append(plan.lines, "  DISCARDS those changes, which the source may already have purged from "+
				"its binlog")
		}
		if o.Checkpoint != nil {
			plan.lines = append(plan.lines, "  FORGETS that checkpoint: a sink without one starts where the others "+
				"are, or at source.start,",
				"  and SKIPS the changes up to there")
		}
		return plan, nil
	})
}

func orphanNamed(ctx context.Context, s *stream.Sinks, name string, finders []*stream.Sink) (orphan, error) {
	known, err := loadRoster(s.Spec.Dir)
	if err != nil {
		return orphan{}, err
	}
	orphans, err := findOrphans(ctx, s, known, finders)
	if err != nil {
		return orphan{}, err
	}
	orphans = slices.DeleteFunc(orphans, func(o orphan) bool { return o.Sink != name })
	if len(orphans) == 0 {
		return orphan{}, fmt.Errorf("no state has been left behind by a sink named %q", name)
	}
	// A sink name can have had several homes. Prefer the one that stops the stream.
	return orphans[max(0, slices.IndexFunc(orphans, func(o orphan) bool { return refuse(s, []orphan{o}, known) != nil }))], nil
}

// String describes, for the operator, what would be carried over or discarded.
func (p *Plan) String() string { return strings.Join(p.lines, "\n") }

// Apply takes ownership of the former sink, as a run does, and executes the plan. If it is
// interrupted, the stream either resumes with nothing lost or refuses to start as before.
func (p *Plan) Apply(ctx context.Context, spec *stream.Spec) (err error) {
	s, err := stream.NewSinks(spec)
	if err != nil {
		return err
	}
	defer func() { err = problem.Join(err, s.Stop()) }()
	if err := s.LockDir(); err != nil {
		return err
	}
	known, err := loadRoster(s.Spec.Dir)
	if err != nil {
		return err
	}
	env := s.Env(p.former.Sink)
	if i := slices.IndexFunc(s.All, func(sink *stream.Sink) bool { return sink.Name() == p.via }); i >= 0 {
		carrier := s.All[i].Sender.(sinks.Carrier)
		work := carrier.Carry
		if p.drop {
			work = carrier.Drop
		}
		if err := work(ctx, p.former, env); err != nil {
			return s.All[i].Explain(err)
		}
	}
	// A sink that has kept its checkpoint keeps its directory too.
	if p.former.Type == "kafka" && !hasSink(homes(s), p.former) {
		if err := os.RemoveAll(env.StateDir); err != nil {
			return fmt.Errorf("state_dir: %w", err)
		}
	}
	known = known.without(p.former)
	if p.drop && p.via == "" && !hasSink(homes(s), p.former) { // state that cannot be erased must not stop the next start
		known.Removed = append(known.Removed, sinks.Home{Sink: p.former.Sink, Type: p.former.Type, Store: p.former.Store})
	}
	return known.save(s.Spec.Dir)
}
