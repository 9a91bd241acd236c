// Package jsonb prints MySQL's binary JSON as SELECT does, and applies the diffs
// that a partial update logs. It allocates only by growing reused buffers.
package jsonb

import (
	"encoding/binary"
	"errors"
)

var (
	errDamaged = errors.New("damaged JSON document")
	errTooDeep = errors.New("damaged JSON document: it is nested deeper than a server allows")
)

// maxDepth leaves room above the servers' limit of 100.
const maxDepth = 128

// Types of value.
const (
	smallObject = iota
	largeObject
	smallArray
	largeArray
	literal
	int16Type
	uint16Type
	int32Type
	uint32Type
	int64Type
	uint64Type
	doubleType
	stringType
	opaqueType = 15
)

// A value is a type and the bytes from the value's start to its container's end.
type value struct {
	typ  byte
	data []byte
}

var nullLiteral = []byte{0}

// root returns a document's value. An empty document, which a NOT NULL column with no
// default holds, reads as null.
func root(document []byte) value {
	if len(document) == 0 {
		return value{literal, nullLiteral}
	}
	return value{document[0], document[1:]}
}

func (v value) isObject() bool    { return v.typ <= largeObject }
func (v value) isContainer() bool { return v.typ <= largeArray }

// A container is an object or array: its count and size, an entry for each key,
// an entry for each value, and then what the entries point to. Updates in place
// leave that last part with holes and in any order.
type container struct {
	data   []byte
	count  int
	word   int // the size of counts and offsets
	values int // where the value entries start
	header int // where they end
}

func (c *container) open(v value) bool {
	c.word = 2 << (v.typ & 1)
	c.data = v.data
	if len(c.data) < 2*c.word {
		return false
	}
	count, size := c.wordAt(0), c.wordAt(c.word)
	values := uint64(2 * c.word)
	if v.isObject() {
		values += count * uint64(c.word+2)
	}
	header := values + count*uint64(c.word+1)
	if header > size || size > uint64(len(c.data)) {
		return false
	}
	c.data, c.count, c.values, c.header = c.data[:size], int(count), int(values), int(header)
	return true
}

func (c *container) wordAt(at int) uint64 {
	if c.word == 2 {
		return uint64(binary.LittleEndian.Uint16(c.data[at:]))
	}
	return uint64(binary.LittleEndian.Uint32(c.data[at:]))
}

func (c *container) key(i int) ([]byte, bool) {
	entry := 2*c.word + i*(c.word+2)
	start := c.wordAt(entry)
	end := start + uint64(binary.LittleEndian.Uint16(c.data[entry+c.word:]))
	if start < uint64(c.header) || end > uint64(len(c.data)) {
		return nil, false
	}
	return c.data[start:end], true
}

func (c *container) value(i int) (value, bool) {
	entry := c.values + i*(c.word+1)
	typ := c.data[entry]
	if inlined := typ >= literal && (typ <= uint16Type || typ <= uint32Type && c.word == 4); inlined {
		return value{typ, c.data[entry+1:]}, true
	}
	start := c.wordAt(entry + 1)
	if start < uint64(c.header) || start > uint64(len(c.data)) {
		return value{}, false
	}
	return value{typ, c.data[start:]}, true
}

// counted returns the bytes after a length prefix.
func counted(data []byte) ([]byte, bool) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, false
	}
	return data[n : n+int(size)], true
}
