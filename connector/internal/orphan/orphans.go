// Package orphan finds the checkpoints and fallbacks that a change to a stream's sinks
// would leave behind, and carries them over or drops them.
package orphan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
)

// ErrOrphaned means that a change to the sinks would leave a checkpoint or a fallback behind.
// [PlanCarry] and [PlanDrop] resolve it.
var ErrOrphaned = errors.New("a sink's state would be left behind")

var errNoSurvey = errors.New("cannot look for the state of former sinks")

// An orphan is stream state that no configured sink owns.
//
// An orphan stops the stream if its fallback holds changes, or if it has an heir. An heir is a sink
// of the same type with no checkpoint, which would otherwise start from scratch. There is no other
// way to tell a renamed sink from a new one.
type orphan struct {
	sinks.Resident
	// fallback is the checkpoint of its fallback, if the fallback holds changes.
	fallback *change.Checkpoint
	// finder is a configured sink that can reach the orphan's destination. It may be nil.
	finder *stream.Sink
	// heir is the finder, if the finder may inherit the state.
	heir *stream.Sink
}

// homeOf returns the zero Home for a sink that is not a sinks.Carrier.
func homeOf(s *stream.Sink) sinks.Home {
	if carrier, ok := s.Sender.(sinks.Carrier); ok {
		return carrier.Home()
	}
	return sinks.Home{}
}

// homes lists where the configured sinks keep their state.
func homes(s *stream.Sinks) (homes []sinks.Home) {
	for _, sink := range s.All {
		if home := homeOf(sink); home.Type != "" {
			homes = append(homes, home)
		}
	}
	return homes
}

func fallbackDir(s *stream.Sinks, home sinks.Home) string {
	return cmp.Or(home.Fallback, filepath.Join(s.Spec.SinkDir(home.Sink), "fallback"))
}

// userOf returns the configured sink that uses a fallback directory, or nil.
func userOf(s *stream.Sinks, fallback string) *stream.Sink {
	for _, sink := range s.All {
		if home := homeOf(sink); home.Type == "kafka" && fallbackDir(s, home) == fallback {
			return sink
		}
	}
	return nil
}

// StartSinks is Sinks.Start for a run, and also refuses to leave state behind. It does not search
// the destination of a sink that starts with a checkpoint in its previous place.
func StartSinks(ctx context.Context, s *stream.Sinks) error {
	if len(homes(s)) == 0 { // a trial run to standard output does not count as removing the sinks
		return s.Start(ctx)
	}
	if err := s.LockDir(); err != nil {
		return err
	}
	known, err := loadRoster(s.Spec.Dir)
	if err != nil {
		return err
	}
	if startErr := s.StartSenders(ctx); startErr != nil {
		// A sink that finds the state topic or fallback of its former name fails without useful
		// advice, so prefer the orphan's error.
		orphans, _ := findOrphans(ctx, s, known, s.All)
		return cmp.Or(refuse(s, orphans, known), startErr)
	}
	unsure := slices.DeleteFunc(slices.Clone(s.All), func(sink *stream.Sink) bool { return sink.Held != nil && !known.hasMoved(homeOf(sink)) })
	if err := awaitVerdict(ctx, s, known, unsure); err != nil {
		return err
	}
	if err := refuseUnsharded(ctx, s); err != nil {
		return err
	}
	if now := known.running(homes(s)); !now.equal(known) {
		if err := now.save(s.Spec.Dir); err != nil {
			s.Spec.Log.Warn("cannot record where the sinks keep their state; "+
				"a later change to a sink's dir may go unnoticed", "error", err)
		}
	}
	return nil
}

// awaitVerdict retries while a destination is unavailable, as a start does.
func awaitVerdict(ctx context.Context, s *stream.Sinks, known roster, finders []*stream.Sink) error {
	for {
		orphans, err := findOrphans(ctx, s, known, finders)
		if refusal := refuse(s, orphans, known); refusal != nil || !errors.Is(err, errNoSurvey) {
			return cmp.Or(refusal, err)
		}
		s.Spec.Log.Warn("a sink has no checkpoint; waiting for its destination, to check for one under a former name", "error", err)
		if !backoff.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
}

// hasMoved reports whether a sink had its checkpoint elsewhere when it last ran.
func (r roster) hasMoved(home sinks.Home) bool {
	return slices.ContainsFunc(r.Sinks, func(was sinks.Home) bool { return was.Sink == home.Sink && !sameSink(was, home) })
}

// findOrphans searches the fallbacks in the roster, and the destinations of finders. On error, it
// still returns what it has found.
func findOrphans(ctx context.Context, s *stream.Sinks, known roster, finders []*stream.Sink) (orphans []orphan, errs error) {
	for _, finder := range finders {
		found, err := survey(ctx, s, known, finder)
		errs = problem.Join(errs, finder.Explain(err))
		for _, o := range found {
			i := slices.IndexFunc(orphans, func(other orphan) bool { return other.Home == o.Home })
			switch {
			case i < 0:
				orphans = append(orphans, o)
			case orphans[i].heir == nil || o.heir != nil && o.heir.Name() == o.Sink:
				orphans[i] = o
			}
		}
	}
	for _, home := range known.all() {
		found := slices.ContainsFunc(orphans, func(o orphan) bool { return sameSink(o.Home, home) })
		if home.Type == "kafka" && userOf(s, fallbackDir(s, home)) == nil && !found {
			orphans = append(orphans, orphanAt(s, home))
		}
	}
	for i, o := range orphans {
		if user := userOf(s, fallbackDir(s, o.Home)); o.Type != "kafka" || user != nil && user != o.heir {
			continue
		}
		if summary, err := filedump.List(fallbackDir(s, o.Home)); err == nil {
			orphans[i].fallback = summary.Checkpoint
		} else if !errors.Is(err, filedump.ErrNoDump) {
			errs = problem.Join(errs, fmt.Errorf("the fallback of the former sink %s: %w", o.Sink, err))
		}
	}
	return orphans, errs
}

// orphanAt builds an orphan from a home of which only the local part is known. The same sink may
// use another fallback directory by now.
func orphanAt(s *stream.Sinks, home sinks.Home) orphan {
	o := orphan{Resident: sinks.Resident{Home: home}}
	for _, sink := range s.All {
		if sameSink(homeOf(sink), home) {
			o.finder, o.heir, o.Store = sink, sink, homeOf(sink).Store
		}
	}
	return o
}

// survey returns the checkpoints at a sink's destination that no configured sink owns.
func survey(ctx context.Context, s *stream.Sinks, known roster, finder *stream.Sink) (orphans []orphan, err error) {
	carrier, ok := finder.Sender.(sinks.Carrier)
	if !ok {
		return nil, nil
	}
	own := carrier.Home()
	hints := slices.DeleteFunc(known.all(), func(home sinks.Home) bool { return home.Type != own.Type })
	residents, err := carrier.Survey(ctx, hints)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoSurvey, err)
	}
	var heir *stream.Sink
	switch fresh := !slices.ContainsFunc(residents, func(r sinks.Resident) bool { return sameSink(r.Home, own) }); {
	case fresh:
		heir = finder
	case finder.Started && finder.Held == nil:
		return nil, errors.New("it was given a checkpoint while it was starting; start the stream again")
	}
	for _, resident := range residents {
		taken := slices.ContainsFunc(homes(s), func(home sinks.Home) bool { return home.Store == resident.Store })
		// The name comes from the destination, and will be part of a path.
		if stream.IsSafeName(resident.Sink) && (!taken || resident.Store == own.Store && heir != nil) {
			resident.Home = recall(s, resident.Home, known, heir)
			orphans = append(orphans, orphan{Resident: resident, finder: finder, heir: heir})
		}
	}
	return orphans, nil
}

