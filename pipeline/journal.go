package pipeline

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A journal records the keys that the stream has forwarded but a replica may not have
// applied, for the tables that await their snapshot. Only the parser uses it. Its clock
// counts the transactions since the pipeline started.
//
// Invariant: a table's log has an entry for each change after both the log's floor and
// the oldest mark. Entries beyond a limit go to disk, so replica lag costs no memory.
type journal struct {
	dir   string
	limit int
	logs  map[change.TableName]*tableLog
	// floor applies to tables that have no log yet.
	floor floor
	// marks are in order. There is at least one whenever a window is backdated.
	marks []mark
	// inMemory counts the bytes of the blocks that are not on disk.
	inMemory int
	files    []*journalFile
}

// A floor is the latest transaction that a window must not be backdated across.
type floor struct {
	clock    uint64
	obstacle Obstacle
}

// A mark is a point to which a window can be backdated.
type mark struct {
	clock uint64
	gtids change.GTIDSet
	time  time.Time
}

// tableLog is one table's entries. Only its last block can be in memory.
type tableLog struct {
	floor      floor
	projection *projection
	blocks     []journalBlock
	// size counts all bytes ever added.
	size int64
}

// A journalBlock holds whole entries. Its bytes never change once added, so another
// goroutine may read a copy of the block.
type journalBlock struct {
	// start is the offset of the block's first byte in its log. last is the clock of its last entry.
	start int64
	size  int
	last  uint64
	// The entries are in data, or else in file at offset.
	data   []byte
	file   *os.File
	offset int64
}

type journalFile struct {
	file *os.File
	size int64
	last uint64
}

func newJournal(dir string, limit int, clock uint64) *journal {
	return &journal{dir: dir, limit: limit, logs: map[change.TableName]*tableLog{}, floor: floor{clock, JournalStart}}
}

func (j *journal) close() {
	for _, f := range j.files {
		_ = f.file.Close()
	}
}

func (j *journal) logOf(table change.TableName) *tableLog {
	log := j.logs[table]
	if log == nil {
		log = &tableLog{floor: j.floor}
		j.logs[table] = log
	}
	return log
}

// obstructAll sets the floor of every table.
func (j *journal) obstructAll(f floor) {
	j.floor = f
	for _, log := range j.logs {
		log.floor = f
	}
}

// use stops windows from using entries that were made with another definition of the table.
func (l *tableLog) use(p *projection, clock uint64) {
	if l.projection != nil && l.projection != p {
		l.floor = floor{max(l.floor.clock, clock), TableDDL}
	}
	l.projection = p
}

// redefine sets the floor for DDL. That also covers the definition change that use would see next.
func (l *tableLog) redefine(clock uint64) { l.floor, l.projection = floor{clock, TableDDL}, nil }

// marksPerLag is how finely marks divide the time that the journal covers. It keeps
// their number logarithmic in the lag.
const marksPerLag = 256

func (j *journal) mark(clock uint64, gtids change.GTIDSet) {
	n, now := len(j.marks), time.Now()
	if n > 0 && j.marks[n-1].clock >= clock {
		return
	}
	if n > 1 && j.marks[n-1].time.Sub(j.marks[n-2].time) < now.Sub(j.marks[0].time)/marksPerLag {
		j.marks = j.marks[:n-1]
	}
	j.marks = append(j.marks, mark{clock, gtids.Clone(), now})
}

// latestMark returns the clock of the latest mark that a replica has passed.
func (j *journal) latestMark(replicaHas func(change.GTIDSet) bool) (clock uint64, found bool) {
	for _, m := range slices.Backward(j.marks) {
		if replicaHas(m.gtids) {
			return m.clock, true
		}
	}
	return 0, false
}

// firstMark returns the earliest mark at or after from, or else the latest mark.
func (j *journal) firstMark(from uint64) mark {
	if i := slices.IndexFunc(j.marks, func(m mark) bool { return m.clock >= from }); i >= 0 {
		return j.marks[i]
	}
	return j.marks[len(j.marks)-1]
}

// forget drops the entries that only a window from before clock would need.
func (j *journal) forget(clock uint64) {
	if j.marks[0].clock >= clock {
		return
	}
	j.marks = slices.DeleteFunc(j.marks, func(m mark) bool { return m.clock < clock })
	for _, log := range j.logs {
		for len(log.blocks) > 0 && log.blocks[0].last <= clock {
			j.inMemory -= len(log.blocks[0].data)
			log.blocks[0] = journalBlock{}
			log.blocks = log.blocks[1:]
		}
	}
	for len(j.files) > 0 && j.files[0].last <= clock {
		_ = j.files[0].file.Close()
		j.files = j.files[1:]
	}
}

// These are the kinds of entry. An entry consists of its kind, its clock, the
// destinations that received the change, those that followed the row to its new key, the
// key, and an image that may have no columns.
const (
	goneEntry = iota
	wholeEntry
	partialEntry
)

