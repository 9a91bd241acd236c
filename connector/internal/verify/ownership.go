package verify

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

const (
	vouchAdvice = "if no other stream or program has ever written to the topic, confirm that with --sole-writer"
	shardAdvice = "if no shard has the row, insert it and delete it again, so that the binlog has its deletion"
)

// ownership distinguishes a sink's own messages from those of other writers. Two streams can send
// the same bytes, so the only proof is the record's producer id.
type ownership struct {
	producers map[int64]bool
	vouched   bool
}

func (o ownership) wrote(producer int64) bool { return o.vouched || o.producers[producer] }

func (o ownership) wroteAll(producers map[int64]bool) bool {
	for producer := range producers {
		if !o.wrote(producer) {
			return false
		}
	}
	return true
}

// ownershipOf returns the sink's producer ids. They cover only the messages read so far, because a
// running stream adds ids.
func (r *round) ownershipOf(reader *kafka.Reader) (ownership, error) {
	if r.SoleWriter {
		return ownership{vouched: true}, nil
	}
	producers, err := reader.Producers(r.ctx)
	return ownership{producers: producers}, err
}

// hashKey returns 0 for no key. A collision can only prevent a deletion.
func hashKey(key []byte) uint64 {
	if key == nil {
		return 0
	}
	return max(xxhash.Sum64(key), 1)
}

// spareSharedKeys marks the removals that would also delete another writer's row.
//
// It is not enough that the sink wrote an extra key's last row. Compaction uses only the record
// key, whichever table a message names, and the deletion goes to every sink. So a key is spared if,
// on any sink's topic, the last message from other writers under that key is a row.
//
// This runs right before the requests are posted, because Kafka has no conditional write. If a
// topic cannot be read, nothing is deleted.
func (r *round) spareSharedKeys(tables []*table) {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *table) bool { return t.Verdict != Different || len(t.remove) == 0 })
	for i, target := range r.targets() {
		if r.SoleWriter || target.Reader == nil {
			continue
		}
		if err := r.spareAtTarget(i, tables); err != nil {
			for _, t := range tables {
				t.refused, t.remove = t.refused+uint64(len(t.remove)), nil
				t.refusal = fmt.Errorf("the topics of sink %s could not be searched for other writers of those keys: "+
					"%w; grant the ACL Read, or %s", target.Name, err, vouchAdvice)
			}
			return
		}
	}
}

func (r *round) spareAtTarget(targetIndex int, tables []*table) error {
	byTopic := map[string][]*table{}
	for _, t := range tables {
		found, err := r.targets()[targetIndex].Reader.Topic(r.ctx, t.Table)
		if err != nil {
			return err
		}
		if found.Exists {
			byTopic[found.Name] = append(byTopic[found.Name], t)
		}
	}
	for name, sharing := range byTopic {
		if err := r.spareOnTopic(targetIndex, name, sharing); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) spareOnTopic(targetIndex int, topicName string, tables []*table) error {
	target := r.targets()[targetIndex]
	own, err := r.ownershipOf(target.Reader)
	if err != nil {
		return err
	}
	others := otherRows{
		own: own, shard: r.Sink.Shard.Name, decoder: target.Decoder, table: tables[0].sent, partitions: map[uint64]map[int32]bool{},
	}
	for _, t := range tables {
		for _, extra := range t.remove {
			others.partitions[extra.recordKeys[targetIndex]] = nil
		}
	}
	var offsets map[int32]int64
	if read := r.topics[topicName]; targetIndex == 0 && read != nil && own.wroteAll(read.producers) {
		offsets = read.offsets
	}
	// The second read is short. It covers the messages that arrived during the first.
	for range 2 {
		if offsets, err = target.Reader.Read(r.ctx, topicName, offsets, others.take); err != nil {
			return err
		}
	}
	for _, t := range tables {
		t.hasOtherWriters = t.hasOtherWriters || others.seen
		for i := range t.remove {
			extra := &t.remove[i]
			extra.shared = extra.shared || len(others.partitions[extra.recordKeys[targetIndex]]) > 0
		}
	}
	return nil
}

// otherRows tracks what other writers send under some keys of one topic.
type otherRows struct {
	own     ownership
	shard   string
	decoder *sinks.Decoder
	// table is used for whichever table a message names, because only the operation matters.
	table *change.Table
	// partitions holds, for each key's hash, the partitions on which the other writers' last
	// message is a row.
	partitions map[uint64]map[int32]bool
	seen       bool
}

func (o *otherRows) take(m *kafka.Message) error {
	if m.Key == nil || o.own.wrote(m.Producer) {
		return nil
	}
	if o.shard != "" && o.decoder != nil { // another shard's keys never equal this shard's
		if shard, err := o.decoder.ShardOf(m.Key); err != nil || shard != "" && shard != o.shard {
			return err
		}
	}
	o.seen = true
	hash := hashKey(m.Key)
	partitions, followed := o.partitions[hash]
	if !followed {
		return nil
	}
	deletes, err := o.deletes(m)
	switch {
	case deletes:
		delete(partitions, m.Partition)
	case partitions == nil:
		o.partitions[hash] = map[int32]bool{m.Partition: true}
	default:
		partitions[m.Partition] = true
	}
	return err
}

func (o *otherRows) deletes(m *kafka.Message) (bool, error) {
	if m.Value == nil || o.decoder == nil {
		return m.Value == nil, nil
	}
	row, err := o.decoder.Decode(m.Key, m.Value, func(change.TableName) *change.Table { return o.table })
	if errors.Is(err, sinks.ErrForeign) {
		return false, nil
	}
	return row != nil && row.Op == change.Delete, err
}
