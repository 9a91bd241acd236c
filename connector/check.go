package connector

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/sinks"
)

// Check tests a stream's sources, sinks and folders. It changes nothing, and does
// not disturb a process that runs the stream. What it finds is no error of its own.
func Check(ctx context.Context, config Config) (sinks.Findings, error) {
	return beside(ctx, config, admin.Check)
}

// GrantStatements returns the statements that give the source's user, on any host,
// all that the stream needs.
func GrantStatements(ctx context.Context, config Config) ([]string, error) {
	return beside(ctx, config, admin.GrantStatements)
}

// TopicCommands returns the shell commands that create all topics of the stream's
// Kafka sinks. It asks the source for its tables only if their names matter.
func TopicCommands(ctx context.Context, config Config) ([]string, error) {
	return beside(ctx, config, admin.TopicCommands)
}

// ACLCommands returns the shell commands that allow the stream's Kafka sinks all that
// they need. It asks the source for its tables only if their names matter.
func ACLCommands(ctx context.Context, config Config) ([]string, error) {
	return beside(ctx, config, admin.ACLCommands)
}
