package connector

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// VerifyOptions say what Verify compares.
type VerifyOptions struct {
	// Tables has patterns as in source.tables. The default is all captured tables.
	Tables []string
	// Sink names a Kafka sink. The default is all Kafka sinks.
	Sink string
	// Repair asks the stream to send the correct rows, and deletions for the extra keys.
	Repair bool
	// SoleWriter declares that no other stream or program has ever written to the topics. Without
	// it, a key is extra only if the sink is known to have written its last message.
	SoleWriter bool
	// FromSource reads the tables from the source even if snapshot.url names a replica.
	FromSource bool
	// Timeout is how long to wait for a stream that makes no progress. The default is 30 seconds.
	Timeout time.Duration
	// Log defaults to slog.Default(). Keys are never logged.
	Log *slog.Logger
}

// Verification is Verify's result for one table at one sink.
type Verification struct {
	Stream string `json:"stream"`
	// Shard is empty unless the stream is a shard.
	Shard string           `json:"shard,omitempty"`
	Sink  string           `json:"sink"`
	Table change.TableName `json:"table"`
	Topic string           `json:"topic,omitempty"`
	// Verdict is "equal", "different", "unproven", or "skipped" for a table that no topic can
	// mirror. Notes give the reason for the last two.
	Verdict string `json:"verdict"`
	// Rows is the number of rows in the table. Missing of them are not in the topic, and Stale of
	// them have other values there. Extra counts the topic's keys that the table lacks.
	Rows    uint64 `json:"rows"`
	Missing uint64 `json:"missing"`
	Stale   uint64 `json:"stale"`
	Extra   uint64 `json:"extra"`
	// These are samples of those keys. Each is a JSON object of its columns, or a string if it
	// cannot be decoded.
	MissingKeys []json.RawMessage `json:"missing_keys,omitempty"`
	StaleKeys   []json.RawMessage `json:"stale_keys,omitempty"`
	ExtraKeys   []json.RawMessage `json:"extra_keys,omitempty"`
	// Unowned counts the keys that the table lacks and whose last message the sink is not
	// known to have written. They are never deleted, and keep a table from being "equal".
	Unowned     uint64            `json:"unowned"`
	UnownedKeys []json.RawMessage `json:"unowned_keys,omitempty"`
	// Repairs counts the keys that the stream was asked to repair.
	Repairs uint64   `json:"repairs"`
	Notes   []string `json:"notes,omitempty"`
}

// Verify reduces topics to the latest row per key and compares them with the tables, while writes
// continue. It does not disturb a running stream. The stream must be running, unless nothing has
// been committed since the last checkpoint. On error, Verify still returns the results of the
// finished sinks.
//
// Pass a configuration with shards as a whole. Given only one shard's stream, Verify reports the
// other shards' keys as unowned.
func Verify(ctx context.Context, config Config, options VerifyOptions) (results []Verification, err error) {
	return (&Streams{Configs: []Config{config}}).Verify(ctx, options)
}

// Verify is [Verify] for each stream that has one of the tables. It knows the shards that Load has
// left out, and ignores their keys.
func (s *Streams) Verify(ctx context.Context, options VerifyOptions) ([]Verification, error) {
	specs, err := specsOf(options.Log, s.Configs...)
	if err != nil {
		return nil, err
	}
	others, err := specsOf(quiet, s.loaded...)
	if err != nil {
		return nil, err
	}
	chosen, tables, err := admin.SharePatterns(ctx, specs, options.Tables)
	if err != nil {
		return nil, err
	}
	return admin.Each(ctx, chosen, func(ctx context.Context, spec *stream.Spec) (results []Verification, err error) {
		found, err := admin.Verify(ctx, spec, admin.VerifyOptions{
			Tables: tables[spec], Sink: options.Sink, Repair: options.Repair, SoleWriter: options.SoleWriter, Timeout: options.Timeout,
			FromSource: options.FromSource, Streams: slices.Concat(specs, others),
		})
		for _, result := range found {
			result.Stream = spec.Name
			results = append(results, Verification(result))
		}
		return results, err
	})
}