// record adds a change. The arguments are as for Window.note.
func (j *journal) record(log *tableLog, clock uint64, c *rowChange, took, followed, readers DestinationSet) {
	if c.after == nil || c.moves() {
		j.add(log, goneEntry, clock, took, followed, c.oldKey, nil)
	}
	switch {
	case c.after == nil:
	case !c.whole:
		j.add(log, partialEntry, clock, took, 0, c.newKey, c.after)
	case readers&^took != 0:
		j.add(log, wholeEntry, clock, took, 0, c.newKey, c.after)
	default: // no destination gets the chunk's row, so none needs its image
		j.add(log, wholeEntry, clock, took, 0, c.newKey, nil)
	}
}

func (j *journal) add(log *tableLog, kind, clock uint64, took, followed DestinationSet, key []byte, image []change.Value) {
	if n := len(log.blocks); n == 0 || log.blocks[n-1].file != nil {
		log.blocks = append(log.blocks, journalBlock{start: log.size})
	}
	b := &log.blocks[len(log.blocks)-1]
	for _, number := range [...]uint64{kind, clock, uint64(took), uint64(followed), uint64(len(key))} {
		b.data = binary.AppendUvarint(b.data, number)
	}
	b.data = binary.AppendUvarint(append(b.data, key...), uint64(len(image)))
	for _, value := range image {
		for _, number := range [...]uint64{uint64(value.State), value.Num, uint64(len(value.Data))} {
			b.data = binary.AppendUvarint(b.data, number)
		}
		b.data = append(b.data, value.Data...)
	}
	added := len(b.data) - b.size
	b.size, b.last = len(b.data), clock
	log.size += int64(added)
	j.inMemory += added
}

// A new file is started at blocksPerFile times the limit, so that old files can be deleted.
const blocksPerFile = 128

func (j *journal) flushIfFull() error {
	if j.inMemory <= j.limit {
		return nil
	}
	if n := len(j.files); n == 0 || j.files[n-1].size > blocksPerFile*int64(j.limit) {
		file, err := createUnnamed(j.dir, "journal-")
		if err != nil {
			return err
		}
		j.files = append(j.files, &journalFile{file: file})
	}
	f := j.files[len(j.files)-1]
	for _, log := range j.logs {
		if n := len(log.blocks); n > 0 && log.blocks[n-1].file == nil {
			b := &log.blocks[n-1]
			if _, err := f.file.WriteAt(b.data, f.size); err != nil {
				return err
			}
			b.data, b.file, b.offset = nil, f.file, f.size
			f.size, f.last = f.size+int64(b.size), max(f.last, b.last)
		}
	}
	j.inMemory = 0
	return nil
}

// createUnnamed creates a file that disappears when the process ends, even in a crash.
func createUnnamed(dir, prefix string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, prefix)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// replay applies a log's entries after a given clock to some keys, as an open window would have.
type replay struct {
	notes *Window
	keys  map[string]struct{}
	since uint64
	// done is the offset in the log up to which entries have been read.
	done   int64
	buffer []byte
	image  []change.Value
}

// run continues where its last call ended.
func (r *replay) run(blocks []journalBlock) error {
	for _, b := range blocks {
		end := b.start + int64(b.size)
		if b.last <= r.since || end <= r.done {
			continue
		}
		data := b.data
		if b.file != nil {
			r.buffer = slices.Grow(r.buffer[:0], b.size)[:b.size]
			if _, err := b.file.ReadAt(r.buffer, b.offset); errors.Is(err, os.ErrClosed) {
				return ErrStale // the journal was dropped
			} else if err != nil {
				return fmt.Errorf("reading the snapshot's key journal in state_dir: %w", err)
			}
			data = r.buffer
		}
		for entries := entryReader(data[max(r.done-b.start, 0):]); len(entries) > 0; {
			r.take(&entries)
		}
		r.done = end
	}
	return nil
}

func (r *replay) take(e *entryReader) {
	kind, clock := e.number(), e.number()
	took, followed := DestinationSet(e.number()), DestinationSet(e.number())
	key := e.bytes()
	r.image = r.image[:0]
	for range e.number() {
		r.image = append(r.image, change.Value{State: change.State(e.number()), Num: e.number(), Data: e.bytes()})
	}
	if _, wanted := r.keys[string(key)]; !wanted || clock <= r.since {
		return
	}
	if kind == goneEntry {
		r.notes.noteGone(key, took, followed)
	} else {
		r.notes.noteRow(key, r.image, kind == wholeEntry, took)
	}
}

// entryReader reads only what journal.add wrote in this process.
type entryReader []byte

func (e *entryReader) number() uint64 {
	number, size := binary.Uvarint(*e)
	*e = (*e)[size:]
	return number
}

func (e *entryReader) bytes() []byte {
	size := e.number()
	data := (*e)[:size]
	*e = (*e)[size:]
	return data
}
