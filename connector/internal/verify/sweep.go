package verify

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// A sweep is the part of a resync that deletes what DDL has removed. It runs inside the stream:
//
//  1. Let the stream pass the DDL, and read the topics to their ends.
//  2. Wait until SELECT can see every change that was read, and select the rows.
//  3. Let the stream pass the SELECT, and read the topics' new messages. Those settle their keys.
//  4. Delete each other key whose last message is this sink's row of a swept table, and that
//     no table has given, as a pipeline.Removal does.
//
// After step 3, only keys that were lost silently can ask for another sweep, so sweeps end
// however busy the table is.
//
// Where a record replaces any of its key, as under compaction, keys are folded by topic and
// not by table. A key under which another writer has left a row is never deleted. The rows
// are read from the source, because a replica that has drifted would have live rows deleted.
type sweep struct {
	*round
	remover *snapshot.Remover
	// swept is parallel to the round's tables.
	swept []*sweptTable
	// vouched has the offsets below which every record counts as the sink's.
	vouched map[topicPartition]int64
	// scanned is a checkpoint that includes all that the SELECTs have seen.
	scanned *change.Checkpoint
	// touched has the keys that the topics have gained since step 3.
	touched *keyFilter
	// pending has the deletions that are yet to be sent, and pendingBytes is their size.
	pending      map[batchID]*batch
	pendingBytes int
}

type topicPartition struct {
	topic     string
	partition int32
}

type sweptTable struct {
	*table
	exists bool
	again  bool
	// unowned counts the keys that are left to other writers, and contested those that the sink
	// has taken over from another shard.
	unowned, contested uint64
}

// Sweep implements snapshot.Sweeper.Sweep for the verifier's sink.
func (v *Verifier) Sweep(ctx context.Context, remover *snapshot.Remover, sweeps []snapshot.Sweep) ([]snapshot.Swept, error) {
	s := &sweep{round: v.newRound(ctx), remover: remover, vouched: map[topicPartition]int64{}, pending: map[batchID]*batch{}}
	defer s.entries.close()
	defer s.hangUp()
	var names []change.TableName
	for _, owed := range sweeps {
		names = append(names, owed.Table)
		for topic, offsets := range owed.Vouched {
			for partition, offset := range offsets {
				at := topicPartition{topic, partition}
				s.vouched[at] = max(s.vouched[at], offset)
			}
		}
	}
	if err := s.run(names); err != nil {
		return nil, err
	}
	var results []snapshot.Swept
	for _, t := range s.swept {
		results = append(results, snapshot.Swept{Err: t.err, Again: t.again, Left: t.left()})
	}
	return results, nil
}

func (s *sweep) run(names []change.TableName) (err error) {
	at, err := s.catchUpNow()
	if err != nil {
		return err
	}
	if err := s.plan(names, at); err != nil || len(s.topics) == 0 {
		return err
	}
	if err := s.readTopics(); err != nil {
		return err
	}
	if err := s.scanTables(); err != nil {
		return err
	}
	if err := s.readSettled(); err != nil {
		return err
	}
	if err := s.entries.fold(s.ctx, foldBudget, s.judge); err != nil {
		return err
	}
	if err := s.removePending(); err != nil {
		return err
	}
	return s.checkRetention()
}

// catchUpNow is catchUp without the wait for an idle stream's next checkpoint.
func (s *sweep) catchUpNow() (*change.Checkpoint, error) {
	end, err := s.binlogEnd()
	if err == nil {
		err = s.remover.Flush(s.ctx, end)
	}
	if err != nil {
		return nil, err
	}
	progress, err := s.await(func(at *change.Checkpoint, _ map[string][]byte) (string, error) { return lacksEnd(at, end) })
	return progress.Checkpoint, err
}

func (s *sweep) plan(names []change.TableName, at *change.Checkpoint) error {
	earlier, err := pipeline.EarlierSelections(s.Server.Describe(), at, s.Filter, names)
	if err != nil {
		return err
	}
	catalog := pipeline.NewCatalog(s.Server.Describe(), at.Definitions)
	s.Captured, s.topics = catalog.Tables(s.Filter), map[string]*topic{}
	for i, name := range names {
		t := &sweptTable{table: &table{Result: Result{Table: name}, index: i}, exists: slices.Contains(s.Captured, name)}
		s.tables, s.swept = append(s.tables, t.table), append(s.swept, t)
		found, err := s.Reader.Topic(s.ctx, name)
		if err != nil {
			return err
		}
		t.Topic, t.meetsShards = found.Name, MeetsShards(s.Reader, name)
		if t.exists {
			t.err = t.define(catalog, s.Filter)
			t.definitions = append(t.definitions, t.selection)
		}
		t.definitions = append(t.definitions, earlier[name]...)
		switch {
		case !found.Exists || !s.Filter.Table(name):
			t.err, t.Verdict = nil, Skipped
		case t.err != nil:
			t.Verdict = Unproven
		case len(t.definitions) == 0:
			t.dismiss(Skipped, "it is gone, and the schema history lacks its definition, so no deletion can be made")
		case t.exists && len(t.sent.Key) == 0:
			t.dismiss(Skipped, "it has no key any more, so no message can delete one of its rows")
		default:
			s.include(t, found)
		}
	}
	return s.findSharers(names)
}

