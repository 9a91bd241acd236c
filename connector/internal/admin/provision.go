package admin

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/check"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// GrantStatements returns the GRANT statements that the users of the source and of snapshot.url
// need, for any host.
func GrantStatements(_ context.Context, spec *stream.Spec) (statements []string, err error) {
	add := func(more []string) {
		for _, statement := range more {
			if !slices.Contains(statements, statement) {
				statements = append(statements, statement)
			}
		}
	}
	for _, address := range spec.Addresses {
		if address.Dir != "" {
			return nil, errors.New("a file:// source has no user")
		}
		add(check.Grants(check.Account(address.User, "%"), spec.Filter.Scope.Tables, spec.Snapshot.LockKeyless))
	}
	if replica := spec.Snapshot.Replica; replica != nil {
		add(check.ReplicaGrants(check.Account(replica.User, "%"), spec.Filter.Scope.Tables))
	}
	return statements, nil
}

// TopicCommands returns the shell commands that create all topics of the stream's Kafka sinks. It
// lists the source's tables only if the topics depend on their names.
func TopicCommands(ctx context.Context, spec *stream.Spec) ([]string, error) {
	return provision(ctx, spec, provisioned.TopicCommands)
}

// ACLCommands returns the shell commands that create the ACLs that the stream's Kafka sinks need.
// It lists the source's tables only if the topics depend on their names.
func ACLCommands(ctx context.Context, spec *stream.Spec) ([]string, error) {
	return provision(ctx, spec, provisioned.ACLCommands)
}

// provisioned is a sender whose destination an administrator may have to prepare.
type provisioned interface {
	TopicCommands(tables func() ([]change.TableName, error)) ([]string, error)
	ACLCommands(tables func() ([]change.TableName, error)) ([]string, error)
}

func provision(ctx context.Context, spec *stream.Spec,
	list func(provisioned, func() ([]change.TableName, error)) ([]string, error),
) ([]string, error) {
	return stream.WithSinks(spec, func(s *stream.Sinks) (commands []string, err error) {
		for _, sink := range s.All {
			if sender, ok := sink.Sender.(provisioned); ok {
				more, err := list(sender, func() ([]change.TableName, error) { return s.Spec.CapturedTables(ctx) })
				commands = append(commands, more...)
				if err != nil {
					return commands, sink.Explain(err)
				}
			}
		}
		if commands == nil {
			return nil, errors.New("the stream has no Kafka sink")
		}
		return commands, nil
	})
}
