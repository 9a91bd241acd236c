package connector

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
)

// Check tests a stream's sources, sinks and folders. It changes nothing, and does
// not disturb a process that runs the stream. What it finds is no error of its own.
func Check(ctx context.Context, config Config) (sinks.Findings, error) {
	return (&Streams{Configs: []Config{config}}).Check(ctx)
}

// Check tests each stream as [Check] does, and whether the rows of one can erase those of
// another. If there are several, a finding's Subject begins with its stream.
func (s *Streams) Check(ctx context.Context) (sinks.Findings, error) {
	specs, err := specsOf(quiet, s.Configs...)
	if err != nil {
		return nil, err
	}
	found, err := admin.Each(ctx, specs, func(ctx context.Context, spec *stream.Spec) ([]sinks.Finding, error) {
		found, err := admin.Check(ctx, spec)
		if len(specs) > 1 {
			for i := range found {
				found[i].Subject = admin.Title(spec) + ", " + found[i].Subject
			}
		}
		return found, err
	})
	return slices.Concat(found, admin.CheckKeys(ctx, specs), checkTwins(splitAll(s.Configs))), err
}

// checkTwins warns of shards that have been given nothing of their own.
func checkTwins(streams []Config) (found sinks.Findings) {
	for i, config := range streams {
		isTwin := func(other Config) bool {
			return other.Shard.Of == config.Shard.Of && reflect.DeepEqual(other.Source, config.Source)
		}
		if twin := slices.IndexFunc(streams[:i], isTwin); twin >= 0 && config.Shard.Name != "" {
			found = append(found, sinks.Finding{
				Level: sinks.LevelWarning, Subject: "stream " + config.Name, Check: "shards",
				Message: "this shard reads the same tables of the same source as shard " + streams[twin].Shard.Name +
					", so each change is sent twice",
				Fix: []string{"give shard " + config.Shard.Name + " its own url or tables"},
			})
		}
	}
	return found
}

// warnOfSharedKeys logs what Check would fail, as a stream can run with it.
func warnOfSharedKeys(ctx context.Context, specs []*stream.Spec, log *slog.Logger) {
	for _, finding := range admin.CheckKeys(ctx, specs) {
		if ctx.Err() == nil {
			log.Warn(finding.Subject+": "+finding.Message, "fix", strings.Join(finding.Fix, "; "))
		}
	}
}

// GrantStatements returns the statements that give the users of the source and of
// snapshot.url, on any host, all that the stream needs.
func GrantStatements(ctx context.Context, config Config) ([]string, error) {
	return besideEach(ctx, config, admin.GrantStatements)
}

// TopicCommands returns the shell commands that create all topics of the stream's
// Kafka sinks. It asks the source for its tables only if their names matter.
func TopicCommands(ctx context.Context, config Config) ([]string, error) {
	return besideEach(ctx, config, admin.TopicCommands)
}

// ACLCommands returns the shell commands that allow the stream's Kafka sinks all that
// they need. It asks the source for its tables only if their names matter.
func ACLCommands(ctx context.Context, config Config) ([]string, error) {
	return besideEach(ctx, config, admin.ACLCommands)
}