func (s *sweep) include(t *sweptTable, found kafka.TableTopic) {
	t.sent, t.space = t.definitions[0].Sent(), t.index
	from := s.topics[t.Topic]
	if from == nil {
		from = &topic{name: t.Topic, tables: map[change.TableName]*table{}, producers: map[int64]bool{}, first: t.table}
		space, _ := s.Reader.KeySpace(&change.Table{TableName: t.Table})
		from.merges = found.Compacted || s.Reader.Erases() || space.Vouched
		s.topics[t.Topic] = from
	}
	from.tables[t.Table] = t.table
	if from.merges {
		t.space = from.first.space
	}
}

var errNewProducer = errors.New("the sink has reconnected to Kafka while its topics were read")

// readTopics asks for the sink's producer ids first, to keep other writers' messages apart.
func (s *sweep) readTopics() (err error) {
	if s.own, err = s.ownershipOf(s.Reader); err != nil {
		return err
	}
	progress, _, err := s.Inspect(s.ctx)
	if err != nil {
		return err
	}
	for _, from := range s.sortedTopics() {
		if err := s.readUpTo(from, progress, func(m *kafka.Message) error { return s.take(from, m) }); err != nil {
			return err
		}
		for _, t := range from.tables {
			if from.unnamed && t != nil {
				t.dismiss(Skipped, "its topic's records do not say which table they belong to: set key_include: [database, table]")
			}
		}
	}
	now, err := s.ownershipOf(s.Reader)
	for _, from := range s.topics {
		for producer := range from.producers {
			if now.wrote(producer) && !s.own.wrote(producer) {
				return errNewProducer
			}
		}
	}
	return err
}

