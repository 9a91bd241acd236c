package kafka

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// KeySpace describes the keys of one table's records. Two tables can have equal keys on a
// topic only if they have the same Topic, Names and Columns.
//
// Deprecated: Exported only for Millrace's own packages.
type KeySpace struct {
	Topic string
	// Names encodes the fields that are the same in all of the table's keys, such as __table.
	Names string
	// Columns encodes the names of the other fields. It is empty if they are unknown.
	Columns string
	// Vouched is true if a route sets unique_keys.
	Vouched bool
	// MeetsShards is true if another shard can send the same keys to the topic.
	MeetsShards bool
}

// KeySpace reports false if the table's records have no row key. A table with no
// columns stands for any table of that name.
func (r *Reader) KeySpace(table *change.Table) (space KeySpace, keyed bool) {
	c, l, name := &r.sink.config, r.sink.layout, table.TableName
	if l.OutboxTables.Has(name) || c.Canal.NullKeys && strings.HasPrefix(setting.Fold(c.Format), "canal") {
		return space, false
	}
	options := format.Options{Shard: c.Shard.Name, KeyDatabase: l.Router.KeyDatabase, KeyTable: l.Router.KeyTable, Merging: l.Merging}
	space = KeySpace{
		Topic: l.TopicOf(name), Names: fmt.Sprintf("%q", slices.Concat(options.KeyNames(name), l.Merging(name).KeyFields)),
		Vouched: l.Router.Vouches(name),
	}
	space.MeetsShards = c.Shard.Name != "" && space.Vouched && !l.Router.OwnsTopic(name)
	if len(table.Columns) == 0 {
		return space, true
	}
	plan, err := l.Router.Plan(table)
	if err != nil { // this error stops the stream before it sends a row
		return space, false
	}
	for _, column := range c.KeyNames(plan.Table) {
		space.Columns += fmt.Sprintf("%q", column)
	}
	return space, space.Columns != ""
}

// Erases reports whether the configuration lets a record erase an earlier one with the same
// key, by a tombstone or by compaction. For the actual settings of an existing topic, see
// TableTopic.
func (r *Reader) Erases() bool {
	c := &r.sink.config
	return c.SendsTombstones() && r.sink.layout.Operations[change.Delete] || broker.Compacts(c.TopicConfig[broker.CleanupPolicy])
}

// MayMergeTables reports whether two tables of the stream may have the same KeySpace.
func (r *Reader) MayMergeTables() bool { return r.sink.layout.Router.MayMergeTables() }

// MayShareTopics reports whether two sinks may write to the same topic. The sinks count
// as using the same cluster if they list a common broker.
func (r *Reader) MayShareTopics(other *Reader) bool {
	ours, theirs := &r.sink.config, &other.sink.config
	if !slices.ContainsFunc(ours.seeds(), func(seed string) bool { return setting.Lists(theirs.seeds(), setting.Fold(seed)) }) {
		return false
	}
	if len(ours.TopicRewrites)+len(theirs.TopicRewrites) > 0 {
		return true
	}
	for _, a := range r.sink.layout.Templates() {
		for _, b := range other.sink.layout.Templates() {
			if a, b := layout.PrefixOf(a), layout.PrefixOf(b); strings.HasPrefix(a, b) || strings.HasPrefix(b, a) {
				return true
			}
		}
	}
	return false
}
