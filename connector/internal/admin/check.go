package admin

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/check"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/orphan"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Check tests a stream's sources, sinks and directories. It changes nothing, and does not disturb a
// process that runs the stream. Problems are returned as findings, not as an error.
func Check(ctx context.Context, spec *stream.Spec) (sinks.Findings, error) {
	return stream.WithSinks(spec, func(s *stream.Sinks) (sinks.Findings, error) { return checkAll(ctx, s), ctx.Err() })
}

func checkAll(ctx context.Context, s *stream.Sinks) (all sinks.Findings) {
	add := func(subject string, found sinks.Findings) {
		for _, finding := range found {
			finding.Subject = subject
			all = append(all, finding)
		}
	}
	var tables []*change.Table
	sources := make([]sinks.Findings, len(s.Spec.Addresses))
	for i, address := range s.Spec.Addresses {
		result := checkServer(ctx, s, address)
		sources[i] = result.Findings
		if tables == nil {
			tables = result.Captured
		}
	}
	destinations, held := make([]sinks.Findings, len(s.All)), make([]checkedSink, len(s.All))
	for i, sink := range s.All {
		destinations[i], held[i] = checkSink(ctx, sink, tables)
	}
	for i, address := range s.Spec.Addresses {
		if len(sources[i].At(sinks.LevelError)) == 0 {
			checkHistory(ctx, s, address, held, &sources[i])
		}
		add("source "+address.String(), sources[i])
	}
	add("source.urls", checkURLs(ctx, s.Spec))
	choice, replica := checkSnapshots(ctx, s.Spec, tables)
	add("snapshot", slices.Concat(choice, CheckResync(s, tables)))
	add("verify", checkSchedule(s.Spec, tables))
	if replica != nil {
		add("replica "+s.Spec.Snapshot.Replica.String(), replica)
	}
	for i, sink := range s.All {
		add("sink "+sink.Name(), destinations[i])
	}
	var state sinks.Findings
	orphan.Check(ctx, s, &state)
	checkPause(s, &state)
	state.CheckFolder("state_dir", s.Spec.Dir, 0)
	add("state", state)
	return all
}

func checkServer(ctx context.Context, s *stream.Sinks, address mysqlconn.Address) check.Result {
	if address.Dir != "" {
		return check.Result{}
	}
	connections := check.Connections{Streaming: source.StreamConnections, Snapshot: snapshot.Connections(s.Spec.Snapshot.Readers)}
	if s.Spec.HTTP != "" {
		connections.Streaming++ // the monitor's connection
	}
	return check.Server(ctx, check.Stream{
		Dialer: s.Spec.Source.Dialer(address), TLS: s.Spec.TLS, ServerID: s.Spec.ServerID, SemiSync: s.Spec.Source.SemiSync,
		FailsOver: len(s.Spec.Addresses) > 1, Tables: s.Spec.Filter.Scope.Tables, ExcludeTables: s.Spec.Filter.Scope.Exclude, Filter: s.Spec.Filter,
		Connections: connections, LockKeyless: s.Spec.Snapshot.LockKeyless, Queries: s.Spec.Source.Queries,
	})
}

// checkedSink records the position from which a sink needs the binlog.
type checkedSink struct {
	name string
	// known is false if the sink could not be asked.
	known      bool
	checkpoint *change.Checkpoint
}

func checkSink(ctx context.Context, sink *stream.Sink, tables []*change.Table) (found sinks.Findings, held checkedSink) {
	if checker, ok := sink.Sender.(sinks.Checker); ok {
		found = checker.Check(ctx, tables)
	}
	held = checkedSink{name: sink.Name(), known: len(found.At(sinks.LevelError)) == 0}
	if inspector, ok := sink.Sender.(sinks.Inspector); ok && held.known {
		progress, err := inspector.Inspect(ctx)
		held.checkpoint, held.known = cmp.Or(progress.Fallback, progress.Checkpoint), err == nil
		if err != nil {
			found.Fail("checkpoint", err.Error())
		}
	}
	return found, held
}

// checkHistory runs the checks that a start runs before it streams. The source has passed its other
// checks.
func checkHistory(ctx context.Context, s *stream.Sinks, address mysqlconn.Address, held []checkedSink, found *sinks.Findings) {
	src, err := source.Open(ctx, address, s.Spec.Source)
	if err != nil {
		found.Fail("binlog", err.Error())
		return
	}
	defer src.Close()
	checkRules(ctx, s, src, held, found)
	for _, sink := range held {
		if sink.checkpoint == nil {
			continue
		}
		about := fmt.Sprintf("sink %s is at %s", sink.name, sink.checkpoint.Position)
		if err := src.CheckResume(ctx, *sink.checkpoint); err != nil {
			found.Fail("checkpoint", about+": "+err.Error())
		} else {
			*found = append(*found, sinks.Finding{Level: sinks.LevelPassed, Check: "checkpoint", Message: about +
				", and the stream can resume from there"})
		}
	}
	if slices.ContainsFunc(held, func(sink checkedSink) bool { return !sink.known || sink.checkpoint != nil }) {
		return
	}
	start, err := source.ParseStart(s.Spec.Start)
	if err == nil {
		err = src.CheckStart(ctx, start)
	}
	if err != nil {
		found.Fail("start", "source.start: "+err.Error())
	}
	if path := s.Spec.Source.SchemaFile; path != "" {
		if _, err := os.Stat(path); err != nil {
			found.Fail("start", "source.schema_file: "+err.Error(), "name a file of CREATE statements, or remove the key")
		}
	}
	found.Pass("start", "there is no checkpoint yet, and the stream can begin at "+cmp.Or(s.Spec.Start, "latest"))
}

// checkRules reports the column rules and row filters that would stop the stream, at its start or
// at a table's next row.
func checkRules(ctx context.Context, s *stream.Sinks, src *source.Source, held []checkedSink, found *sinks.Findings) {
	var checkpoints []*change.Checkpoint
	var problems []string
	for _, sink := range held {
		if sink.checkpoint == nil {
			continue
		}
		checkpoints = append(checkpoints, sink.checkpoint)
		for _, doubt := range pipeline.NewCatalog(src.Describe(), sink.checkpoint.Definitions).Doubts(s.Spec.Filter) {
			problems = append(problems, doubt.Error())
		}
	}
	if err := s.Spec.Filter.CheckColumnRules(ctx, src, checkpoints); err != nil {
		problems = append(problems, strings.Split(err.Error(), "\n")...)
	}
	slices.Sort(problems)
	for _, problem := range slices.Compact(problems) {
		found.Fail("column rules", problem)
	}
	if err := s.Spec.Filter.CheckRowFilters(src, checkpoints); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			found.Fail("row filters", line)
		}
	}
}
