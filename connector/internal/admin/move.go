package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/capture"
	"github.com/millrace-cdc/millrace/connector/internal/check"
	"github.com/millrace-cdc/millrace/connector/internal/orphan"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/history"
)

// Move is connector.Move.
type Move struct {
	To                         string
	Sinks, Reread, ForgetNames []string
}

// MovePlan describes what a Move would do. Nothing changes until Apply.
type MovePlan struct {
	steps []moveStep
	// relocates is true if the move goes to a new position, which makes the record of the last stop
	// obsolete.
	relocates bool
}

type moveStep struct {
	sink     string
	from, to *change.Checkpoint
	notes    []string
}

// PlanMove plans a move. It does not disturb a running stream.
func PlanMove(ctx context.Context, spec *stream.Spec, move Move) (*MovePlan, error) {
	return stream.WithSinks(spec, func(s *stream.Sinks) (*MovePlan, error) { return planMove(ctx, s, move) })
}

func planMove(ctx context.Context, s *stream.Sinks, move Move) (_ *MovePlan, err error) {
	mover := mover{spec: s.Spec, Move: move, next: strings.EqualFold(move.To, "next")}
	mover.start, err = source.ParseStart(move.To)
	if err != nil && !mover.next {
		return nil, &problem.ConfigError{Key: "position", Err: fmt.Errorf("%w; or write next", err)}
	}
	for _, name := range move.Sinks {
		if !slices.ContainsFunc(s.All, func(sink *stream.Sink) bool { return sink.Name() == name }) {
			return nil, &problem.ConfigError{Key: "sinks", Err: fmt.Errorf("no sink is named %q", name)}
		}
	}
	progress, err := inspect(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := checkFallbacksAreHere(s, progress); err != nil {
		return nil, err
	}
	var movable []SinkProgress
	for i, sink := range s.All {
		mover.reference = cmp.Or(mover.reference, progress[i].Fallback, progress[i].Checkpoint)
		if _, prints := sink.Config.(*stream.StdoutConfig); !prints && (len(move.Sinks) == 0 || slices.Contains(move.Sinks, sink.Name())) {
			movable = append(movable, progress[i])
		}
	}
	if movable == nil {
		return nil, &problem.ConfigError{Key: "sinks", Err: errors.New(
			"standard output keeps no checkpoint to move: name the stream's Kafka or file sink, " +
				"or run with another source.start")}
	}
	if mover.source, err = s.Spec.OpenAny(ctx); err != nil {
		return nil, err
	}
	defer mover.source.Close()
	if mover.start.Snapshot && mover.source.Server == nil {
		return nil, capture.ErrNoTables
	}

	checkpoints := make([]*change.Checkpoint, len(movable))
	for i, sink := range movable {
		checkpoints[i] = cmp.Or(sink.Fallback, sink.Checkpoint)
		if checkpoints[i] == nil && (mover.next || move.To == "") {
			return nil, fmt.Errorf("sink %s: it has no checkpoint yet", sink.Name)
		}
	}
	if mover.next {
		if mover.skip, err = mover.chooseSkip(ctx, movable, checkpoints); err != nil {
			return nil, err
		}
	}

	plan := &MovePlan{relocates: !mover.next && move.To != ""}
	var planned moveStep
	for i, sink := range movable {
		if i == 0 || !alike(checkpoints[i-1], checkpoints[i]) { // planning reads the binlog
			if planned, err = mover.plan(ctx, checkpoints[i]); err != nil {
				return nil, fmt.Errorf("sink %s: %w", sink.Name, err)
			}
		}
		step := moveStep{sink: sink.Name, from: checkpoints[i], to: planned.to, notes: slices.Clone(planned.notes)}
		if sink.Fallback != nil {
			step.notes = append(step.notes, "first delivers the changes in its fallback")
		}
		if checkpoints[i] == nil {
			step.notes = append(step.notes, orphan.Warnings(ctx, s)...)
		}
		plan.steps = append(plan.steps, step)
	}
	return plan, nil
}

// alike reports whether one plan serves two checkpoints.
func alike(a, b *change.Checkpoint) bool {
	if a == nil || b == nil {
		return a == b
	}
	for range a.Definitions.Since(b.Definitions) {
		return false
	}
	return samePlace(a, b) && a.Server == b.Server && a.Position == b.Position && len(a.Prepared)+len(b.Prepared) == 0
}

type mover struct {
	spec *stream.Spec
	Move
	source *source.Source
	// To is parsed into one of these two.
	next  bool
	start source.Start
	// found is the checkpoint of start without table definitions. located is the same with the
	// definitions from the server or the schema file. Each is looked up once for all sinks.
	found, located *change.Checkpoint
	// reference is the checkpoint of any sink. A sink with no checkpoint takes its schema history.
	reference *change.Checkpoint
	// skip is the transaction that "next" skips.
	skip skip
}

func (m *mover) plan(ctx context.Context, from *change.Checkpoint) (moveStep, error) {
	if m.To != "" && !m.next {
		return m.relocate(ctx, from)
	}
	past, err := history.Open(m.source.Describe().History(), from)
	if err != nil {
		return moveStep{}, err
	}
	r := route{to: from, history: past, known: from}
	if m.next {
		if r.to, r.notes, err = m.passSkipped(ctx, from); err != nil {
			return moveStep{}, err
		}
	}
	return m.follow(ctx, from, r)
}

// route is a sink's target checkpoint, and the way to get the table definitions there.
type route struct {
	to    *change.Checkpoint
	notes []string
	// known is the checkpoint nearest to the target whose definitions the stream knows, or nil.
	// history is positioned at known. It is nil if the stream's past belongs to another binlog.
	known   *change.Checkpoint
	history *history.History
}

// follow applies the Move's other options to a route's checkpoint.
func (m *mover) follow(ctx context.Context, from *change.Checkpoint, r route) (step moveStep, err error) {
	to := *r.to
	to.Seq = 1
	if from != nil {
		to.Snapshot = from.Snapshot
	}
	step = moveStep{from: from, to: &to, notes: r.notes}
	if m.start.Snapshot {
		step.notes = append(step.notes, "takes a new snapshot of all tables; "+
			"rows deleted in the meantime stay at the sink until `millrace verify --repair`")
		err = m.spec.RestartSnapshot(&to, from)
	}
	if len(m.Reread) > 0 && err == nil {
		err = m.reread(ctx, &step, r.history)
	}
	if err == nil {
		err = m.carryRules(ctx, &step, r)
	}
	if err == nil && r.history != nil {
		r.history.Jump(r.known, &to)
		to.Definitions = r.history.Stored()
	}
	return step, err
}

func (m *mover) reread(ctx context.Context, step *moveStep, past *history.History) error {
	patterns, err := change.ParsePatterns(m.Reread...)
	if err != nil {
		return &problem.ConfigError{Key: "reread", Err: err}
	}
	definitions, tables, touched, err := m.source.Reread(ctx, step.to, func(name change.TableName) bool {
		return patterns.Match(name.String()) && (!source.IsSystemDatabase(name.Database) || m.spec.Filter.Table(name))
	})
	if err != nil {
		return err
	}
	if len(tables) == 0 {
		return fmt.Errorf("the server has no table that matches %s", strings.Join(m.Reread, ", "))
	}
	if past != nil {
		for name, text := range definitions.Since(step.to.Definitions) {
			past.RememberAt(step.to, name, text)
		}
	}
	step.to.Definitions = definitions
	step.notes = append(step.notes, "takes the current definition of "+check.ListTables(tables))
	if len(touched) > 0 {
		step.notes = append(step.notes, "WARNING: DDL on "+check.ListTables(touched)+" follows this position, "+
			"so the current definition may give earlier rows the wrong names or values")
	}
	return nil
}

// consequences describes which changes a destination would miss or get twice.
func consequences(from, to *change.Checkpoint) (notes []string) {
	switch {
	case from == nil:
		return []string{"has no checkpoint yet, and starts there"}
	case !from.GTIDs.IsZero() && !to.GTIDs.IsZero():
		if skipped := beyond(to.GTIDs, from.GTIDs); skipped != "" {
			notes = append(notes, "SKIPS the transactions "+skipped)
		}
		if repeated := beyond(from.GTIDs, to.GTIDs); repeated != "" {
			notes = append(notes, "REPEATS the transactions "+repeated+", as far as the server has them")
		}
	case from.Server != to.Server:
		notes = append(notes, "moves to another server without GTIDs, so it may SKIP or REPEAT any change")
	case from.Position.Compare(to.Position) < 0:
		notes = append(notes, fmt.Sprintf("SKIPS the changes from %s to %s", from.Position, to.Position))
	case from.Position.Compare(to.Position) > 0:
		notes = append(notes, fmt.Sprintf("REPEATS the changes from %s to %s", to.Position, from.Position))
	}
	if from.Partial != nil {
		notes = append(notes, fmt.Sprintf("forgets that part of the transaction at %s is already delivered", from.Partial.Position))
	}
	if dropped := len(from.Prepared) - len(to.Prepared); dropped > 0 {
		notes = append(notes, fmt.Sprintf("forgets %d prepared XA transactions", dropped))
	}
	if len(notes) == 0 {
		return []string{"skips and repeats nothing"}
	}
	return notes
}

// beyond describes what is in set and not in base, or is empty.
func beyond(set, base change.GTIDSet) string {
	if base.ContainsAll(set) {
		return ""
	}
	return fmt.Sprintf("after %s up to %s", set.Intersection(base), set)
}

// String describes, for the operator, what would be skipped or repeated.
func (p *MovePlan) String() string {
	var text strings.Builder
	for _, step := range p.steps {
		fmt.Fprintf(&text, "sink %s\n  from  %s\n  to    %s\n", step.sink, source.DescribeCheckpoint(step.from), source.DescribeCheckpoint(step.to))
		for _, note := range step.notes {
			fmt.Fprintf(&text, "  %s\n", note)
		}
	}
	return text.String()
}

// Apply takes ownership of the stream, as a run does, and stores the new checkpoints. It fails if a
// sink's checkpoint has moved since the plan was made.
func (p *MovePlan) Apply(ctx context.Context, spec *stream.Spec) (err error) {
	s, err := stream.NewSinks(spec)
	if err != nil {
		return err
	}
	defer func() { err = problem.Join(err, s.Stop()) }()
	s.All = slices.DeleteFunc(s.All, func(sink *stream.Sink) bool {
		return !slices.ContainsFunc(p.steps, func(step moveStep) bool { return step.sink == sink.Name() })
	})
	if err := s.Start(ctx); err != nil {
		return err
	}
	for i, sink := range s.All {
		if !samePlace(p.steps[i].from, sink.Held) {
			return sink.Explain(errors.New("its checkpoint has moved since the plan was made; " +
				"pause or stop the stream, and try again"))
		}
	}
	if err := s.Flush(ctx); err != nil {
		return err
	}
	for i, sink := range s.All {
		to := *p.steps[i].to
		if sink.Held != nil {
			to.Seq = sink.Held.Seq + 1
		}
		if err := sink.Send(ctx, &change.Batch{Checkpoint: &to}); err != nil {
			return err
		}
	}
	if p.relocates {
		if err := stream.RemoveStopRecord(s.Spec.Dir); err != nil {
			return err
		}
	}
	return s.Flush(ctx)
}

// samePlace ignores Seq, which a sink increases when it starts while its destination is
// unavailable.
func samePlace(a, b *change.Checkpoint) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Reached(b) && b.Reached(a) && bytes.Equal(a.Snapshot, b.Snapshot)
}
