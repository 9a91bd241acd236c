package connector

import (
	"maps"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/capture"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// VerifyConfig has a running stream do what [Verify] does, on a schedule.
type VerifyConfig struct {
	// Every is the time from the start of one pass over the tables to the next. With 0 there are none.
	Every time.Duration `yaml:"every"`
	// Tables has patterns as in source.tables. The default is all captured tables.
	Tables []string `yaml:"tables"`
	// Repair sends the right rows, and deletions for the extra keys.
	Repair bool `yaml:"repair"`
}

const maxVerifyInterval = 366 * 24 * time.Hour

func (c Config) validateVerify(problems *problem.List) {
	v := c.Verify
	validatePatterns("verify.tables", v.Tables, problems)
	address, _ := mysqlconn.ParseURL(c.Source.URL) // whose errors are reported under its own key
	verifiable := func(sink sinks.Config) bool { return admin.CheckVerifiable(sink, v.Repair) == nil }
	invalid := func(sink sinks.Config) bool { return sink == nil || sink.Validate() != nil }
	switch {
	case v.Every == 0 && (v.Repair || len(v.Tables) > 0):
		problems.Addf("verify.every", "is missing: write how often to verify, such as 24h")
	case v.Every == 0:
	case v.Every < time.Second || v.Every > maxVerifyInterval:
		problems.Addf("verify.every", "must be from 1s to %.0fh", maxVerifyInterval.Hours())
	case address.Dir != "":
		problems.Add("verify.every", capture.ErrNoTables)
	case len(c.Sinks) == 0:
		problems.Addf("verify.every", "needs a Kafka sink, whose topics are compared with the tables")
	case !slices.ContainsFunc(c.Sinks, invalid) && !slices.ContainsFunc(c.Sinks, verifiable):
		problems.Addf("verify.every", "no sink can be verified; sinks[0]: %w", admin.CheckVerifiable(c.Sinks[0], v.Repair))
	}
}

// sibling is another shard of the same configuration, as far as a scheduled verify must know it.
type sibling struct {
	shard sinks.Shard
	sinks []sinks.Config
}

// siblingsOf returns nothing without a schedule, so that a new shard then changes no other.
func (c Config) siblingsOf(own string) (siblings []sibling) {
	if c.Verify.Every == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(c.Shards)) {
		if shard := (sinks.Shard{Of: c.Name, Name: name}); name != own {
			siblings = append(siblings, sibling{shard, c.sinksOf(shard)})
		}
	}
	return siblings
}

func (c Config) verifySpec() (spec stream.VerifySpec, err error) {
	spec = stream.VerifySpec{Every: c.Verify.Every, Patterns: c.Verify.Tables, Repair: c.Verify.Repair}
	for _, other := range c.siblings {
		spec.Siblings = append(spec.Siblings, &stream.Spec{Name: other.shard.Stream(), Shard: other.shard, Sinks: other.sinks, Log: quiet})
	}
	spec.Tables, err = change.ParsePatterns(c.Verify.Tables...)
	return spec, err
}
