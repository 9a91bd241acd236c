package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/history"
)

// errStranded rejects a move after which the stream could not continue.
var errStranded = errors.New("the stream could not continue from that position")

// relocate plans a move to m.start. Table definitions come from the schema history. If the history
// does not cover the target, they come from the server or the schema file. The schema file is also
// tried if the rehearsal fails with the history's definitions.
func (m *mover) relocate(ctx context.Context, from *change.Checkpoint) (moveStep, error) {
	r, err := m.recall(ctx, from)
	if err != nil {
		return moveStep{}, err
	}
	if r.to != nil {
		step, verdict, err := m.try(ctx, from, r)
		if err != nil {
			return step, err
		}
		if m.spec.Source.SchemaFile == "" || verdict.Stop == nil || errors.Is(verdict.Stop, pipeline.ErrUnmasked) {
			return m.judge(ctx, step, verdict)
		}
		if r, err = m.recall(ctx, from); err != nil { // the first try has changed the route's history
			return moveStep{}, err
		}
	}
	if m.located == nil {
		if m.located, err = m.source.Locate(ctx, m.start); err != nil {
			return moveStep{}, err
		}
	}
	r.to = m.located
	step, verdict, err := m.try(ctx, from, r)
	if err != nil {
		return step, err
	}
	if file := m.spec.Source.SchemaFile; file != "" {
		step.notes = append(step.notes, "takes the table definitions in "+file+", which must match that position")
	}
	return m.judge(ctx, step, verdict)
}

// recall builds the route from the schema history. The route has no target if the target must come
// from Locate.
func (m *mover) recall(ctx context.Context, from *change.Checkpoint) (r route, err error) {
	origin := cmp.Or(from, m.reference)
	if origin == nil {
		return r, nil
	}
	if err := m.source.CheckDelivered(ctx, origin); err != nil {
		return route{known: origin}, outage(ctx, err)
	}
	past, err := history.Open(m.source.Describe().History(), origin)
	if err != nil {
		return r, err
	}
	if m.source.IsLive(m.start) {
		return route{known: origin, history: past}, nil
	}
	if m.found == nil {
		if m.found, err = m.source.Find(ctx, m.start); err != nil {
			return r, err
		}
	}
	r = route{known: past.Rewind(origin, m.found), history: past}
	if r.known == nil {
		return route{known: origin}, nil
	}
	if m.spec.Source.SchemaFile != "" && !past.BeginsBefore(m.found) { // the schema file describes the stream's start
		return r, nil
	}
	to := *m.found
	if to.Definitions, err = m.source.DefinitionsAt(ctx, &to, r.known); err != nil {
		return r, outage(ctx, err)
	}
	r.to = &to
	return r, nil
}

// outage returns err if it is a lost connection or a cancellation, and otherwise nil.
func outage(ctx context.Context, err error) error {
	if mysqlconn.IsLost(err) || ctx.Err() != nil {
		return err
	}
	return nil
}

func (m *mover) reached(c, d *change.Checkpoint) bool {
	return m.source.Describe().History().Reached(c, d)
}

// try completes a route's checkpoint, and rehearses (dry-runs) the stream from there.
func (m *mover) try(ctx context.Context, from *change.Checkpoint, r route) (step moveStep, verdict pipeline.Verdict, err error) {
	to, origin := *r.to, cmp.Or(from, m.reference)
	rehearsal := pipeline.Rehearsal{Filter: m.spec.Filter}
	if r.history != nil && !m.reached(&to, origin) {
		rehearsal.Later = origin.Definitions
		to.Prepared = m.preparedBefore(to, origin.Prepared)
	}
	r.to, r.notes = &to, consequences(from, &to)
	if step, err = m.follow(ctx, from, r); err != nil {
		return step, verdict, err
	}
	if rehearsal.Later != nil {
		if err := m.spec.Filter.CheckColumnRules(ctx, m.source, []*change.Checkpoint{step.to}); err != nil {
			return step, verdict, stranded(ctx, err)
		}
	}
	rehearsal.From = step.to
	verdict, err = m.source.Rehearse(ctx, rehearsal)
	if errors.Is(err, source.ErrBinlogGap) || errors.Is(err, source.ErrDiverged) && m.source.Server == nil { // the error is in later files
		verdict.Obstacle, err = cmp.Or(verdict.Obstacle, err), nil
	}
	return step, verdict, stranded(ctx, err)
}

// preparedBefore returns the open XA transactions that were prepared before the target of a rewind.
// The stream will not come across their rows again.
func (m *mover) preparedBefore(to change.Checkpoint, open []change.Prepared) []change.Prepared {
	return slices.DeleteFunc(slices.Clone(open), func(xa change.Prepared) bool {
		to.Prepared = []change.Prepared{xa} // tells Passed which server the position belongs to
		return !m.source.Describe().Passed(&to, &change.Transaction{Position: xa.Position, GTID: xa.GTID})
	})
}

func stranded(ctx context.Context, err error) error {
	if err == nil || outage(ctx, err) != nil {
		return err
	}
	return fmt.Errorf("%w: %w", errStranded, err)
}

// judge rejects a move that would stop the stream. If the stream would stop without the move too,
// it only warns.
func (m *mover) judge(ctx context.Context, step moveStep, verdict pipeline.Verdict) (moveStep, error) {
	if obstacle := verdict.Obstacle; obstacle != nil {
		step.notes = append(step.notes, "WARNING: the stream will stop: "+obstacle.Error())
	}
	stop := verdict.Stop
	if stop == nil {
		return step, nil
	}
	if step.from != nil && !errors.Is(stop, pipeline.ErrUnmasked) {
		unmoved, err := m.source.Rehearse(ctx, pipeline.Rehearsal{From: step.from, Filter: m.spec.Filter})
		if err := outage(ctx, err); err != nil {
			return step, err
		}
		if unmoved.Stop != nil && unmoved.Stop.Position == stop.Position {
			step.notes = append(step.notes, "WARNING: with or without this move, the stream will stop: "+stop.Error())
			return step, nil
		}
	}
	unknown, ok := errors.AsType[*pipeline.DefinitionError](stop)
	if !ok {
		return step, stranded(ctx, stop)
	}
	return step, stranded(ctx, fmt.Errorf("the transaction %s has rows of %s, and %w; "+
		"set source.schema_file to a dump of the tables as they were at %s, or choose a later position; or, "+
		"only if the table has not been altered since, add --reread '%[2]s'",
		nameTransaction(&change.Transaction{Position: stop.Position, GTID: stop.GTID}), unknown.Table, unknown.Err, step.to.Position))
}
