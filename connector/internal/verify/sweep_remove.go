package verify

import (
	"errors"
	"hash/maphash"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// batchID names the keys of one table that have the same columns of the same definition.
type batchID struct {
	table, definition int
	columns           string
}

// batch is the deletions of one pipeline.Removal.
type batch struct {
	keys      pipeline.Selection
	deletions []deletion
}

type deletion struct {
	recordKey []byte
	// row has the key's cells, and NULL for all others.
	row []byte
}

// queue adds a key's deletion to its batch.
func (s *sweep) queue(t *sweptTable, recordKey []byte) error {
	id, row, err := s.findDeletion(t.table, recordKey)
	if err != nil {
		t.refused, t.refusal = t.refused+1, err
		return s.ctx.Err()
	}
	if s.pending[id] == nil {
		s.pending[id] = &batch{keys: s.asSent[id]}
	}
	return s.add(s.pending[id], deletion{recordKey, row})
}

// add must follow findDeletion.
func (s *sweep) add(b *batch, d deletion) error {
	const recordOverhead = 128
	b.deletions, s.pendingBytes = append(b.deletions, d), s.pendingBytes+len(d.row)
	for _, record := range s.encoded.Records {
		s.pendingBytes += len(record.Key) + len(record.Value) + recordOverhead
	}
	if s.pendingBytes < s.remover.MaxBytes && len(b.deletions) < s.remover.MaxKeys {
		return nil
	}
	return s.removePending()
}

// removalTries is how often a batch may be spoiled before its table is swept anew.
const removalTries = 5

func (s *sweep) removePending() error {
	for id, b := range s.pending {
		t := s.swept[id.table]
		if len(b.deletions) == 0 || t.err != nil {
			continue
		}
		earlier := t.exists && id.definition > 0
		err := s.remove(t, b, earlier)
		for try := 1; try < removalTries && errors.Is(err, pipeline.ErrStale); try++ {
			err = s.remove(t, b, earlier)
		}
		if errors.Is(err, pipeline.ErrStale) {
			t.err = errors.New("DDL, a snapshot or a large transaction has come between the table's keys and their deletions")
		} else if err != nil {
			return err
		}
	}
	clear(s.pending)
	s.pendingBytes = 0
	return nil
}

func (s *sweep) remove(t *sweptTable, b *batch, thenCopy bool) error {
	from := s.topics[t.Topic]
	removal := &pipeline.Removal{Keys: b.keys, Meets: s.meets(from, t.Table)}
	if t.exists {
		removal.Current = t.sent
	}
	defer removal.Close()
	seq, err := s.remover.Watch(s.ctx, removal, s.scanned, len(b.deletions))
	if err != nil {
		return err
	}
	if err := s.readNewer(from, seq); err != nil {
		return err
	}
	var rows []byte
	sent := map[spacedKey]bool{}
	for _, d := range b.deletions {
		if key := (spacedKey{t.space, string(d.recordKey)}); s.touched.has(key) {
			t.again = true
		} else {
			rows, sent[key] = append(rows, d.row...), true
		}
	}
	if len(rows) == 0 {
		return nil
	}
	spared, err := s.remover.Remove(s.ctx, removal, rows, thenCopy)
	if err == nil {
		t.again, from.deleted = t.again || spared > 0, sent
	}
	return err
}

// readNewer notes the keys that a topic has gained, once the sink has passed a Seq.
// It leaves out those that the sweep has sent, which are done with and could fill the filter.
func (s *sweep) readNewer(from *topic, seq uint64) error {
	var progress sinks.Progress
	lacking := func(at *change.Checkpoint, _ map[string][]byte) (string, error) {
		if at.Seq <= seq {
			return "Kafka has yet to commit its latest batch", nil
		}
		return "", nil
	}
	err := s.persist(func() (err error) {
		progress, err = s.await(lacking)
		return err
	})
	if err != nil {
		return err
	}
	if s.touched == nil {
		s.touched = &keyFilter{seed: maphash.MakeSeed()}
	}
	return s.readKeys(from, progress, func(in *table, key []byte) error {
		if spaced := (spacedKey{in.space, string(key)}); !from.deleted[spaced] {
			s.touched.add(spaced)
		}
		return nil
	})
}

// meets returns pipeline.Removal.Meets.
func (s *sweep) meets(from *topic, name change.TableName) func(change.TableName) bool {
	own, _ := s.Reader.KeySpace(&change.Table{TableName: name})
	known := map[change.TableName]bool{name: true}
	return func(other change.TableName) bool {
		meets, found := known[other]
		if !found && from.merges {
			theirs, keyed := s.Reader.KeySpace(&change.Table{TableName: other})
			meets = keyed && theirs.Topic == own.Topic && theirs.Names == own.Names
			known[other] = meets
		}
		return meets
	}
}

// keyFilter is a set of fixed size that may have keys which were never added. Such a key
// is left for the next sweep, whose filter has another seed.
type keyFilter struct {
	seed  maphash.Seed
	words [1 << 19]uint64
}

// spacedKey is a record's key, and the space that it lies in.
type spacedKey struct {
	space int
	key   string
}

func (f *keyFilter) bit(key spacedKey) (word *uint64, mask uint64) {
	hash := maphash.Comparable(f.seed, key)
	return &f.words[hash/64%uint64(len(f.words))], 1 << (hash % 64)
}

func (f *keyFilter) add(key spacedKey) {
	word, mask := f.bit(key)
	*word |= mask
}

func (f *keyFilter) has(key spacedKey) bool {
	word, mask := f.bit(key)
	return *word&mask != 0
}
