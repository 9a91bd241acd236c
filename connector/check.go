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

// Check tests a stream's sources, sinks and directories. It changes nothing, and does not disturb a
// process that runs the stream. Problems are returned as findings, not as an error.
func Check(ctx context.Context, config Config) (sinks.Findings, error) {
	return (&Streams{Configs: []Config{config}}).Check(ctx)
}

// Check tests each stream as [Check] does, and also whether the rows of one stream can erase those
// of another. With several streams, a finding's Subject begins with its stream's name.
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

// checkTwins warns about shards whose source configuration equals that of another shard.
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

// warnOfSharedKeys logs the key clashes that Check reports as errors. They do not stop a stream.
func warnOfSharedKeys(ctx context.Context, specs []*stream.Spec, log *slog.Logger) {
	for _, finding := range admin.CheckKeys(ctx, specs) {
		if ctx.Err() == nil {
			log.Warn(finding.Subject+": "+finding.Message, "fix", strings.Join(finding.Fix, "; "))
		}
	}
}

// GrantStatements returns the GRANT statements that the users of the source and of snapshot.url
// need, for any host.
func GrantStatements(ctx context.Context, config Config) ([]string, error) {
	return besideEach(ctx, config, admin.GrantStatements)
}

// TopicCommands returns the shell commands that create all topics of the stream's Kafka sinks. It
// lists the source's tables only if the topics depend on their names.
func TopicCommands(ctx context.Context, config Config) ([]string, error) {
	return besideEach(ctx, config, admin.TopicCommands)
}

// ACLCommands returns the shell commands that create the ACLs that the stream's Kafka sinks need.
// It lists the source's tables only if the topics depend on their names.
func ACLCommands(ctx context.Context, config Config) ([]string, error) {
	return besideEach(ctx, config, admin.ACLCommands)
}
