package kafka

import (
	"context"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/preflight"
)

// Check implements sinks.Checker.
func (s *KafkaSender) Check(ctx context.Context, tables []*change.Table) (found sinks.Findings) {
	c := &s.sink.config
	s.sink.preflight().Check(ctx, s.sink.checkRoutes(tables, &found), &found)
	found.CheckEncoding(ctx, &c.Encoding)
	if c.Fallback.MaxSize > 0 {
		found.CheckFolder("fallback.dir", s.sink.fallbackDir(), c.Fallback.MaxSize)
	} else if s.sink.env.SemiSync {
		found.Warn("semi-sync", "without a fallback, commits on the source wait whenever Kafka is unavailable", "fallback.max_size: 4GiB")
	}
	if warning, fix := s.sink.outdatedFallback(); warning != "" {
		found.Warn("fallback", warning, fix)
	}
	return found
}

// TopicCommands returns the shell commands that create the sink's topics, except those
// named by outbox events.
func (s *KafkaSender) TopicCommands(tables func() ([]change.TableName, error)) ([]string, error) {
	return s.sink.preflight().TopicCommands(tables)
}

// ACLCommands returns the shell commands that grant the sink its permissions, or on MSK with IAM
// the lines of a policy. If the topics share a prefix, the grants also cover future tables.
func (s *KafkaSender) ACLCommands(tables func() ([]change.TableName, error)) ([]string, error) {
	return s.sink.preflight().ACLCommands(tables)
}

func (s *sink) preflight() *preflight.Sink {
	return &preflight.Sink{
		Brokers: s.brokers, Topics: s.topics, State: s.state, TransactionalID: s.txn.TransactionalID,
		AcceptLostTopics: s.config.AcceptLostTopics, Rewrites: len(s.config.TopicRewrites) > 0, Tables: s.env.Tables,
		ReadsBack: s.env.ReadsBack, Truncates: s.config.Debezium.Truncates && !s.config.Debezium.Flatten,
	}
}

// checkRoutes checks that each table can be routed, and returns the tables' names.
func (s *sink) checkRoutes(tables []*change.Table, found *sinks.Findings) (names []change.TableName) {
	for _, table := range tables {
		names = append(names, table.TableName)
		if err := s.layout.CheckTable(table); err != nil {
			found.Fail("routes", err.Error())
		}
		if !s.layout.OutboxTables.Has(table.TableName) {
			found.CheckSchema(&s.config.Encoding, table)
		}
	}
	if tables != nil {
		names = append([]change.TableName{}, names...) // not nil: the list is known to be empty
		for i, route := range s.config.Routes {
			found.CheckPatterns(fmt.Sprintf("routes[%d].tables", i), route.Tables, names)
		}
		found.CheckRenames(&s.config.Encoding, tables)
		found.CheckPatterns("outbox.tables", s.config.Outbox.Tables, names)
	}
	return names
}
