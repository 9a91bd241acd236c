package sinks

import "github.com/millrace-cdc/millrace/sinks/internal/format"

// Shard identifies one of the streams of a configuration with shards. It is zero for any other stream.
type Shard struct {
	// Of is the configuration's name, which all of its shards share.
	Of string
	// Name distinguishes the shard from the others.
	Name string
}

// Stream returns the name of the shard's stream.
func (s Shard) Stream() string { return s.Of + "-" + s.Name }

// A Shardable Config can serve a configuration that has shards.
type Shardable interface {
	// ForShard returns a copy that shares no checkpoint or directory with that of another
	// shard. It sets Encoding.Shard, if the sink has an Encoding. The result must not
	// depend on which other shards exist.
	ForShard(Shard) Config
}

// Merging is what a sink's topics require of the messages of one table. See Env.Merging.
type Merging = format.Merging
