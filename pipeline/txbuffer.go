package pipeline

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"math"
	"os"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
)

// txBuffer holds a transaction's captured changes until its end is read, because
// binlogs contain rows that were rolled back: prepared XA, ROLLBACK TO SAVEPOINT, and
// on MariaDB a ROLLBACK after CREATE TEMPORARY TABLE.
//
// The oldest entries move to a file when memory is full. Nothing here has to outlive
// the process: the checkpoint is still before the transaction.
type txBuffer struct {
	limit    int
	spillDir string

	memory  []byte
	file    *os.File
	spilled int64

	bindings   register[*binding]
	cost       int // as in run
	statements []bufferedStatement
	rows       uint64
	// savepoint is where the latest savepoint's entry ends, or 0.
	savepoint int64
	// last, if it has a binding, comes after the other entries. Its rows are still in their event.
	last     entry
	lastRows binlog.Rows

	// The state of replay, kept here so that it allocates nothing.
	tables   register[change.TableName]
	counts   []change.TableRows
	entry    entry
	cursor   int64 // of read
	fromFile *bufio.Reader
	header   [entrySize]byte
	// query is the text of the entry's statement. newQuery is true if no run has it yet.
	query    []byte
	newQuery bool
}

type bufferedStatement struct {
	*change.Statement
	origin change.Origin
}

// entry describes one rows event. In the buffer, its rows follow it.
type entry struct {
	binding *binding
	rows    uint32
	size    uint32
	row     uint64 // the number of the table's rows before these
	origin  change.Origin
}

const entrySize = 28

func (b *txBuffer) size() int64 { return b.spilled + int64(len(b.memory)) }

func (b *txBuffer) empty() bool { return b.rows == 0 && len(b.statements) == 0 }

func (b *txBuffer) add(bound *binding, rows *binlog.Rows, count int, origin change.Origin) error {
	le := binary.LittleEndian
	var large []byte // written to the file without being copied
	if len(rows.Images()) > b.limit {
		large, rows = rows.Images(), rows.WithoutImages()
	}
	start := len(b.memory)
	b.memory = rows.AppendPlain(append(b.memory, make([]byte, entrySize)...))
	header := b.memory[start:]
	size := len(header) - entrySize + len(large)
	le.PutUint32(header[0:], uint32(b.bindings.index(bound)))
	le.PutUint32(header[4:], uint32(count))
	le.PutUint32(header[8:], uint32(size))
	le.PutUint32(header[12:], origin.Size)
	le.PutUint32(header[16:], origin.Seconds)
	le.PutUint64(header[20:], origin.Offset)
	b.rows += uint64(count)
	b.cost += bound.cost(size, count)
	if large != nil {
		return b.spill(large...)
	}
	return b.spillIfFull()
}

func (b *txBuffer) spillIfFull() error {
	if len(b.memory) > b.limit {
		return b.spill()
	}
	return nil
}

// spill moves what is in memory to the file, followed by more.
func (b *txBuffer) spill(more ...byte) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("writing a large transaction to disk: %w; free space in state_dir", err)
		}
	}()
	if b.file == nil {
		if b.file, err = createUnnamed(b.spillDir, "transaction-"); err != nil {
			return err
		}
	}
	for _, data := range [...][]byte{b.memory, more} {
		if _, err := b.file.WriteAt(data, b.spilled); err != nil {
			return err
		}
		b.spilled += int64(len(data))
	}
	b.memory = trimmed(b.memory, 2*b.limit)
	return nil
}

// borrow is like add, but does not copy. It is for rows that are directly followed by
// their commit, which in most transactions is all of the rows. They must stay valid
// until the replay.
func (b *txBuffer) borrow(bound *binding, rows *binlog.Rows, count int, origin change.Origin) {
	size := rows.PlainSize()
	b.last.binding, b.last.rows, b.last.size, b.last.origin = bound, uint32(count), uint32(size), origin
	b.last.origin.TableID = bound.tableID
	b.lastRows = *rows
	b.rows += uint64(count)
	b.cost += bound.cost(size, count)
}

// trimmed empties a buffer, and releases it if it has grown beyond limit.
func trimmed(buffer []byte, limit int) []byte {
	if cap(buffer) > limit {
		return nil
	}
	return buffer[:0]
}

// A savepoint is also an entry. It has this tag in place of a binding, then its name's
// hash, the number of rows before it, and the previous savepoint. Servers do not log
// RELEASE SAVEPOINT, so a transaction may have a savepoint for every row.
const savepointTag = math.MaxUint32

var savepointSeed = maphash.MakeSeed()

func (b *txBuffer) mark(name string) error {
	le := binary.LittleEndian
	b.memory = le.AppendUint64(le.AppendUint32(b.memory, savepointTag), maphash.String(savepointSeed, name))
	b.memory = le.AppendUint64(le.AppendUint64(b.memory, b.rows), uint64(b.savepoint))
	b.savepoint = b.size()
	return b.spillIfFull()
}

