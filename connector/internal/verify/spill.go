package verify

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"slices"
)

const (
	fanOut = 64
	// pileBuffer is how much of a pile stays in memory, so small tables need no file.
	pileBuffer = 64 << 10
)

// spill groups any number of values by key in bounded memory. It partitions them into piles by the
// key's hash, and partitions again each pile that turns out too large.
type spill struct {
	seed  maphash.Seed
	piles [fanOut]pile
}

// pile is the content of file, if there is one, and then of buffer.
type pile struct {
	file   *os.File
	buffer []byte
}

func newSpill() *spill { return &spill{seed: maphash.MakeSeed()} }

func (s *spill) add(key, value []byte) error {
	p := &s.piles[maphash.Bytes(s.seed, key)%fanOut]
	p.buffer = appendBytes(appendBytes(p.buffer, key), value)
	if len(p.buffer) < pileBuffer {
		return nil
	}
	if err := p.flush(); err != nil {
		return fmt.Errorf("writing a temporary file: %w; set TMPDIR to use another directory", err)
	}
	return nil
}

func appendBytes(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

func (s *spill) close() {
	for i := range s.piles {
		s.piles[i].close()
	}
}

func (p *pile) flush() (err error) {
	if p.file == nil {
		// The file holds keys. Once it is unlinked, nobody else can open it and a crash cannot
		// leave it behind.
		if p.file, err = os.CreateTemp("", "millrace-verify-"); err != nil {
			return err
		}
		if err := os.Remove(p.file.Name()); err != nil {
			return err
		}
	}
	_, err = p.file.Write(p.buffer)
	p.buffer = p.buffer[:0]
	return err
}

func (p *pile) close() {
	if p.file != nil {
		_ = p.file.Close()
	}
	*p = pile{}
}

// each visits the values in the order in which they were added.
func (p *pile) each(visit func(key, value []byte) error) error {
	var content io.Reader = bytes.NewReader(p.buffer)
	if p.file != nil {
		if _, err := p.file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		content = io.MultiReader(p.file, content)
	}
	reader := bufio.NewReader(content)
	var pair [2][]byte
	for {
		for i := range pair {
			size, err := binary.ReadUvarint(reader)
			if err == nil {
				pair[i] = slices.Grow(pair[i][:0], int(size))[:size]
				_, err = io.ReadFull(reader, pair[i])
			} else if i == 0 && errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return fmt.Errorf("reading a temporary file: %w", err)
			}
		}
		if err := visit(pair[0], pair[1]); err != nil {
			return err
		}
	}
}

var errFull = errors.New("the bucket's keys do not fit in memory")

// keyOverhead is the approximate memory cost of a key, in addition to its bytes and its history's.
const keyOverhead = 256

// fold empties the spill. It visits each key once, with the history built from its values. It keeps
// about budget bytes of histories in memory.
func (s *spill) fold(ctx context.Context, budget int, visit func(key string, h *history) error) error {
	defer s.close()
	for i := range s.piles {
		if err := ctx.Err(); err != nil {
			return err
		}
		p := &s.piles[i]
		err := p.fold(budget, visit)
		if errors.Is(err, errFull) {
			smaller := newSpill()
			if err = p.each(smaller.add); err == nil {
				p.close()
				err = smaller.fold(ctx, budget, visit)
			}
			smaller.close()
		}
		p.close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pile) fold(budget int, visit func(key string, h *history) error) error {
	histories := map[string]*history{}
	err := p.each(func(key, value []byte) error {
		h := histories[string(key)]
		if h == nil {
			h = &history{}
			histories[string(key)], budget = h, budget-len(key)-keyOverhead
		}
		before := h.size()
		h.add(parseEntry(value))
		budget -= h.size() - before
		if budget < 0 && len(histories) > 1 {
			return errFull
		}
		return nil
	})
	for key, h := range histories {
		if err != nil {
			break
		}
		err = visit(key, h)
	}
	return err
}
