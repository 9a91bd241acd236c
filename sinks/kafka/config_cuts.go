package kafka

import (
	"cmp"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// CutsConfig turns consistent cuts on. docs/cuts.md describes them.
type CutsConfig struct {
	// Topic may use {name} and {shard}. Empty means "{name}.cuts".
	Topic string `yaml:"topic"`
	// Every is the minimum time between two cuts. Zero means one second.
	Every time.Duration `yaml:"every"`
}

// Interval returns Every or its default.
func (c *CutsConfig) Interval() time.Duration { return cmp.Or(c.Every, time.Second) }

// CutsTopic returns the topic of a stream's cuts, or "" if cuts are off or c is invalid.
//
// Deprecated: Exported only for Millrace's own packages.
func (c *Config) CutsTopic(stream string) string {
	if c.Cuts == nil {
		return ""
	}
	l, err := c.newLayout(stream, c.StateTopic)
	if err != nil {
		return ""
	}
	return l.CutsTopic
}

// validateCuts rejects settings that can drop changes, because a cut guarantees that none is missing.
func (c *Config) validateCuts(problems *setting.Problems) {
	if c.Cuts == nil {
		return
	}
	every := c.Cuts.Interval()
	problems.Require("cuts.every", 10*time.Millisecond <= every && every <= 24*time.Hour, "%v is not between 10ms and 24h", every)
	problems.Require("cuts", c.Delivery != atLeastOnce, "a cut is written in a Kafka transaction: use delivery: exactly-once")
	problems.Require("cuts", !c.CanMissEvent, "a cut guarantees that no change is missing: turn can_miss_event off")
	problems.Require("cuts", c.OnOversize != oversizeMiss, "a cut guarantees that no change is missing: "+
		"set on_oversize to block or omit-columns")
}

// cutsTopic returns "" if cuts are off.
func (r layoutReader) cutsTopic(c *CutsConfig, naming routing.Naming) string {
	if c == nil {
		return ""
	}
	template, err := naming.Parse(cmp.Or(c.Topic, "{name}.cuts"))
	r.Check("cuts.topic", err)
	if err != nil {
		return ""
	}
	r.Require("cuts.topic", template.Fixed() != "", "a cut covers all tables, so its topic name cannot depend on a table")
	return template.Fixed()
}

func (r layoutReader) checkCutsTopic(l *layout.Layout, stateTopic string) {
	holdsCuts := func(topic string) bool { return l.CutsTopic != "" && routing.Collide(topic, l.CutsTopic) }
	r.Require("cuts.topic", !slices.ContainsFunc(append([]string{stateTopic, l.DDLTopic, l.TransactionTopic, l.HeartbeatTopic}, l.FixedTopics...), holdsCuts),
		"%s would hold other records too: give the cuts their own topic", l.CutsTopic)
}