// rollBackTo undoes what followed the latest savepoint of a name.
func (b *txBuffer) rollBackTo(name string) error {
	le, header, hash := binary.LittleEndian, b.header[:], maphash.String(savepointSeed, name)
	for end := b.savepoint; end > 0; end = int64(le.Uint64(header[20:])) {
		if start := end - entrySize; start >= b.spilled {
			copy(header, b.memory[start-b.spilled:])
		} else if _, err := b.file.ReadAt(header, start); err != nil {
			return readBackError(err)
		}
		if le.Uint64(header[4:]) == hash {
			b.savepoint, b.rows, b.spilled = end, le.Uint64(header[12:]), min(b.spilled, end)
			b.memory = b.memory[:end-b.spilled]
			return nil
		}
	}
	return fmt.Errorf("the transaction rolls back to a savepoint that is not in the binlog; %s", skipAdvice)
}

// readBackError does not wrap, because an io.EOF would be mistaken for the source's end.
func readBackError(err error) error {
	return errors.New("reading a large transaction back from disk: " + err.Error())
}

// replay calls visit for each entry in order. visit must consume the entry's rows with appendRows.
func (b *txBuffer) replay(visit func(*entry) error) error {
	if b.spilled > 0 {
		b.fromFile = bufio.NewReaderSize(io.NewSectionReader(b.file, 0, b.spilled), 64<<10)
	}
	le, header, e := binary.LittleEndian, b.header[:], &b.entry
	*e, b.cursor = entry{}, 0
	for b.cursor < b.size() {
		if err := b.read(header); err != nil {
			return err
		}
		switch le.Uint32(header) {
		case savepointTag:
			continue
		case queryTag:
			if err := b.readQuery(header); err != nil {
				return err
			}
			continue
		}
		e.binding, e.rows, e.size = b.bindings.items[le.Uint32(header[0:])], le.Uint32(header[4:]), le.Uint32(header[8:])
		e.origin.Size, e.origin.Seconds, e.origin.Offset = le.Uint32(header[12:]), le.Uint32(header[16:]), le.Uint64(header[20:])
		e.origin.TableID = e.binding.tableID
		count := b.counter(e.binding.table.TableName)
		e.row = *count
		if err := visit(e); err != nil {
			return err
		}
		*count += uint64(e.rows)
	}
	if b.last.binding == nil {
		return nil
	}
	if len(b.counts) > 0 {
		b.last.row = *b.counter(b.last.binding.table.TableName)
	}
	return visit(&b.last)
}

// appendRows appends the rows of the entry being replayed.
func (b *txBuffer) appendRows(dst []byte, e *entry) ([]byte, error) {
	start := len(dst)
	dst = slices.Grow(dst, int(e.size))
	if e == &b.last {
		return b.lastRows.AppendPlain(dst), nil
	}
	dst = dst[:start+int(e.size)]
	return dst, b.read(dst[start:])
}

// read fills dst with the next bytes of a replay. An entry is either entirely in the file or
// entirely in memory.
func (b *txBuffer) read(dst []byte) error {
	at := b.cursor
	b.cursor += int64(len(dst))
	if at >= b.spilled {
		copy(dst, b.memory[at-b.spilled:])
	} else if _, err := io.ReadFull(b.fromFile, dst); err != nil {
		return readBackError(err)
	}
	return nil
}

func (b *txBuffer) counter(name change.TableName) *uint64 {
	i := b.tables.index(name)
	if i == len(b.counts) {
		b.counts = append(b.counts, change.TableRows{TableName: name})
	}
	return &b.counts[i].Rows
}

// replayed counts, by table, the rows of the entries that have been replayed.
func (b *txBuffer) replayed() []change.TableRows { return slices.Clone(b.counts) }

func (b *txBuffer) reset() {
	if b.file != nil {
		_ = b.file.Close() // its content is no longer needed
		b.fromFile = nil
	}
	b.memory, b.file, b.spilled, b.rows, b.cost = trimmed(b.memory, 2*b.limit), nil, 0, 0, 0
	b.statements, b.savepoint, b.counts = nil, 0, b.counts[:0]
	b.last, b.lastRows, b.query = entry{}, binlog.Rows{}, trimmed(b.query, b.limit)
	b.bindings.reset()
	b.tables.reset()
}

// register assigns numbers to distinct items. A transaction usually has few, so the
// first ones are searched linearly, and only the rest go into a map.
type register[T comparable] struct {
	items []T
	rest  map[T]int
}

func (r *register[T]) index(item T) int {
	const searched = 16
	if i := slices.Index(r.items[:min(len(r.items), searched)], item); i >= 0 {
		return i
	}
	if i, found := r.rest[item]; found {
		return i
	}
	if len(r.items) >= searched {
		if r.rest == nil {
			r.rest = map[T]int{}
		}
		r.rest[item] = len(r.items)
	}
	r.items = append(r.items, item)
	return len(r.items) - 1
}

func (r *register[T]) reset() {
	if len(r.items) == 0 {
		return
	}
	clear(r.items)
	r.items, r.rest = r.items[:0], nil
}
