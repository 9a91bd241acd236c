package connector

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/check"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Check tests a stream's sources, sinks and folders. It changes nothing, and does
// not disturb a process that runs the stream. What it finds is no error of its own.
func Check(ctx context.Context, config Config) (found sinks.Findings, err error) {
	err = withStream(config, func(s *stream) error {
		found = s.check(ctx)
		return ctx.Err()
	})
	return found, err
}

func (s *stream) check(ctx context.Context) (all sinks.Findings) {
	add := func(subject string, found sinks.Findings) {
		for _, finding := range found {
			finding.Subject = subject
			all = append(all, finding)
		}
	}
	var tables []*change.Table
	sources := make([]sinks.Findings, len(s.addresses))
	for i, address := range s.addresses {
		result := s.checkServer(ctx, address)
		if sources[i] = result.Findings; tables == nil {
			tables = result.Captured
		}
	}
	destinations, held := make([]sinks.Findings, len(s.sinks)), make([]checkedSink, len(s.sinks))
	for i, sink := range s.sinks {
		destinations[i], held[i] = checkSink(ctx, sink, tables)
	}
	for i, address := range s.addresses {
		if len(sources[i].At(sinks.LevelError)) == 0 {
			s.checkHistory(ctx, address, held, &sources[i])
		}
		add("source "+address.String(), sources[i])
	}
	for i, sink := range s.sinks {
		add("sink "+sink.Name(), destinations[i])
	}
	var state sinks.Findings
	s.checkOrphans(ctx, &state)
	state.CheckFolder("state_dir", s.dir, 0)
	add("state", state)
	return all
}

func (s *stream) checkServer(ctx context.Context, address mysqlconn.Address) check.Result {
	if address.Dir != "" {
		return check.Result{}
	}
	config := s.config.Source
	connections := check.Connections{Streaming: source.StreamConnections, Snapshot: snapshot.Connections(s.config.Snapshot.Readers)}
	if s.config.HTTP != "" {
		connections.Streaming++ // the monitor's
	}
	return check.Server(ctx, check.Stream{
		Dialer: s.options.Dialer(address), TLS: config.TLS, ServerID: config.ServerID, SemiSync: config.SemiSync,
		FailsOver: len(s.addresses) > 1, Tables: config.Tables, ExcludeTables: config.ExcludeTables, Filter: s.filter,
		Connections: connections, LockKeyless: s.config.Snapshot.LockKeyless,
	})
}

// checkedSink tells from where a sink needs the binlog.
type checkedSink struct {
	name string
	// known is false if the sink could not be asked.
	known      bool
	checkpoint *change.Checkpoint
}

func checkSink(ctx context.Context, sink *sink, tables []*change.Table) (found sinks.Findings, held checkedSink) {
	if checker, ok := sink.Sender.(sinks.Checker); ok {
		found = checker.Check(ctx, tables)
	}
	held = checkedSink{name: sink.Name(), known: len(found.At(sinks.LevelError)) == 0}
	if inspector, ok := sink.Sender.(sinks.Inspector); ok && held.known {
		progress, err := inspector.Inspect(ctx)
		if held.checkpoint, held.known = cmp.Or(progress.Fallback, progress.Checkpoint), err == nil; err != nil {
			found.Fail("checkpoint", err.Error())
		}
	}
	return found, held
}

// checkHistory does what a start does before it streams, on a source that has
// passed its other checks.
func (s *stream) checkHistory(ctx context.Context, address mysqlconn.Address, held []checkedSink, found *sinks.Findings) {
	src, err := source.Open(ctx, address, s.options)
	if err != nil {
		found.Fail("binlog", err.Error())
		return
	}
	defer src.Close()
	s.checkRules(ctx, src, held, found)
	for _, sink := range held {
		if sink.checkpoint == nil {
			continue
		}
		about := fmt.Sprintf("sink %s is at %s", sink.name, sink.checkpoint.Position)
		if err := src.CheckResume(ctx, *sink.checkpoint); err != nil {
			found.Fail("checkpoint", about+": "+err.Error())
		} else {
			*found = append(*found, sinks.Finding{Level: sinks.LevelPassed, Check: "checkpoint", Message: about + ", and the binlog goes on from there"})
		}
	}
	if slices.ContainsFunc(held, func(sink checkedSink) bool { return !sink.known || sink.checkpoint != nil }) {
		return
	}
	start, err := source.ParseStart(s.config.Source.Start)
	if err == nil {
		err = src.CheckStart(ctx, start)
	}
	if err != nil {
		found.Fail("start", "source.start: "+err.Error())
	}
	if path := s.config.Source.SchemaFile; path != "" {
		if _, err := os.Stat(path); err != nil {
			found.Fail("start", "source.schema_file: "+err.Error(), "name a file of CREATE statements, or remove the key")
		}
	}
	found.Pass("start", "there is no checkpoint yet, and the stream can begin at "+cmp.Or(s.config.Source.Start, "latest"))
}