// recall fills in the fields of a home that only a configuration knows. If the roster lacks them,
// it assumes the heir's.
func recall(s *stream.Sinks, home sinks.Home, known roster, heir *stream.Sink) sinks.Home {
	for _, was := range known.all() {
		if was.Store != "" && sameSink(was, home) {
			return was
		}
	}
	if heir == nil {
		return home
	}
	home.TransactionalID = homeOf(heir).TransactionalID
	if summary, err := filedump.List(fallbackDir(s, home)); err != nil || summary.Checkpoint == nil {
		home.Fallback = homeOf(heir).Fallback
	}
	return home
}

// refuse returns an error for each orphan that stops the stream.
func refuse(s *stream.Sinks, orphans []orphan, known roster) (errs error) {
	for _, o := range orphans {
		sharesStore := o.heir != nil && homeOf(o.heir).Store == o.Store
		// A sink that keeps its checkpoint can leave only a fallback behind.
		inherits := o.heir != nil && (o.heir.Name() != o.Sink || !sharesStore) && (sharesStore || !hasSink(known.Removed, o.Home))
		if inherits || o.fallback != nil {
			errs = problem.Join(errs, orphanError(s, o))
		}
	}
	return errs
}

func orphanError(s *stream.Sinks, o orphan) error {
	carry := "Put the sink back in the configuration until its fallback is delivered"
	if o.heir != nil {
		carry = fmt.Sprintf("If sink %s should resume from there, run `millrace position carry %s %s`", o.heir.Name(), o.Sink, o.heir.Name())
	}
	return fmt.Errorf("%w: sink %s has %s, which no sink uses now. %s; "+
		"or discard that state with `millrace position drop %s`",
		ErrOrphaned, o.Sink, strings.Join(holdings(s, o), " and "), carry, o.Sink)
}

// holdings describes what an orphan has.
func holdings(s *stream.Sinks, o orphan) (parts []string) {
	switch {
	case o.Checkpoint != nil:
		parts = append(parts, fmt.Sprintf("a checkpoint at %s in %s", o.Checkpoint.Position, o.Store))
	case o.fallback == nil:
		parts = append(parts, "unreadable state in "+cmp.Or(o.Store, s.Spec.SinkDir(o.Sink)))
	}
	if o.fallback != nil {
		parts = append(parts, fmt.Sprintf("undelivered changes up to %s in %s", o.fallback.Position, fallbackDir(s, o.Home)))
	}
	return parts
}

// Check reports the orphans that would stop a run.
func Check(ctx context.Context, s *stream.Sinks, found *sinks.Findings) {
	known, err := loadRoster(s.Spec.Dir)
	if err != nil {
		found.Fail("sinks", err.Error())
		return
	}
	if len(homes(s)) == 0 {
		return
	}
	if err := refuseUnsharded(ctx, s); err != nil {
		found.Fail("start", err.Error())
	}
	orphans, err := findOrphans(ctx, s, known, s.All)
	if err != nil && !errors.Is(err, errNoSurvey) { // the sink's own check reports a destination that fails
		found.Fail("sinks", err.Error())
	}
	for _, o := range orphans {
		if err := refuse(s, []orphan{o}, known); err != nil {
			found.Fail("sinks", err.Error())
		}
	}
}

// Warnings returns Check's findings for a move that gives a sink its first checkpoint. After such a
// move, no run can recognise the sink as a renamed one.
func Warnings(ctx context.Context, s *stream.Sinks) (warnings []string) {
	var found sinks.Findings
	Check(ctx, s, &found)
	for _, finding := range found {
		warnings = append(warnings, "WARNING: "+finding.Message)
	}
	return warnings
}
