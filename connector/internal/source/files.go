package source

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// These are the parts of the event header and the format description event that this package needs.
const (
	eventHeaderSize     = 19
	eventTypeOffset     = 4
	eventServerIDOffset = 5
	eventSizeOffset     = 9
	eventFlagsOffset    = 17

	stopEventType   = 3
	rotateEventType = 4
	inUseFlag       = 1
	relayLogFlag    = 0x40

	firstOffset  = 4             // of a file's first event
	maxEventSize = 1<<30 + 1<<20 // the servers' own limit, plus room for headers

	versionOffset, versionSize = eventHeaderSize + 2, 50
	// startupOffset is the offset of a timestamp that is set only in the first file after a server start.
	startupOffset = versionOffset + versionSize
)

const (
	binlogMagic    = "\xfebin"
	encryptedMagic = "\xfdbin"
)

// fileEnd describes how a binlog file ends.
type fileEnd struct {
	// file has the file's name and size.
	file change.Position
	// last is the header of the last complete event.
	last [eventHeaderSize]byte
	// cut is true if a truncated event follows the last complete one.
	cut bool
	// inUse is true if the server had not closed the file when it was copied.
	inUse bool
}

// fileReader yields the events of files as a server would.
type fileReader struct {
	dir   string
	files []change.Position // the files that are not opened yet
	// judgeEnd is called at the end of each file, and its error ends the reading.
	judgeEnd func(end fileEnd, rest []change.Position) error

	file   *os.File
	events *bufio.Reader
	at     change.Position
	end    fileEnd

	closing sync.Mutex
	closed  bool
}

// Next implements pipeline.Source.
func (r *fileReader) Next(dst []byte) ([]byte, bool, error) {
	r.closing.Lock()
	defer r.closing.Unlock()
	if r.closed {
		return nil, false, os.ErrClosed
	}
	if r.at.Offset == r.end.file.Offset {
		dst, err := r.openNext(dst)
		return dst, false, err
	}
	header, err := r.events.Peek(eventHeaderSize)
	var size uint64
	if err == nil {
		size = uint64(binary.LittleEndian.Uint32(header[eventSizeOffset:]))
		r.end.inUse = r.end.inUse || r.at.Offset == firstOffset && header[eventFlagsOffset]&inUseFlag != 0
	}
	r.end.cut = errors.Is(err, io.EOF) || r.at.Offset+size > r.end.file.Offset
	switch {
	case r.end.cut:
		dst, err := r.openNext(dst)
		return dst, false, err
	case err == nil && (size < eventHeaderSize || size > maxEventSize):
		err = errors.New("the file is damaged; copy it again")
	case err == nil:
		copy(r.end.last[:], header)
		dst = slices.Grow(dst, int(size))[:len(dst)+int(size)]
		_, err = io.ReadFull(r.events, dst[len(dst)-int(size):])
	}
	if err != nil {
		return nil, false, fmt.Errorf("at %s: %v", r.at, err) //nolint:errorlint // an io.EOF here must not look like the end
	}
	r.at.Offset += size
	return dst, false, nil
}

// openNext opens the next file and appends a rotate event that names it.
func (r *fileReader) openNext(dst []byte) (_ []byte, err error) {
	if r.file != nil {
		if err := r.judgeEnd(r.end, r.files); err != nil {
			return nil, fmt.Errorf("at %s: %w", r.at, err)
		}
	}
	if len(r.files) == 0 {
		return nil, io.EOF
	}
	r.closeFile()
	next := r.files[0]
	path := filepath.Join(r.dir, next.File)
	if r.file, err = os.Open(path); err != nil {
		return nil, err
	}
	r.files, r.at, r.end = r.files[1:], change.Position{File: next.File, Offset: firstOffset}, fileEnd{file: next}
	r.events = bufio.NewReaderSize(io.LimitReader(r.file, int64(next.Offset)), 256<<10)
	magic := make([]byte, firstOffset)
	if _, err := io.ReadFull(r.events, magic); string(magic) == encryptedMagic {
		return nil, fmt.Errorf("%s is encrypted; fetch it with mysqlbinlog --raw --read-from-remote-server", path)
	} else if err != nil || string(magic) != binlogMagic {
		return nil, fmt.Errorf("%s is not a binlog file; decompress it, or move it out of the directory", path)
	}
	var header [eventHeaderSize]byte
	header[eventTypeOffset] = rotateEventType
	binary.LittleEndian.PutUint32(header[eventSizeOffset:], uint32(eventHeaderSize+8+len(next.File)))
	return append(binary.LittleEndian.AppendUint64(append(dst, header[:]...), firstOffset), next.File...), nil
}

func (r *fileReader) closeFile() {
	if r.file != nil {
		_ = r.file.Close() // it was only read
	}
}

func (r *fileReader) Buffered() bool      { return true }
func (r *fileReader) Ack(change.Position) {}

func (r *fileReader) Close() {
	r.closing.Lock()
	defer r.closing.Unlock()
	r.closed = true
	r.closeFile()
}
