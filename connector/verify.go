package connector

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/verify"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// VerifyOptions say what Verify compares.
type VerifyOptions struct {
	// Tables has patterns as in source.tables. The default is all captured tables.
	Tables []string
	// Sink names a Kafka sink. The default is each of them.
	Sink string
	// Repair asks the stream to send the right rows, and deletions for the extra keys.
	Repair bool
	// SoleWriter vouches that no other stream or program has ever written to the topics.
	// Without it, a key is extra only if the sink is known to have written its last message.
	SoleWriter bool
	// Timeout is how long the stream may stand still while it is waited for. The
	// default is 30 seconds.
	Timeout time.Duration
	// Log defaults to slog.Default(). It gets no keys.
	Log *slog.Logger
}

// Verification is what Verify found of one table at one sink.
type Verification struct {
	Sink  string           `json:"sink"`
	Table change.TableName `json:"table"`
	Topic string           `json:"topic,omitempty"`
	// Verdict is "equal", "different", "unproven", or "skipped" for a table of which
	// no topic can be a copy. Notes give the reason for the last two.
	Verdict string `json:"verdict"`
	// Rows counts the table's. Of those, the topic lacks Missing and has Stale with
	// other values. It has Extra keys that the table lacks.
	Rows    uint64 `json:"rows"`
	Missing uint64 `json:"missing"`
	Stale   uint64 `json:"stale"`
	Extra   uint64 `json:"extra"`
	// These are some of those keys, each a JSON object of its columns, or a string if
	// it cannot be read.
	MissingKeys []json.RawMessage `json:"missing_keys,omitempty"`
	StaleKeys   []json.RawMessage `json:"stale_keys,omitempty"`
	ExtraKeys   []json.RawMessage `json:"extra_keys,omitempty"`
	// Unowned counts the keys that the table lacks and whose last message the sink is not
	// known to have written. They are never deleted, and keep a table from being "equal".
	Unowned     uint64            `json:"unowned"`
	UnownedKeys []json.RawMessage `json:"unowned_keys,omitempty"`
	// Repairs counts the keys that the stream was asked to mend.
	Repairs uint64   `json:"repairs"`
	Notes   []string `json:"notes,omitempty"`
}

// Verify folds topics to the latest row for each key and compares them with the
// tables, while writes go on. It disturbs no stream that runs, and needs one unless
// nothing has been committed since the last checkpoint. Beside an error, it returns
// the results of the sinks that were finished.
func Verify(ctx context.Context, config Config, options VerifyOptions) (results []Verification, err error) {
	s, err := newStream(config, options.Log)
	if err != nil {
		return nil, err
	}
	defer func() { err = together(err, s.stop()) }()
	defer context.AfterFunc(ctx, func() { close(s.stopping) })()

	for i, sinkConfig := range config.Sinks {
		sink, isKafka := sinkConfig.(*kafka.Config)
		if !isKafka || options.Sink != "" && options.Sink != sink.Name {
			continue
		}
		found, err := s.verify(ctx, s.sinks[i], sink, options)
		if err != nil {
			return results, s.sinks[i].explain(cmp.Or(ctx.Err(), err))
		}
		for _, result := range found {
			results = append(results, Verification(result))
		}
	}
	if results == nil && options.Sink != "" {
		return nil, &ConfigError{Key: "sinks", Err: fmt.Errorf("no Kafka sink is named %q", options.Sink)}
	} else if results == nil {
		return nil, &ConfigError{Key: "sinks", Err: errors.New("only the topics of a Kafka sink can be verified, and there is none")}
	}
	return results, nil
}

