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
	// Sink names a Kafka sink. The default is each of them.
	Sink string
	// Repair asks the stream to send the right rows, and deletions for the extra keys.
	Repair bool
	// SoleWriter vouches that no other stream or program has ever written to the topics.
	// Without it, a key is extra only if the sink is known to have written its last message.
	SoleWriter bool
	// FromSource reads the tables from the source even if snapshot.url names a replica.
	FromSource bool
	// Timeout is how long the stream may stand still while it is waited for. The
	// default is 30 seconds.
	Timeout time.Duration
	// Log defaults to slog.Default(). It gets no keys.
	Log *slog.Logger
}

// Verification is what Verify found of one table at one sink.
type Verification struct {
	Stream string `json:"stream"`
	// Shard is empty unless the stream is a shard.
	Shard string           `json:"shard,omitempty"`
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
//
// Give it a configuration that has shards whole. One of its streams alone takes the
// others' keys for unowned.
func Verify(ctx context.Context, config Config, options VerifyOptions) (results []Verification, err error) {
	return (&Streams{Configs: []Config{config}}).Verify(ctx, options)
}

// Verify is [Verify] for each stream that has one of the tables. It knows of the shards
// that Load has left out, and spares their keys.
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
