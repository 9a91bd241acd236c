package kafka

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// ForShard implements sinks.Shardable. The default state topic, transactional id and
// fallback derive from the stream's name, so they already differ between shards.
func (c *Config) ForShard(shard sinks.Shard) sinks.Config {
	own := *c
	own.Shard = shard
	if c.StateTopic != "" {
		own.StateTopic += "-" + shard.Name
	}
	if c.TransactionalID != "" {
		own.TransactionalID += "-" + shard.Name
	}
	if c.Fallback.Dir != "" {
		own.Fallback.Dir = filepath.Join(c.Fallback.Dir, shard.Name)
	}
	return &own
}

// Unsharded returns the checkpoint that a shard's sink had before its configuration had
// shards. It makes one attempt, and returns nil if it finds none.
func (s *KafkaSender) Unsharded(ctx context.Context) (former *change.Checkpoint) {
	c, topic := &s.sink.config, s.sink.state
	topic.Name = cmp.Or(strings.TrimSuffix(c.StateTopic, "-"+c.Shard.Name), "_"+identityOf(c.Shard.Of, c.Name))
	_ = s.sink.brokers.Once(ctx, func(l *broker.Link) error { // a new shard has no ACL for that topic
		log, state, err := topic.Read(l)
		if err == nil && log != nil {
			former = state.Checkpoint()
		}
		return err
	})
	return former
}