func (s *stream) verify(ctx context.Context, sender *sink, config *kafka.Config, options VerifyOptions) (_ []verify.Result, err error) {
	v := verify.Verifier{
		Filter: s.filter, MaxRowsPerSecond: s.config.Snapshot.MaxRowsPerSecond, Sink: config, Encoder: sender.NewEncoder(),
		Patience: cmp.Or(options.Timeout, 30*time.Second), Log: s.log.With("sender", config.Name),
		SoleWriter: options.SoleWriter, Inspect: s.inspectWithRequests(sender),
	}
	if v.Decoder, err = config.NewDecoder(); err == nil {
		err = checkOperations(config.Operations, options.Repair)
	}
	if err != nil {
		return nil, fmt.Errorf("its topics are no copies of their tables: %w", err)
	}
	if v.Reader, err = config.NewReader(s.env(config.Name)); err != nil {
		return nil, err
	}
	if options.Repair {
		v.Post = func(ctx context.Context, request snapshot.Request) error {
			_, err := snapshot.Post(ctx, s.mailboxes()[0], request)
			return err
		}
		if v.Others, err = s.otherTargets(sender); err != nil {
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
	src, err := s.openFollowed(ctx, progress.Checkpoint)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	v.Server = src.Server
	if v.Captured, err = s.capturedOn(ctx, src.Server.Dial); err != nil {
		return nil, err
	}
	tables, err := s.chooseTables(slices.Clone(v.Captured), options.Tables)
	if err != nil {
		return nil, err
	}
	results, err := v.Run(ctx, tables)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = fmt.Errorf("%w; to verify, the sink needs the ACL Read on the topics of rows, which a stream does not", err)
	}
	return results, err
}

// inspectWithRequests returns verify.Verifier.Inspect. Repairs wait in the first
// mailbox, which may be another sink's, and which shows them only once inspected.
func (s *stream) inspectWithRequests(sender *sink) func(context.Context) (sinks.Progress, map[string][]byte, error) {
	own := sender.Sender.(sinks.Inspector)
	first, _ := s.mailboxes()[0].(sinks.Inspector)
	return func(ctx context.Context) (sinks.Progress, map[string][]byte, error) {
		if first != nil && first != own {
			if _, err := first.Inspect(ctx); err != nil {
				s.log.Warn("cannot read the requests at the first sink, so repairs are not waited for", "error", err)
				first = nil
			}
		}
		progress, err := own.Inspect(ctx)
		return progress, s.requests(), err
	}
}

// otherTargets returns the sinks beside sender, all of which get its repairs.
func (s *stream) otherTargets(sender *sink) (targets []verify.Target, err error) {
	for i, other := range s.sinks {
		if other == sender {
			continue
		}
		target := verify.Target{Encoder: other.NewEncoder()}
		if config, isKafka := s.config.Sinks[i].(*kafka.Config); isKafka {
			target.Name = config.Name
			if target.Reader, err = config.NewReader(s.env(config.Name)); err != nil {
				return nil, err
			}
			target.Decoder, _ = config.NewDecoder() // nil for a format that cannot be folded
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// checkOperations fails if a Kafka sink leaves out changes that a copy needs.
func checkOperations(sent []string, repair bool) error {
	needed := []string{"insert", "update", "delete"}
	if repair {
		needed = append(needed, "snapshot")
	}
	for _, operation := range needed {
		if len(sent) > 0 && !slices.ContainsFunc(sent, func(word string) bool { return strings.EqualFold(strings.TrimSpace(word), operation) }) {
			return fmt.Errorf("operations lacks %s", operation)
		}
	}
	return nil
}

// openFollowed opens the source that a checkpoint belongs to. No other server's
// tables can be tied to a place in the stream.
func (s *stream) openFollowed(ctx context.Context, at *change.Checkpoint) (_ *source.Source, errs error) {
	for _, address := range s.addresses {
		src, err := source.Open(ctx, address, s.options)
		if err == nil {
			if src.Server != nil && src.Server.Describe().Identity == at.Server {
				return src, nil
			}
			if err = errors.New("it is not the server that the stream last followed; run the stream first"); src.Server == nil {
				err = errNoTables
			}
			src.Close()
		}
		errs = together(errs, fmt.Errorf("source %s: %w", address, err))
	}
	return nil, errs
}
