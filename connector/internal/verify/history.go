package verify

import (
	"encoding/binary"
	"slices"
)

// A digest is a hash of one column's value. Two reserved values say why there is no hash.
type digest uint64

const (
	// unknown agrees with any value.
	unknown digest = iota
	// unchanged is a column that a partial update left out.
	unchanged
	firstHash
)

const digestSize = 8

// digests holds a little-endian digest for each column of a table.
type digests []byte

func (d digests) len() int            { return len(d) / digestSize }
func (d digests) at(i int) digest     { return digest(binary.LittleEndian.Uint64(d[i*digestSize:])) }
func (d digests) set(i int, v digest) { binary.LittleEndian.PutUint64(d[i*digestSize:], uint64(v)) }

func (d digests) append(v digest) digests { return binary.LittleEndian.AppendUint64(d, uint64(v)) }

// contradicts reports whether both know some column's value, and disagree on it.
func (d digests) contradicts(other digests) bool {
	for i := range min(d.len(), other.len()) {
		if a, b := d.at(i), other.at(i); a != b && a >= firstHash && b >= firstHash {
			return true
		}
	}
	return false
}

func (d digests) complete() bool {
	for i := range d.len() {
		if d.at(i) < firstHash {
			return false
		}
	}
	return true
}

// A phase says where an entry comes from. A key's entries arrive in this order.
type phase byte

const (
	earlier   phase = iota // the topic, as read before the table
	selected               // the table
	meanwhile              // the topic, as read after the table
)

// entry is a message about a key, or the table's row of that key.
type entry struct {
	phase     phase
	partition int32
	// producer is the id with which a message was written.
	producer int64
	// row is empty for a deletion.
	row digests
	// cells is a selected row's key as the server gave it, before any mask.
	cells []byte
}

func (e entry) append(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(append(dst, byte(e.phase)), uint32(e.partition))
	return append(appendBytes(binary.AppendVarint(dst, e.producer), e.row), e.cells...)
}

func parseEntry(stored []byte) entry {
	e := entry{phase: phase(stored[0]), partition: int32(binary.LittleEndian.Uint32(stored[1:]))}
	producer, size := binary.Varint(stored[5:])
	e.producer = producer
	e.row, e.cells = cutBytes(stored[5+size:])
	return e
}

func cutBytes(stored []byte) (data, rest []byte) {
	size, n := binary.Uvarint(stored)
	return stored[n : n+int(size)], stored[n+int(size):]
}

// history judges one key. The table agrees with the topic if its row, or the row's absence, matches
// the topic's state before the SELECT or at any moment up to its end. This needs no pause in the
// writes, so it also works for a key that changes constantly.
type history struct {
	// versions holds the latest row of each partition that has seen the key. Messages on different
	// partitions are unordered, so any of them may be the latest.
	versions []version

	live  digests // empty if the table has no such row
	cells []byte
	twice bool // the table has two rows with this key

	touched bool // by a message of the last phase
	agreed  bool
	partial bool // the version that agreed lacks columns
	// spared is the only earlier version, without the columns that were sent meanwhile.
	spared digests
}

type version struct {
	partition int32
	producer  int64
	row       digests // empty if deleted
}

func (h *history) size() int {
	size := cap(h.live) + cap(h.cells) + cap(h.spared)
	for _, v := range h.versions {
		size += cap(v.row)
	}
	return size
}

func (h *history) add(e entry) {
	switch e.phase {
	case earlier:
		h.apply(e)
	case selected:
		h.twice, h.live, h.cells = len(h.live) > 0, slices.Clone(e.row), slices.Clone(e.cells)
	case meanwhile:
		if !h.touched {
			h.touched = true
			h.compare()
			if len(h.versions) == 1 {
				h.spared = slices.Clone(h.versions[0].row)
			}
		}
		for i := range h.spared.len() {
			if len(e.row) == 0 || e.row.at(i) != unchanged {
				h.spared.set(i, unknown)
			}
		}
		h.apply(e)
		h.compare()
	}
}

func (h *history) apply(e entry) {
	i := slices.IndexFunc(h.versions, func(v version) bool { return v.partition == e.partition })
	if i < 0 {
		i, h.versions = len(h.versions), append(h.versions, version{partition: e.partition})
	}
	v := &h.versions[i]
	v.producer = e.producer
	if len(v.row) != len(e.row) {
		v.row = append(v.row[:0], e.row...)
	}
	for column := range e.row.len() {
		if value := e.row.at(column); value != unchanged {
			v.row.set(column, value)
		}
	}
}

func (h *history) compare() {
	h.agreed = h.agreed || len(h.versions)+len(h.live) == 0
	for _, v := range h.versions {
		if !h.agreed && len(v.row) == len(h.live) && !v.row.contradicts(h.live) {
			h.agreed, h.partial = true, !v.row.complete()
		}
	}
}

// An outcome is the result of judging a key's history.
type outcome uint8

const (
	agrees outcome = iota
	missing
	stale
	extra
	// unowned is a key that the table lacks, and that may be another stream's.
	unowned
	// unsettled is a key that never agreed, but that the stream has since sent again. Compaction
	// may have removed the version that the SELECT saw.
	unsettled
	// ambiguous is a key that several rows have.
	ambiguous
)

// isOwn reports whether the sink wrote the key's last message on every partition.
func (h *history) isOwn(own ownership) bool {
	return !slices.ContainsFunc(h.versions, func(v version) bool { return !own.wrote(v.producer) })
}

func (h *history) outcome(own ownership) outcome {
	h.compare()
	switch {
	case h.twice && !h.touched:
		return ambiguous
	case h.agreed:
		return agrees
	case len(h.live) == 0 && !h.isOwn(own):
		return unowned
	case h.touched && h.isOwn(own) && !h.spared.contradicts(h.live):
		return unsettled
	case len(h.live) == 0:
		return extra
	case slices.ContainsFunc(h.versions, func(v version) bool { return len(v.row) > 0 }):
		return stale
	}
	return missing
}
