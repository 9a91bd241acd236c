package filedump

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
)

// ForShard implements sinks.Shardable. Each shard has its own dump below Dir.
func (c *Config) ForShard(shard sinks.Shard) sinks.Config {
	own := *c
	own.Shard = shard
	if strings.TrimSpace(c.Dir) != "" {
		own.Dir = filepath.Join(c.Dir, shard.Name)
	}
	return &own
}

// Unsharded returns the checkpoint that a shard's sink had before its configuration had
// shards, or nil if it finds none.
func (s *FileDumpSender) Unsharded(context.Context) *change.Checkpoint {
	summary, _ := segment.Summarize(filepath.Dir(s.config.Dir)) // usually no dump
	return summary.Checkpoint
}
