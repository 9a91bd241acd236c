package connector

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/check"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// GrantStatements returns the statements that give the source's user, on any host,
// all that the stream needs.
func GrantStatements(_ context.Context, config Config) (statements []string, err error) {
	err = withStream(config, func(s *stream) error {
		for _, address := range s.addresses {
			if address.Dir != "" {
				return errors.New("a file:// source has no user")
			}
			for _, statement := range check.Grants(check.Account(address.User, "%"), config.Source.Tables, config.Snapshot.LockKeyless) {
				if !slices.Contains(statements, statement) {
					statements = append(statements, statement)
				}
			}
		}
		return nil
	})
	return statements, err
}

// TopicCommands returns the shell commands that create all topics of the stream's
// Kafka sinks. It asks the source for its tables only if their names matter.
func TopicCommands(ctx context.Context, config Config) ([]string, error) {
	return provision(ctx, config, provisioned.TopicCommands)
}

// ACLCommands returns the shell commands that allow the stream's Kafka sinks all that
// they need. It asks the source for its tables only if their names matter.
func ACLCommands(ctx context.Context, config Config) ([]string, error) {
	return provision(ctx, config, provisioned.ACLCommands)
}

// provisioned is a sender whose destination an administrator may have to prepare.
type provisioned interface {
	TopicCommands(tables func() ([]change.TableName, error)) ([]string, error)
	ACLCommands(tables func() ([]change.TableName, error)) ([]string, error)
}

func provision(ctx context.Context, config Config,
	list func(provisioned, func() ([]change.TableName, error)) ([]string, error),
) (commands []string, err error) {
	err = withStream(config, func(s *stream) error {
		for _, sink := range s.sinks {
			if sender, ok := sink.Sender.(provisioned); ok {
				more, err := list(sender, func() ([]change.TableName, error) { return s.capturedTables(ctx) })
				if commands = append(commands, more...); err != nil {
					return sink.explain(err)
				}
			}
		}
		if commands == nil {
			return errors.New("the stream has no Kafka sink")
		}
		return nil
	})
	return commands, err
}
