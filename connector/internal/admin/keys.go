package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/check"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// CheckKeys finds the topics on which a row of one table can erase a row of another, in the same
// stream or in different ones. That happens if their keys can be equal and the topic is compacted
// or gets tombstones. It contacts a server only if the configurations allow such a clash.
func CheckKeys(ctx context.Context, specs []*stream.Spec) (found sinks.Findings) {
	suspects := suspectsAmong(specs)
	listed := make([][]keyedTable, len(suspects))
	each(suspects, func(i int, s *keyedSink) { listed[i] = s.listTables(ctx) })

	type place struct{ topic, names string }
	places := map[place][]keyedTable{}
	for _, table := range slices.Concat(listed...) {
		at := place{table.Topic, table.Names}
		places[at] = append(places[at], table)
	}
	reported := map[string]bool{}
	for _, at := range slices.SortedFunc(maps.Keys(places), func(a, b place) int { return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.names, b.names)) }) {
		if reported[at.topic] {
			continue
		}
		if a, b, clash := findClash(ctx, places[at]); clash {
			found, reported[at.topic] = append(found, describeClash(a, b)), true
		}
	}
	return found
}

// keyedSink is a Kafka sink of some stream.
type keyedSink struct {
	spec   *stream.Spec
	reader *kafka.Reader
	// meets holds the sinks whose keys may equal this sink's. It may include the sink itself.
	meets map[*keyedSink]bool
}

// keyedTable is a table at a sink.
type keyedTable struct {
	kafka.KeySpace
	sink *keyedSink
	name change.TableName
}

// suspectsAmong returns the sinks whose meets is not empty.
func suspectsAmong(specs []*stream.Spec) []*keyedSink {
	var all []*keyedSink
	for _, spec := range specs {
		for _, sink := range spec.Sinks {
			config, isKafka := sink.(*kafka.Config)
			if !isKafka {
				continue
			}
			if reader, err := config.NewReader(sinks.Env{Stream: spec.Name, Log: spec.Log}); err == nil { // otherwise the stream reports the error
				all = append(all, &keyedSink{spec: spec, reader: reader, meets: map[*keyedSink]bool{}})
			}
		}
	}
	for i, a := range all {
		if a.reader.Erases() && a.reader.MayMergeTables() {
			a.meets[a] = true
		}
		for _, b := range all[:i] {
			// Shards of one file already keep their keys distinct.
			if oneFile := a.spec == b.spec || a.spec.Shard.Of != "" && a.spec.Shard.Of == b.spec.Shard.Of; !oneFile && a.reader.MayShareTopics(b.reader) {
				a.meets[b], b.meets[a] = true, true
			}
		}
	}
	return slices.DeleteFunc(all, func(s *keyedSink) bool { return len(s.meets) == 0 })
}

// listTables returns the captured tables that have keys. If the source is unreachable or shows no
// table, the stream's patterns serve as placeholders for future tables.
func (s *keyedSink) listTables(ctx context.Context) (keyed []keyedTable) {
	var tables []*change.Table
	for _, address := range s.spec.Addresses {
		if len(tables) == 0 && address.Dir == "" {
			tables = check.Definitions(ctx, s.spec.Source.Dialer(address), s.spec.Filter)
		}
	}
	if len(tables) == 0 {
		tables = standIns(s.spec.Filter.Scope.Tables)
	}
	for _, table := range tables {
		if space, hasKeys := s.reader.KeySpace(table); hasKeys {
			keyed = append(keyed, keyedTable{space, s, table.TableName})
		}
	}
	return keyed
}

func standIns(patterns []string) (tables []*change.Table) {
	if len(patterns) == 0 {
		patterns = []string{"*.*"}
	}
	for _, pattern := range patterns {
		database, name, _ := strings.Cut(strings.TrimSpace(pattern), ".")
		tables = append(tables, &change.Table{TableName: change.TableName{Database: database, Name: cmp.Or(name, "*")}})
	}
	return tables
}

// findClash searches tables that share a topic and whose keys contain the same names.
func findClash(ctx context.Context, tables []keyedTable) (a, b keyedTable, found bool) {
	compacted := map[*keyedSink]bool{}
	isCompacted := func(t keyedTable) bool {
		if _, asked := compacted[t.sink]; !asked {
			topic, _ := t.sink.reader.Topic(ctx, t.name) // the sink's own check reports an unreachable Kafka
			compacted[t.sink] = topic.Compacted
		}
		return compacted[t.sink]
	}
	for i, b := range tables {
		for _, a := range tables[:i] {
			equalKeys := a.sink.meets[b.sink] && (!a.Vouched || !b.Vouched) && (a.Columns == b.Columns || a.Columns == "" || b.Columns == "")
			if equalKeys && (a.sink.reader.Erases() || b.sink.reader.Erases() || isCompacted(a)) {
				return a, b, true
			}
		}
	}
	return a, b, false
}

func describeClash(a, b keyedTable) sinks.Finding {
	const vouch = "or set unique_keys on their routes, if no two rows have the same key"
	finding := sinks.Finding{Level: sinks.LevelError, Subject: "topic " + a.Topic, Check: "keys"}
	if a.sink == b.sink {
		finding.Message = fmt.Sprintf("tables %s and %s of stream %s", a.name, b.name, a.sink.spec.Name)
		finding.Fix = []string{"set key_include: [database, table]", vouch}
	} else {
		finding.Message = fmt.Sprintf("table %s of stream %s and table %s of stream %s", a.name, a.sink.spec.Name, b.name, b.sink.spec.Name)
		finding.Fix = []string{"make the streams shards in one file, which adds __shard to their keys", "or give each " +
			"stream its own topic", vouch}
	}
	finding.Message += " can have equal keys; the topic is compacted or gets tombstones, " +
		"so a row of one can erase a row of the other"
	return finding
}