// readUpTo reads on to a topic's end. Another writer's open transaction can hide the sink's latest messages.
func (s *sweep) readUpTo(from *topic, progress sinks.Progress, visit func(*kafka.Message) error) (err error) {
	for try := 1; ; try++ {
		err = s.persist(func() error { // a message that is visited again, in its order, changes no history
			offsets, err := s.Reader.Read(s.ctx, from.name, from.offsets, visit)
			if err == nil {
				from.offsets = offsets
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("topic %s: %w", from.name, err)
		}
		written := progress.Offsets[from.name]
		hidden := func(partition int32) bool { return from.offsets[partition] < written[partition] }
		if !slices.ContainsFunc(slices.Collect(maps.Keys(written)), hidden) {
			return nil
		}
		if try == readTries {
			return fmt.Errorf("topic %s cannot be read up to the sink's last message, as behind another writer's open transaction", from.name)
		}
		if err := s.sleep(longestPause); err != nil {
			return err
		}
	}
}

const readTries = 10

// persist repeats a request that a sweep makes for each batch. One timeout would otherwise cost it all that it has read.
func (s *sweep) persist(request func() error) error {
	const tries = 4
	err := request()
	for try := 1; try < tries && err != nil && s.sleep(longestPause) == nil; try++ {
		err = request()
	}
	return err
}

// sighting is what a message says of a key.
type sighting struct {
	// in is the table in whose space the key lies. It is nil for a message that no sweep is about.
	in *table
	// owner is nil unless the message is of a table that is swept.
	owner  *table
	isRow  bool
	oldKey []byte
	// unnamed says that the message may be of several tables.
	unnamed bool
}

func (s *sweep) sight(from *topic, m *kafka.Message) (seen sighting, err error) {
	if m.Key == nil {
		return seen, nil
	}
	if _, stranger, err := s.placeKey(m.Key); stranger || err != nil {
		return seen, err
	}
	var several bool
	row, err := s.Decoder.Decode(m.Key, m.Value, func(name change.TableName) *change.Table {
		seen.owner, several = from.find(name)
		return cmp.Or(seen.owner, from.first).sent
	})
	foreign := errors.Is(err, sinks.ErrForeign)
	if err != nil && !foreign {
		return sighting{}, err
	}
	if row == nil {
		return sighting{}, nil
	}
	seen.in, seen.isRow, seen.oldKey = seen.owner, row.Op != change.Delete, row.OldKey
	seen.unnamed = several && !foreign && seen.isRow
	if from.merges {
		seen.in = from.first
	}
	return seen, nil
}

// take enters a message as a row of one column, which names its table, or as a deletion.
// Other writers' messages go to partitions of their own, below zero.
func (s *sweep) take(from *topic, m *kafka.Message) error {
	seen, err := s.sight(from, m)
	own := s.own.wrote(m.Producer) || m.Offset < s.vouched[topicPartition{from.name, m.Partition}]
	from.producers[m.Producer], from.unnamed = true, from.unnamed || seen.unnamed && own
	if seen.in == nil {
		return err
	}
	e := entry{phase: earlier, partition: m.Partition}
	if !own {
		if seen.isRow && seen.in.meetsShards { // the key has moved to another shard, which ends the sink's row
			if err := s.enter(seen.in, m.Key, e); err != nil {
				return err
			}
		}
		e.partition = ^e.partition
	}
	if seen.oldKey != nil {
		if err := s.enter(seen.in, seen.oldKey, e); err != nil {
			return err
		}
	}
	if seen.isRow {
		owner := unknown
		if seen.owner != nil {
			owner = firstHash + digest(seen.owner.index)
		}
		s.row = s.row[:0].append(owner)
		e.row = s.row
	}
	return s.enter(seen.in, m.Key, e)
}

func (s *sweep) scanTables() (err error) {
	at, err := s.catchUpNow()
	if err == nil {
		err = s.awaitVisibleAt(at)
	}
	if err != nil {
		return err
	}
	for _, t := range s.swept {
		if t.Verdict == "" && t.exists {
			t.err = s.with(func(conn *mysqlconn.Conn) error { return s.scan(conn, t.table) })
		}
	}
	s.scanned, err = s.catchUpNow()
	s.hangUp()
	return err
}

// readSettled enters the keys that have changed during the scan.
func (s *sweep) readSettled() error {
	progress, _, err := s.Inspect(s.ctx)
	if err != nil {
		return err
	}
	for _, from := range s.sortedTopics() {
		err := s.readKeys(from, progress, func(in *table, key []byte) error { return s.enter(in, key, entry{phase: meanwhile}) })
		if err != nil {
			return err
		}
	}
	return nil
}

// readKeys is readUpTo for the keys that messages are about.
func (s *sweep) readKeys(from *topic, progress sinks.Progress, visit func(in *table, key []byte) error) error {
	return s.readUpTo(from, progress, func(m *kafka.Message) error {
		seen, err := s.sight(from, m)
		for _, key := range [][]byte{m.Key, seen.oldKey} {
			if err == nil && seen.in != nil && key != nil {
				err = visit(seen.in, key)
			}
		}
		return err
	})
}

// judge has a key deleted if the sink's last message on each partition is a row of one swept table.
func (s *sweep) judge(entered string, h *history) error {
	if len(h.live) > 0 || h.touched {
		return nil
	}
	owner, ours, theirs := unknown, false, false
	for _, v := range h.versions {
		switch {
		case v.partition < 0 && len(v.row) == 0:
		case v.partition < 0:
			theirs = true
			if !ours {
				owner = v.row.at(0)
			}
		case len(v.row) == 0, ours && v.row.at(0) != owner:
			return nil
		default:
			owner, ours = v.row.at(0), true
		}
	}
	if owner < firstHash {
		return nil
	}
	t := s.swept[owner-firstHash]
	switch {
	case t.Verdict != "" || t.err != nil:
	case !theirs:
		return s.queue(t, []byte(entered[binary.Size(uint32(0)):]))
	case !t.meetsShards:
		t.unowned++
	case ours:
		t.contested++
	}
	return nil
}

// left is snapshot.Swept.Left.
func (t *sweptTable) left() string {
	t.note(t.unowned, "keys that the table lacks and that are not deleted", "their rows are not known to be this stream's; "+
		"if no other stream or program has ever written to the topic, run `millrace verify --repair --sole-writer`")
	t.note(t.contested, "keys that the table lacks and that are not deleted", "another shard has sent a row under the same key "+
		"and may still have it; "+shardAdvice)
	if t.refusal != nil {
		t.note(t.refused, "keys that the table lacks and that cannot be deleted", t.refusal.Error())
	}
	if t.expired {
		t.Notes = append(t.Notes, "retention has removed the topic's oldest records, so their keys are unknown and get no deletion; "+
			"set the topic's cleanup.policy to compact")
	}
	return strings.Join(t.Notes, "; ")
}
