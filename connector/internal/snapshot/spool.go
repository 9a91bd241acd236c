package snapshot

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
)

// rowReader is a result that is read row by row, as mysqlconn.Rows is.
type rowReader interface {
	Next(dst []byte) (_ []byte, found bool, err error)
}

// spool keeps a result on disk, so that the server need not wait for its reader.
type spool struct {
	file   *os.File
	reader *bufio.Reader
}

const spoolBuffer = 256 << 10

// newSpool creates an unlinked file, which disappears however the process ends.
func newSpool(dir string) (*spool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, spoolError(err)
	}
	file, err := os.CreateTemp(dir, "snapshot-")
	if err != nil {
		return nil, spoolError(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, spoolError(errors.Join(err, file.Close()))
	}
	return &spool{file: file}, nil
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("spool the table's rows to disk: %w; make room in state_dir", err)
}

func (s *spool) close() { _ = s.file.Close() }

// fill stores all rows. It calls begun once the first row has arrived, or the result is known to be
// empty.
func (s *spool) fill(ctx context.Context, rows rowReader, begun func()) error {
	out := bufio.NewWriterSize(s.file, spoolBuffer)
	row, found, err := rows.Next(nil)
	if err == nil {
		begun()
	}
	for ; found; row, found, err = rows.Next(row[:0]) {
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(row)))) // out keeps its first error
		if _, err := out.Write(row); err != nil {
			return spoolError(err)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if err != nil {
		return err
	}
	s.reader = bufio.NewReaderSize(io.NewSectionReader(s.file, 0, math.MaxInt64), spoolBuffer)
	return spoolError(out.Flush())
}

// Next implements rowReader, once fill has succeeded.
func (s *spool) Next(dst []byte) ([]byte, bool, error) {
	size, err := binary.ReadUvarint(s.reader)
	if errors.Is(err, io.EOF) {
		return dst, false, nil
	}
	if err == nil {
		start := len(dst)
		dst = slices.Grow(dst, int(size))[:start+int(size)]
		_, err = io.ReadFull(s.reader, dst[start:])
	}
	return dst, err == nil, spoolError(err)
}
