package verify

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	// maxRepairBytes bounds the keys of one round's repairs, which the stream holds in memory too.
	// It allows roughly a hundred thousand short keys.
	maxRepairBytes = 4 << 20
	// maxResends is the most rows of a table that are asked for by key.
	maxResends = 10_000
	// maxRequestBytes keeps a request, and the checkpoints that hold it, small.
	maxRequestBytes = 64 << 10
)

func weigh(key snapshot.Key) (size int) {
	const cellOverhead = 32
	for _, cell := range key {
		size += len(cell) + cellOverhead
	}
	return size
}

// noteResend records the key cells of a row that is missing or stale in the topic.
func (r *round) noteResend(t *table, cells []byte) {
	if r.Post == nil || t.resendAll {
		return
	}
	key := parseKey(cells)
	t.resendAll = len(t.resend) == maxResends || r.keyRoom < weigh(key)
	if t.resendAll {
		r.keyRoom += weigh(slices.Concat(t.resend...))
		t.resend = nil
		return
	}
	t.resend, r.keyRoom = append(t.resend, key), r.keyRoom-weigh(key)
}

// removal is an extra key that is to be deleted.
type removal struct {
	key snapshot.Key
	// recordKeys has the hash of the deletion's record key at each of the round's
	// targets, or 0 where it has none.
	recordKeys []uint64
	// shared is true if another writer has a row under one of those keys.
	shared bool
}

// targets returns all sinks, starting with the one being verified.
func (v *Verifier) targets() []Target {
	return append([]Target{{v.Sink.Name, v.Encoder, v.Reader, v.Decoder}}, v.Others...)
}

// noteRemoval records the record key of a row that the table lacks.
func (r *round) noteRemoval(t *table, recordKey []byte) {
	if r.Post == nil {
		return
	}
	if r.keyRoom <= 0 {
		t.leftOver++
		return
	}
	if found, ok := r.turnBack(t, recordKey); ok {
		t.remove, r.keyRoom = append(t.remove, found), r.keyRoom-weigh(found.key)
	} else if _, _, err := r.findDeletion(t, recordKey); err != nil {
		t.refused, t.refusal = t.refused+1, err
	} else {
		t.oneWay++
	}
}

// turnBack converts a record key back to the table key whose deletion the sink would send under it.
// That fails for a key that a mask has hashed, that a route has made of other columns, or that is
// from an earlier definition. Only a sweep can delete those.
func (r *round) turnBack(t *table, recordKey []byte) (found removal, ok bool) {
	columns, err := r.Decoder.DecodeKey(t.sent, recordKey)
	stored := t.selection.Table()
	if err != nil || len(columns) != len(stored.Key) {
		return removal{}, false
	}
	const nullCell = 0xFB
	key := make(snapshot.Key, len(stored.Key))
	cells := slices.Repeat([][]byte{{nullCell}}, len(stored.Columns))
	for _, c := range columns {
		place := slices.Index(stored.Key, c.Index)
		if place < 0 {
			return removal{}, false
		}
		key[place] = cellOf(&stored.Columns[c.Index], c.Text)
		cells[c.Index] = mysql.PutLengthEncodedString(key[place])
	}
	if _, err := snapshot.NewKeyset(stored).Among([]snapshot.Key{key}); err != nil {
		return removal{}, false
	}
	found.key = key
	// Its error would only say that the cells are no values of their columns.
	_ = t.selection.Unfiltered().Each(slices.Concat(cells...), func(e *change.Event) error {
		found.recordKeys, ok = r.tryDeletion(e, recordKey)
		return nil
	})
	return found, ok
}

// tryDeletion encodes the deletion that a repair would send for a row, as each sink will. It
// returns removal.recordKeys.
func (r *round) tryDeletion(e *change.Event, recordKey []byte) (hashes []uint64, ok bool) {
	asDeletion(e, e.Table.Key)
	for i, target := range r.targets() {
		r.encoded.Reset()
		if target.Encoder.Encode(e, &r.encoded) != nil {
			return nil, false
		}
		var sent []byte
		if len(r.encoded.Records) > 0 {
			sent = r.encoded.Records[0].Key
		}
		if i == 0 && !bytes.Equal(sent, recordKey) {
			return nil, false
		}
		hashes = append(hashes, hashKey(sent))
	}
	return hashes, true
}

// asDeletion turns a row that was read into a deletion that has only some columns.
func asDeletion(e *change.Event, key []int) {
	e.Op, e.Before, e.After = change.Delete, e.After, nil
	for i := range e.Before {
		if !slices.Contains(key, i) {
			e.Before[i] = change.Value{}
		}
	}
}

// cellOf returns a value's text in the form that snapshot.Key uses.
func cellOf(column *change.Column, text []byte) []byte {
	var number uint64
	switch column.Type {
	case change.Enum:
		number = uint64(slices.Index(column.Labels, string(text)) + 1)
	case change.Set:
		for label := range strings.SplitSeq(string(text), ",") {
			if i := slices.Index(column.Labels, label); i >= 0 {
				number |= 1 << i
			}
		}
	default:
		return append([]byte{}, text...)
	}
	return strconv.AppendUint(nil, number, 10)
}

// repair asks the stream to fix a table's differences. The stream reads each key again, and sends
// its row or its deletion, so a late request never undoes a newer change.
func (r *round) repair(t *table) error {
	if r.Post == nil || t.Verdict != Different {
		return nil
	}
	var removed []snapshot.Key
	for _, extra := range t.remove {
		if !extra.shared {
			removed = append(removed, extra.key)
		}
	}
	for keys := slices.Concat(removed, t.resend); len(keys) > 0; {
		count := 0
		for size := 0; count < min(len(keys), snapshot.MaxKeys) && size < maxRequestBytes; count++ {
			size += weigh(keys[count])
		}
		if err := r.Post(r.ctx, snapshot.Request{Only: t.Table, Keys: keys[:count]}); err != nil {
			return err
		}
		t.Repairs, keys = t.Repairs+uint64(count), keys[count:]
	}
	if t.oneWay > 0 {
		request := snapshot.Request{Only: t.Table, Sweep: r.Sink.Name}
		if r.SoleWriter { // which says nothing of records that are yet to be written
			request.Vouched = map[string]map[int32]int64{t.Topic: r.topics[t.Topic].offsets}
		}
		if err := r.Post(r.ctx, request); err != nil {
			return err
		}
		t.Repairs += t.oneWay
		t.note(t.oneWay, "extra keys that cannot be repaired one by one", "the stream compares the whole topic with the table "+
			"to delete them, except those that another writer also has")
	}
	if t.resendAll {
		if err := r.Post(r.ctx, snapshot.Request{Only: t.Table}); err != nil {
			return err
		}
		t.Repairs += t.Missing + t.Stale
		t.Notes = append(t.Notes, "so many rows are missing or stale that the repair takes a snapshot of the whole table")
	}
	advice := vouchAdvice
	if t.meetsShards {
		advice = shardAdvice
	}
	t.note(uint64(len(t.remove)-len(removed)), "extra keys that are not deleted",
		"another writer has sent a row under the same key, which the deletion would remove; "+advice)
	if t.hasOtherWriters {
		t.note(uint64(len(removed)), "deletions for a topic that has other writers", "they also remove any row that "+
			"another writer sends under the same key before they arrive; verify the other streams afterwards")
	}
	t.note(t.leftOver, "extra keys left for another run", "one run repairs a limited number of keys")
	if t.refusal != nil {
		t.note(t.refused, "extra keys that cannot be repaired", t.refusal.Error())
	}
	return nil
}
