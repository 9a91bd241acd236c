package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-cdc/millrace/connector/internal/capture"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/connector/internal/verify"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// VerifyOptions are those of connector.VerifyOptions.
type VerifyOptions struct {
	Tables             []string
	Sink               string
	Repair, SoleWriter bool
	FromSource         bool
	Timeout            time.Duration
	// Streams holds the other shards of the stream's file, and may hold unrelated streams too.
	Streams []*stream.Spec
	// Only, if set, stands in place of Tables.
	Only []change.TableName
}

// Verify verifies each Kafka sink. On error, it still returns the results of the finished sinks.
func Verify(ctx context.Context, spec *stream.Spec, options VerifyOptions) (results []verify.Result, err error) {
	s, err := stream.NewSinks(spec)
	if err != nil {
		return nil, err
	}
	defer func() { err = problem.Join(err, s.Stop()) }()
	defer context.AfterFunc(ctx, s.EndWaits)()

	for i, sinkConfig := range spec.Sinks {
		sink, isKafka := sinkConfig.(*kafka.Config)
		if !isKafka || options.Sink != "" && options.Sink != sink.Name {
			continue
		}
		found, err := verifySink(ctx, s, s.All[i], sink, options)
		if err != nil {
			return results, s.All[i].Explain(cmp.Or(ctx.Err(), err))
		}
		results = append(results, found...)
	}
	if results == nil && options.Sink != "" {
		return nil, &problem.ConfigError{Key: "sinks", Err: fmt.Errorf("no Kafka sink is named %q", options.Sink)}
	} else if results == nil {
		return nil, &problem.ConfigError{Key: "sinks", Err: errors.New("only the topics of a Kafka sink can be verified, and there is none")}
	}
	return results, nil
}

// newVerifier takes a Kafka sink. The result lacks the source.
func newVerifier(s *stream.Sinks, sender *stream.Sink, timeout time.Duration) (v *verify.Verifier, err error) {
	config := sender.Config.(*kafka.Config)
	v = &verify.Verifier{
		Filter: s.Spec.Filter, MaxRowsPerSecond: s.Spec.Snapshot.MaxRowsPerSecond, Sink: config, Encoder: sender.NewEncoder(),
		Patience: cmp.Or(timeout, 30*time.Second), Log: s.Spec.Log.With("sender", config.Name), Inspect: inspectWithRequests(s, sender),
	}
	if v.Decoder, err = config.NewDecoder(); err == nil {
		v.Reader, err = config.NewReader(s.Env(config.Name))
	}
	return v, err
}

// CheckVerifiable fails for a sink whose topics cannot be compared with their tables.
func CheckVerifiable(sink sinks.Config, repair bool) error {
	config, isKafka := sink.(*kafka.Config)
	if !isKafka {
		return errors.New("it is no Kafka sink")
	}
	needed := []string{"insert", "update", "delete"}
	if repair {
		needed = append(needed, "snapshot")
	}
	_, err := config.NewDecoder()
	if err = cmp.Or(err, lacksOperation(config.Operations, needed...)); err != nil {
		return fmt.Errorf("its topics cannot be compared with their tables: %w", err)
	}
	return nil
}

func verifySink(ctx context.Context, s *stream.Sinks, sender *stream.Sink, config *kafka.Config, options VerifyOptions) ([]verify.Result, error) {
	if err := CheckVerifiable(config, options.Repair); err != nil {
		return nil, err
	}
	v, err := newVerifier(s, sender, options.Timeout)
	if err != nil {
		return nil, err
	}
	v.SoleWriter = options.SoleWriter
	if v.Siblings, err = siblingsOf(s.Spec, config.Name, options.Streams); err != nil {
		return nil, err
	}
	if options.Repair {
		v.Post = func(ctx context.Context, request snapshot.Request) error {
			_, err := snapshot.Post(ctx, s.Mailboxes()[0], request)
			return err
		}
		if v.Others, err = otherTargets(s, sender); err != nil {
			return nil, err
		}
	}

	progress, _, err := v.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	if progress.Checkpoint == nil {
		return nil, errors.New("it has no checkpoint, so the stream has never delivered to it")
	}
	src, err := openFollowed(ctx, s, progress.Checkpoint)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	v.Server = src.Server
	if !options.FromSource {
		v.Replica = s.Spec.Replica(src.Server)
	}
	if v.Captured, err = s.Spec.Filter.CapturedOn(ctx, src.Server.Dial); err != nil {
		return nil, err
	}
	tables, err := s.Spec.Filter.ChooseTables(slices.Clone(v.Captured), options.Tables)
	if err != nil {
		return nil, err
	}
	if options.Only != nil {
		tables = options.Only
	}
	if options.SoleWriter {
		if err := checkSoleWriter(v, tables); err != nil {
			return nil, err
		}
	}
	results, err := v.Run(ctx, tables)
	return results, explainDenial(err)
}

