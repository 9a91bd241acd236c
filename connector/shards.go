package connector

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/connector/internal/strictyaml"
	"github.com/millrace-cdc/millrace/sinks"
)

// ShardConfig holds one shard's overrides. Each non-zero field replaces that of the Config, and so
// does a zero value written explicitly in a file. URL and URLs also replace each other.
type ShardConfig struct {
	Source   SourceConfig   `yaml:",inline"`
	Snapshot SnapshotConfig `yaml:"snapshot"`

	// written holds the keys to which the file gives a value.
	written map[string]bool
}

// ErrSharded is returned when a Config with shards is given to a function that takes one stream.
var ErrSharded = errors.New("this operation takes one stream, but the configuration has shards: " +
	"choose one of the streams that Config.Split returns")

// Split returns the streams that c stands for: itself, or one for each of its shards in the order
// of their names. The stream of shard eu1 of "orders" is named "orders-eu1". A shard's stream does
// not depend on the other shards.
// Only with a Verify schedule does it know of the other shards, whose keys it must tell from its own.
func (c Config) Split() []Config {
	if len(c.Shards) == 0 {
		return []Config{c}
	}
	var streams []Config
	for _, name := range slices.Sorted(maps.Keys(c.Shards)) {
		streams = append(streams, c.forShard(name))
	}
	return streams
}

func (c Config) forShard(name string) Config {
	entry, shard := c.Shards[name], sinks.Shard{Of: c.Name, Name: name}
	own := ShardConfig{Source: c.Source, Snapshot: c.Snapshot}
	if entry.Source.URL != "" || len(entry.Source.URLs) > 0 {
		own.Source.URL, own.Source.URLs = "", nil
	}
	own = strictyaml.Overlay(own, entry, entry.written)
	c.Sinks, c.siblings = c.sinksOf(shard), c.siblingsOf(name)
	c.Name, c.Shard, c.Shards, c.Source, c.Snapshot = shard.Stream(), shard, nil, own.Source, own.Snapshot
	return c
}

func (c Config) sinksOf(shard sinks.Shard) []sinks.Config {
	own := slices.Clone(c.sinksOrStdout())
	for i, sink := range own {
		if shardable, ok := sink.(sinks.Shardable); ok {
			own[i] = shardable.ForShard(shard)
		}
	}
	return own
}

// noteWritten lets a shard's entry set a key back to zero.
func (c *Config) noteWritten(document *strictyaml.Document) {
	if c.Shards == nil && document.Line("shards") > 0 && document.Unread("shards") {
		c.Shards = map[string]ShardConfig{} // so that source.url is not also reported as missing
	}
	for name, entry := range c.Shards {
		entry.written = document.Written("shards." + name)
		c.Shards[name] = entry
	}
}

// shardProblems is problems for a configuration that has shards. An error that the shards
// inherit is reported once.
func (c Config) shardProblems() (problems problem.List) {
	if len(c.Shards) == 0 {
		problems.Addf("shards", "is empty: list the shards, or remove the key")
	}
	if !stream.IsSafeName(c.Name) {
		problems.Add("name", errBadName)
	}
	for i, sink := range c.Sinks {
		if _, ok := sink.(sinks.Shardable); !ok && sink != nil {
			problems.Addf(problem.Item("sinks", i)+".type", "this type does not support shards (it does not implement "+
				"sinks.Shardable): give each shard its own file")
		}
	}
	whole, inherited := c, map[string]bool{}
	whole.Shards, whole.Sinks = nil, nil
	for _, configErr := range whole.problems() {
		inherited[configErr.Error()] = configErr.Key != "source.url" || c.Source.URL != ""
	}
	var valid []Config
	var origins []string
	for _, name := range slices.Sorted(maps.Keys(c.Shards)) {
		own, key := c.forShard(name), "shards."+name
		if !stream.IsSafeName(name) {
			problems.Addf("shards", "the name %.70q %w", name, errBadName)
			continue
		}
		if stream.IsSafeName(c.Name) && !stream.IsSafeName(own.Name) {
			problems.Addf(key, "its stream would be named %s, which is longer than 64 characters: "+
				"shorten name or the shard's name", own.Name)
		}
		valid, origins = append(valid, own), append(origins, key)
		for _, configErr := range own.problems() {
			if !inherited[configErr.Error()] {
				configErr.Key = keyInShard(key, configErr.Key)
			}
			if configErr.Key != "name" {
				problems = append(problems, configErr)
			}
		}
	}
	if start, _ := source.ParseStart(c.Source.Start); start.IsPlace() && c.serversInherit(valid, func(own ShardConfig) bool { return own.Source.Start == "" }) {
		problems.Addf("source.start", "is a position in one server's binlog, but the shards read several servers: "+
			"give each shard its own start")
	}
	if c.Snapshot.URL != "" && c.serversInherit(valid, func(own ShardConfig) bool { return own.Snapshot.URL == "" && !own.written["snapshot.url"] }) {
		problems.Addf("snapshot.url", "is a replica of one server, but the shards read several servers: "+
			"give each shard its own `snapshot: {url: ...}`")
	}
	if problems != nil {
		return problems.Distinct()
	}
	for _, configErr := range jointProblems("", valid, origins) {
		problems = append(problems, &problem.ConfigError{Key: configErr.File, Err: configErr.Err})
	}
	return problems
}

// serversInherit reports whether shards of different servers inherit a key.
func (c Config) serversInherit(shards []Config, inherits func(ShardConfig) bool) bool {
	servers := map[string]bool{}
	for _, own := range shards {
		if inherits(c.Shards[own.Shard.Name]) {
			servers[fmt.Sprint(own.Source.URL, own.Source.URLs)] = true
		}
	}
	return len(servers) > 1
}

// keyInShard returns the path that a stream's key has within a shard's entry, or the key itself if
// an entry cannot set it.
func keyInShard(entry, key string) string {
	if rest, found := strings.CutPrefix(key, "source."); found {
		return entry + "." + rest
	} else if strings.HasPrefix(key, "snapshot.") {
		return entry + "." + key
	}
	return key
}

// splitAll returns the streams that configs stand for.
func splitAll(configs []Config) (streams []Config) {
	for _, config := range configs {
		streams = append(streams, config.Split()...)
	}
	return streams
}

// chooseShards returns the streams that are the shards of these names, in any letter case. With no
// names, it returns all streams.
func chooseShards(streams []Config, names []string) ([]Config, error) {
	if len(names) == 0 {
		return streams, nil
	}
	is := func(config Config, name string) bool {
		return config.Shard.Name != "" && strings.EqualFold(config.Shard.Name, strings.TrimSpace(name))
	}
	for _, name := range names {
		if !slices.ContainsFunc(streams, func(config Config) bool { return is(config, name) }) {
			return nil, fmt.Errorf("no shard is named %.70q: the configuration has %.300s", name, listShards(streams))
		}
	}
	return slices.DeleteFunc(slices.Clone(streams), func(config Config) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return is(config, name) })
	}), nil
}

func listShards(streams []Config) string {
	var names []string
	for _, config := range streams {
		if config.Shard.Name != "" {
			names = append(names, config.Shard.Name)
		}
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}
