package segment

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const maxChunk = 256 << 10

// cursor reads the lines between two offsets of a file.
type cursor struct {
	path        string
	offset, end int64 // offset is that of the next line
	chunk       int   // how much to read at once; 0 for maxChunk

	last   int64 // the offset of the previous line
	unread []byte
	buffer []byte
}

func (c *cursor) done() bool { return c.offset >= c.end }

// text returns the next line unchecked. It is valid until the next call.
func (c *cursor) text() ([]byte, error) {
	c.last = c.offset
	for {
		if i := bytes.IndexByte(c.unread, '\n'); i >= 0 {
			text := c.unread[:i+1]
			c.unread, c.offset = c.unread[i+1:], c.offset+int64(i+1)
			return text, nil
		}
		if err := c.fill(); err != nil {
			return nil, err
		}
	}
}

// line returns the next line of a segment.
func (c *cursor) line() (line, error) {
	text, err := c.text()
	if err != nil {
		return line{}, err
	}
	l, err := parseLine(text)
	if err != nil {
		return line{}, c.damaged(err)
	}
	return l, nil
}

func (c *cursor) fill() error {
	have := len(c.unread)
	from := c.offset + int64(have)
	if from >= c.end {
		return c.damaged(errChecksum)
	}
	if c.chunk == 0 {
		c.chunk = maxChunk
	}
	want := int(min(int64(max(c.chunk, have)), c.end-from))
	f, err := os.Open(c.path)
	if errors.Is(err, fs.ErrNotExist) {
		return damaged(c.path, 0, errMissing)
	} else if err != nil {
		return err
	}
	defer f.Close()
	if cap(c.buffer) > 4*max(have+want, c.chunk) {
		c.buffer = nil // it grew for one long line
	}
	c.buffer = slices.Grow(append(c.buffer[:0], c.unread...), want)
	n, err := f.ReadAt(c.buffer[have:have+want], from)
	c.unread = c.buffer[:have+n]
	if n > 0 {
		return nil
	}
	if errors.Is(err, io.EOF) {
		return c.damaged(errShort)
	}
	return err
}

// damaged reports damage in the line that was read last.
func (c *cursor) damaged(cause error) error { return damaged(c.path, lineAt(c.path, c.last), cause) }

// lineAt returns the number in its file of the line at an offset, or 0.
func lineAt(path string, offset int64) int {
	f, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer f.Close()
	before, chunk := io.LimitReader(f, offset), make([]byte, maxChunk)
	for number := 1; ; {
		n, err := before.Read(chunk)
		number += bytes.Count(chunk[:n], []byte{'\n'})
		if err != nil {
			return number
		}
	}
}

// eachObject decodes the lines between two offsets of a catalog or an index.
func eachObject[T any](path string, offset, end int64, visit func(*T)) error {
	for c := (cursor{path: path, offset: offset, end: end}); !c.done(); {
		text, err := c.text()
		if err != nil {
			return err
		}
		var object T
		if _, err = unseal(text); err == nil {
			err = json.Unmarshal(text, &object)
		}
		if err != nil {
			return c.damaged(err)
		}
		visit(&object)
	}
	return nil
}

// indexEvery is the distance in bytes between the entries of an index.
const indexEvery = 1 << 20

// indexEntry is an offset in a segment.
type indexEntry struct {
	Line   uint64 `json:"n"`
	Offset int64  `json:"offset"`
	// Highest is an upper bound for all of the segment's lines before this offset.
	Highest Point `json:"highest"`
}

// lowerBound says which lines are too early. Its zero fields exclude nothing.
type lowerBound struct {
	line     uint64
	position change.Position
	time     time.Time
}

// excludes reports whether all lines up to last and highest are too early.
func (b lowerBound) excludes(last uint64, highest Point) bool {
	return last < b.line || highest.Time.Before(b.time) ||
		b.position.File != "" && highest.Position.Compare(b.position) < 0
}

// seek returns an offset before which the bound excludes every line.
func (s *segment) seek(dir string, bound lowerBound) (offset int64, err error) {
	if !bound.excludes(s.First, s.Start) {
		return 0, nil
	}
	err = eachObject(s.indexPath(dir), 0, s.IndexLength, func(entry *indexEntry) {
		if bound.excludes(entry.Line-1, entry.Highest) {
			offset = entry.Offset
		}
	})
	return offset, err
}
