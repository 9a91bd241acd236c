package verify

import (
	"context"
	"maps"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// Shards are the other shards of a stream's file, which write to the same topics. Each shard is
// compared with its own part of a topic, and the parts leave no key out:
//
//   - A key that names a shard is that shard's. One that names a shard which the file lacks is in
//     every part, and so is reported as unowned.
//   - Under unique_keys no key names a shard. A key then belongs to the part of each shard whose
//     table has it, and to that of the shard that wrote its last message. So a row that has moved
//     is extra on no shard, and one that another shard's deletion has erased is missing.
type Shards map[string]*kafka.Reader

// placeKey reports whether a key names another shard of the file, or else a shard that the file
// lacks.
func (r *round) placeKey(key []byte) (sibling, stranger bool, err error) {
	if r.Sink.Shard.Name == "" {
		return false, false, nil
	}
	shard, err := r.Decoder.ShardOf(key)
	_, sibling = r.Siblings[shard]
	return sibling, !sibling && shard != "" && shard != r.Sink.Shard.Name, err
}

// producers returns the ids that the shards are known to have written with.
func (s Shards) producers(ctx context.Context) (map[int64]bool, error) {
	all := map[int64]bool{}
	for _, reader := range s {
		ids, err := reader.Producers(ctx)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, ids)
	}
	return all, nil
}

// siblingProducers reads the other shards' producer ids, but only if some keys of the round cannot
// be attributed otherwise.
func (r *round) siblingProducers() (map[int64]bool, error) {
	if !slices.ContainsFunc(r.tables, func(t *table) bool { return t.meetsShards && t.Verdict == "" }) {
		return nil, nil
	}
	return r.Siblings.producers(r.ctx)
}

// MeetsShards reports whether another shard can send a table's keys to its topic.
func MeetsShards(reader *kafka.Reader, name change.TableName) bool {
	space, _ := reader.KeySpace(&change.Table{TableName: name})
	return space.MeetsShards
}

// standIn returns the table to which a message is attributed if it names none of the topic's
// tables. Shards name their tables differently, and a key is erased whichever table it belongs to.
func (t *topic) standIn(stranger bool) (first *table) {
	if !stranger && len(t.tables) > 1 {
		return nil
	}
	for _, candidate := range t.tables {
		if candidate != nil && (first == nil || candidate.index < first.index) {
			first = candidate
		}
	}
	if stranger || first.meetsShards {
		return first
	}
	return nil
}

// leaveToSiblings drops what other shards have written of a key that the table lacks.
func (h *history) leaveToSiblings(producers map[int64]bool) {
	if len(h.live) == 0 {
		h.versions = slices.DeleteFunc(h.versions, func(v version) bool { return producers[v.producer] })
	}
}
