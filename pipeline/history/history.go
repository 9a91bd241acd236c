// Package history is the schema history. It keeps a stream's earlier table definitions, so
// that the stream can be rewound to any position (a place) that its source still has.
//
// The history is an undo log. Its records are texts among a checkpoint's Definitions,
// under names that no table has. So every sender stores it with the checkpoint, atomically
// and only where it changes, and the first release ignores it. Storing the DDL instead
// would make each rewind read the binlog from the oldest file on.
//
// Invariants:
//
//  1. Undoing the changes that a place has not reached, newest first, gives the
//     definitions that the stream had there, unless the place lies in a gap or
//     before the head's Since.
//  2. The head has the checksum of the definitions. If anything else changes them, as
//     the first release would, the history is dropped and begins again.
//
// Deprecated: Exported only for Millrace's own packages.
package history

import (
	"maps"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// maxSize bounds a history's bytes. Beyond it the oldest records are dropped, as if their
// binlog had been purged.
const maxSize = 16 << 20

// Server holds the properties of the source that decide how places compare.
type Server struct {
	Identity       string
	MariaDB, GTIDs bool
}

// History is the definitions at one place, and their earlier versions. It is not safe
// for concurrent use.
type History struct {
	server Server
	head   head
	// records are in the order of their numbers, and size is the sum of their sizes.
	records []record
	size    int
	next    uint64
	// tables holds only the definitions. stored holds them together with the history.
	tables, stored *change.Definitions
	// unstored has the changes that stored lacks.
	unstored map[string]string
}

// Open reads a checkpoint's history. If it has none that is valid for this server, a
// new history begins at the checkpoint. Only a newer format version is an error.
func Open(server Server, at *change.Checkpoint) (*History, error) {
	h := &History{server: server, stored: at.Definitions, unstored: map[string]string{}}
	intact, err := h.load()
	if err != nil {
		return nil, err
	}
	if !intact || !h.comparable() {
		for key := range h.stored.Since(h.tables) {
			h.unstored[key] = ""
		}
		h.records, h.size = nil, 0
		h.setHead(placeOf(at), sumOf(h.tables))
	}
	return h, nil
}

// comparable reports whether every place is meaningful on this server.
func (h *History) comparable() bool {
	foreign := func(p *place) bool {
		return p != nil && p.Server != h.server.Identity && (p.GTIDs.IsZero() || !h.server.GTIDs)
	}
	return !foreign(&h.head.Since) && !slices.ContainsFunc(h.records, func(r record) bool { return foreign(&r.At) || foreign(r.GapFrom) })
}

// Tables returns the definitions without their history.
func (h *History) Tables() *change.Definitions { return h.tables }

// Stored returns the definitions with their history, for a checkpoint: the same
// pointer until either changes.
func (h *History) Stored() *change.Definitions {
	if len(h.unstored) > 0 {
		h.stored, h.unstored = h.stored.With(h.unstored), map[string]string{}
	}
	return h.stored
}

// Commit records the definitions after a transaction.
func (h *History) Commit(tx *change.Transaction, tables *change.Definitions) {
	if tables == h.tables {
		return
	}
	end := place{Server: h.server.Identity, Position: change.Position{File: tx.Position.File, Offset: tx.End}}
	end.GTIDs.Add(tx.GTID)
	h.change(end, tables)
}

// Amend records definitions that have changed between transactions.
func (h *History) Amend(at *change.Checkpoint, tables *change.Definitions) {
	if tables != h.tables {
		h.change(placeOf(at), tables)
	}
}

func (h *History) change(at place, tables *change.Definitions) {
	changes := maps.Collect(tables.Since(h.tables))
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		h.add(record{At: at, Name: name}, h.tables.Get(name))
	}
	h.apply(changes)
	h.tables = tables
	for h.size > maxSize {
		h.dropOldest()
	}
}

// apply records changes to h.tables, before they are made.
func (h *History) apply(changes map[string]string) {
	sum := h.head.Sum
	for name, text := range changes {
		sum += checksum(name, text) - checksum(name, h.tables.Get(name))
		h.unstored[name] = text
	}
	h.setHead(h.head.Since, sum)
}

// Prune drops what precedes the oldest place that the source has.
func (h *History) Prune(oldest *change.Checkpoint) {
	for len(h.records) > 0 && h.server.reached(placeOf(oldest), h.records[0].At) {
		h.dropOldest()
	}
}

func (h *History) dropOldest() {
	oldest := h.records[0]
	h.remove(oldest)
	h.records[0], h.records = record{}, h.records[1:]
	if oldest.Answer == nil {
		since := oldest.At
		if !since.GTIDs.IsZero() { // another server may have committed the dropped ones in another order
			since.GTIDs = since.GTIDs.Union(h.head.Since.GTIDs)
		}
		h.setHead(since, h.head.Sum)
	}
}
