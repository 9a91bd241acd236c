package verify

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// topic is a topic that holds tables of the round.
type topic struct {
	name string
	// tables has nil for a table that is sent here and is not being compared.
	tables map[change.TableName]*table
	// offsets is where the latest read ended.
	offsets map[int32]int64
	// producers holds the producer ids of all messages read so far.
	producers map[int64]bool
	// unnamed is true if some record does not identify its table.
	unnamed bool

	// The rest is for a sweep. If the topic merges keys, those of all its tables are in the first one's space.
	first  *table
	merges bool
	// deleted has the last deletions that were sent.
	deleted map[spacedKey]bool
}

// findSharers notes the other tables on the round's topics.
func (r *round) findSharers(planned []change.TableName) error {
	share := func(name change.TableName, topicName string) {
		if shared := r.topics[topicName]; shared != nil && shared.tables[name] == nil {
			shared.tables[name] = nil
		}
	}
	if s := r.Sink; strings.Contains(s.Topic, "{database}") && strings.Contains(s.Topic, "{table}") && len(s.Routes)+len(s.TopicRewrites) == 0 {
		return nil
	}
	known := map[change.TableName]bool{}
	for i, name := range planned {
		known[name] = true
		share(name, r.tables[i].Topic)
	}
	for _, name := range r.Captured {
		if !known[name] {
			found, err := r.Reader.Topic(r.ctx, name)
			if err != nil {
				return err
			}
			share(name, found.Name)
		}
	}
	return nil
}

// find returns the table that a full or partial name refers to, unless the name is ambiguous.
func (t *topic) find(name change.TableName) (found *table, several bool) {
	if name.Database != "" && name.Name != "" {
		return t.tables[name], false
	}
	matches := 0
	for whole, candidate := range t.tables {
		if (name.Database == "" || name.Database == whole.Database) && (name.Name == "" || name.Name == whole.Name) {
			matches++
			if matches > 1 {
				return nil, true
			}
			found = candidate
		}
	}
	return found, false
}

func (r *round) readTopics(phase phase) error {
	for _, t := range r.sortedTopics() {
		if phase == earlier {
			r.Log.Info("reading", "topic", t.name)
		}
		var err error
		t.offsets, err = r.Reader.Read(r.ctx, t.name, t.offsets, func(m *kafka.Message) error { return r.take(t, phase, m) })
		if err != nil {
			return fmt.Errorf("topic %s: %w", t.name, err)
		}
		for _, table := range t.tables {
			if t.unnamed && table != nil {
				table.dismiss(Unproven, "its topic's records do not say which table they belong to: set key_include: [database, table]")
			}
		}
	}
	return nil
}

// take adds a message to its key's history.
func (r *round) take(from *topic, phase phase, m *kafka.Message) error {
	if m.Key == nil {
		return nil
	}
	sibling, stranger, err := r.placeKey(m.Key)
	if sibling || err != nil {
		return err
	}
	from.producers[m.Producer] = true
	var t *table
	var several bool
	row, err := r.Decoder.Decode(m.Key, m.Value, func(name change.TableName) *change.Table {
		t, several = from.find(name)
		if t == nil {
			t = from.standIn(stranger)
		}
		if t == nil {
			return nil
		}
		return t.sent
	})
	foreign := errors.Is(err, sinks.ErrForeign)
	if err != nil && !foreign {
		return err
	}
	if row == nil {
		from.unnamed = from.unnamed || several && !foreign && (m.Value != nil || r.deletesByTombstone())
		return nil
	}
	e := entry{phase: phase, partition: m.Partition, producer: m.Producer}
	if row.OldKey != nil {
		if err := r.enter(t, row.OldKey, e); err != nil {
			return err
		}
	}
	switch {
	case foreign:
		t.foreign++
		e.row = bytes.Repeat(digests(nil).append(firstHash), len(row.Columns)) // a digest that no row agrees with
	case row.Op != change.Delete:
		e.row = r.digest(row, r.merges(row))
	}
	return r.enter(t, m.Key, e)
}

// deletesByTombstone reports whether a tombstone may be the only record of a deletion. Otherwise a
// tombstone follows a message that names its table.
func (r *round) deletesByTombstone() bool {
	options := &r.Sink.Debezium
	return options.Flatten && !strings.Contains(strings.ToLower(options.FlattenDeletes), "rewrite")
}

// merges reports whether the columns that a message lacks keep their previous values.
func (r *round) merges(row *sinks.Row) bool {
	return row.Op == change.Update && row.OldKey == nil && r.Sink.OnOversize != "omit-columns"
}

// digest returns a row's digests, which are valid until the next call.
func (r *round) digest(row *sinks.Row, merges bool) digests {
	r.row = r.row[:0]
	for i, value := range row.Columns {
		switch {
		case value != nil:
			r.row = r.row.append(max(digest(xxhash.Sum64(value)), firstHash))
		case merges && !row.Table.Columns[i].Generated:
			r.row = r.row.append(unchanged)
		default:
			r.row = r.row.append(unknown)
		}
	}
	return r.row
}

func (r *round) enter(t *table, key []byte, e entry) error {
	r.key = append(binary.LittleEndian.AppendUint32(r.key[:0], uint32(t.space)), key...)
	r.value = e.append(r.value[:0])
	return r.entries.add(r.key, r.value)
}

// splitKey undoes what enter does to a key.
func (r *round) splitKey(entered string) (*table, []byte) {
	key := []byte(entered)
	return r.tables[binary.LittleEndian.Uint32(key)], key[4:]
}

// checkRetention runs last, because records may expire while a topic is read.
func (r *round) checkRetention() error {
	for _, t := range r.tables {
		if t.Verdict != "" {
			continue
		}
		found, err := r.Reader.Topic(r.ctx, t.Table)
		if err != nil {
			return err
		}
		t.expired = found.Expired
	}
	return nil
}