func explainDenial(err error) error {
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("%w; verify and resync need the ACL Read on the data topics, although streaming does not", err)
	}
	return err
}

// inspectWithRequests returns verify.Verifier.Inspect. Repair requests wait in the first mailbox.
// That mailbox may belong to another sink, which must be inspected before it shows them.
func inspectWithRequests(s *stream.Sinks, sender *stream.Sink) func(context.Context) (sinks.Progress, map[string][]byte, error) {
	own := sender.Sender.(sinks.Inspector)
	first, _ := s.Mailboxes()[0].(sinks.Inspector)
	return func(ctx context.Context) (sinks.Progress, map[string][]byte, error) {
		if first != nil && first != own {
			if _, err := first.Inspect(ctx); err != nil {
				s.Spec.Log.Warn("cannot read the requests stored at the first sink; not waiting for repairs", "error", err)
				first = nil
			}
		}
		requests := s.Requests() // also before the checkpoint, for the reason in storedSnapshots
		progress, err := own.Inspect(ctx)
		maps.Copy(requests, s.Requests())
		return progress, requests, err
	}
}

// otherTargets returns the sinks other than sender. A repair goes to all of them too.
func otherTargets(s *stream.Sinks, sender *stream.Sink) (targets []verify.Target, err error) {
	for _, other := range s.All {
		if other == sender {
			continue
		}
		target := verify.Target{Encoder: other.NewEncoder()}
		if config, isKafka := other.Config.(*kafka.Config); isKafka {
			target.Name = config.Name
			if target.Reader, err = config.NewReader(s.Env(config.Name)); err != nil {
				return nil, err
			}
			target.Decoder, _ = config.NewDecoder() // nil for a format that verify cannot decode
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// siblingsOf returns verify.Verifier.Siblings.
func siblingsOf(own *stream.Spec, sink string, streams []*stream.Spec) (_ verify.Shards, err error) {
	siblings := verify.Shards{}
	for _, shard := range streams {
		if shard.Shard.Of != own.Shard.Of || shard.Shard == own.Shard {
			continue
		}
		for _, config := range shard.Sinks {
			if config, isKafka := config.(*kafka.Config); isKafka && config.Name == sink {
				if siblings[shard.Shard.Name], err = config.NewReader(sinks.Env{Stream: shard.Name, Log: shard.Log}); err != nil {
					return nil, err
				}
			}
		}
	}
	return siblings, nil
}

// checkSoleWriter prevents one shard from deleting another shard's rows as if they were its own.
func checkSoleWriter(v *verify.Verifier, tables []change.TableName) error {
	for _, target := range append([]verify.Target{{Name: v.Sink.Name, Reader: v.Reader}}, v.Others...) {
		for _, table := range tables {
			if target.Reader != nil && verify.MeetsShards(target.Reader, table) {
				return fmt.Errorf("with unique_keys, all shards write the keys of %s to one topic of sink %s, "+
					"so no shard is the sole writer: verify without --sole-writer", table, target.Name)
			}
		}
	}
	return nil
}

// openFollowed opens the source that a checkpoint belongs to. Only that server's tables can be
// matched to a position in the stream.
func openFollowed(ctx context.Context, s *stream.Sinks, at *change.Checkpoint) (*source.Source, error) {
	return s.Spec.OpenFirst(ctx, func(_ mysqlconn.Address, src *source.Source) error {
		switch {
		case src.Server == nil:
			return capture.ErrNoTables
		case src.Describe().Identity != at.Server:
			return errors.New("this is not the server that the stream last read; run the stream first")
		}
		return nil
	})
}
