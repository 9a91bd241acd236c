package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-cdc/millrace/connector/internal/check"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// Sweeper is the snapshot.Sweeper of a stream that runs.
type Sweeper struct {
	Sinks  *stream.Sinks
	Server *source.Server
}

// Name implements snapshot.Sweeper.
func (s Sweeper) Name(destination int) string { return s.Sinks.All[destination].Name() }

// Mirrors implements snapshot.Sweeper.
func (s Sweeper) Mirrors(destination int, table change.TableName) bool {
	sender, isKafka := s.Sinks.All[destination].Sender.(*kafka.KafkaSender)
	return !isKafka || !sender.IsOutbox(table)
}

// Sweep implements snapshot.Sweeper. It reads through senders of its own, as a command would.
func (s Sweeper) Sweep(ctx context.Context, remover *snapshot.Remover, sweeps []snapshot.Sweep) ([]snapshot.Swept, error) {
	if whyUnswept(s.Sinks.All[remover.Destination]) != nil { // the start has warned of that
		return make([]snapshot.Swept, len(sweeps)), nil
	}
	return stream.WithSinks(s.Sinks.Spec, func(own *stream.Sinks) ([]snapshot.Swept, error) {
		defer context.AfterFunc(ctx, own.EndWaits)()
		sink := own.All[remover.Destination]
		v, err := newVerifier(own, sink, 0)
		if err != nil {
			return nil, sink.Explain(err)
		}
		v.Server = s.Server
		v.Inspect = func(ctx context.Context) (sinks.Progress, map[string][]byte, error) {
			progress, err := sink.Sender.(sinks.Inspector).Inspect(ctx)
			return progress, nil, err
		}
		results, err := v.Sweep(ctx, remover, sweeps)
		// Only resyncs make Read one of the stream's ACLs, so a repair must not wait for it.
		if errors.Is(err, kerr.TopicAuthorizationFailed) && !s.Sinks.Spec.Snapshot.ResyncAfterDDL {
			return slices.Repeat([]snapshot.Swept{{Left: explainDenial(err).Error()}}, len(sweeps)), nil
		}
		return results, sink.Explain(explainDenial(err))
	})
}

// whyUnswept says why a sink gets no deletions from a resync, if it gets none.
func whyUnswept(sink *stream.Sink) error {
	config, isKafka := sink.Config.(*kafka.Config)
	if !isKafka {
		return errors.New("only the topics of a Kafka sink can tell which keys were sent")
	}
	if _, err := config.NewDecoder(); err != nil {
		return err
	}
	return lacksOperation(config.Operations, "delete", "insert")
}

// CheckResync says what snapshot.resync_after_ddl cannot keep right. It asks no server.
func CheckResync(s *stream.Sinks, tables []*change.Table) (found sinks.Findings) {
	if !s.Spec.Snapshot.ResyncAfterDDL {
		return nil
	}
	warn := func(among func(*change.Table) bool, problem string, fix ...string) {
		var names []change.TableName
		for _, table := range tables {
			if among(table) {
				names = append(names, table.TableName)
			}
		}
		if names != nil {
			found.Warn("resync", fmt.Sprintf("%s: %s", problem, check.ListTables(names)), fix...)
		}
	}
	warn(func(t *change.Table) bool { return len(t.Key) == 0 },
		"a table with no key cannot be resynced after DDL, as no message can delete or replace one of its rows", "add a primary key")
	for _, sink := range s.All {
		subject := "sink " + sink.Name()
		if err := whyUnswept(sink); err != nil {
			found.Warn("resync", fmt.Sprintf("%s gets no deletions after TRUNCATE and other DDL that removes rows: %v", subject, err))
		}
		sender, isKafka := sink.Sender.(*kafka.KafkaSender)
		if !isKafka {
			continue
		}
		if err := lacksOperation(sink.Config.(*kafka.Config).Operations, "snapshot"); err != nil {
			found.Warn("resync", fmt.Sprintf("%s gets no rows after DDL that rewrites them: %v", subject, err), "add snapshot to its operations")
		}
		warn(func(t *change.Table) bool { return sender.IsOutbox(t.TableName) },
			subject+" does not resync an outbox table after DDL, as that would send its events again")
		warn(sender.PartitionsByValue, subject+" gets no deletions after DDL for a table whose partition depends on columns outside its key",
			"partition by columns of the key")
	}
	found.Pass("resync", "every table is resynced after DDL that logs no rows")
	return found
}

// lacksOperation fails if a Kafka sink's operations leave out any of those needed.
func lacksOperation(sent []string, needed ...string) error {
	for _, operation := range needed {
		if len(sent) > 0 && !slices.ContainsFunc(sent, func(word string) bool { return strings.EqualFold(strings.TrimSpace(word), operation) }) {
			return fmt.Errorf("the sink's operations setting omits %s", operation)
		}
	}
	return nil
}
