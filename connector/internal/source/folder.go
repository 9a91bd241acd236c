package source

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// What this package needs to know of an event's header.
const (
	eventHeaderSize  = 19
	eventTypeOffset  = 4
	eventSizeOffset  = 9
	eventFlagsOffset = 17

	rotateEventType = 4
	inUseFlag       = 1
)

const (
	binlogMagic    = "\xfebin"
	encryptedMagic = "\xfdbin"
)

// folder is binlog files with no server.
type folder struct {
	dir  string
	list []change.Position
	info pipeline.Server
}

func openFolder(dir, lowerCaseNames string) (*folder, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; a file:// source names the folder that holds the binlog files", err)
	}
	f := &folder{dir: dir}
	for _, entry := range entries {
		if _, err := change.ParsePosition(entry.Name() + ":4"); err != nil {
			continue
		}
		if stat, err := os.Stat(filepath.Join(dir, entry.Name())); err != nil {
			return nil, err
		} else if stat.Mode().IsRegular() {
			f.list = append(f.list, change.Position{File: entry.Name(), Offset: uint64(stat.Size())})
		}
	}
	if len(f.list) == 0 {
		return nil, fmt.Errorf("%s has no binlog files, which are named like binlog.000001", dir)
	}
	slices.SortFunc(f.list, change.Position.Compare)
	for i := 1; i < len(f.list); i++ {
		if before, after := f.list[i-1].File, f.list[i].File; !follows(before, after) {
			return nil, fmt.Errorf("in %s, %s does not follow %s; the folder must hold one server's files with none missing", dir, after, before)
		}
	}
	return f, f.inspect(lowerCaseNames)
}

func follows(before, after string) bool {
	a, b := filepath.Ext(before), filepath.Ext(after)
	m, _ := strconv.Atoi(a[1:])
	n, _ := strconv.Atoi(b[1:])
	return n == m+1 && before[:len(before)-len(a)] == after[:len(after)-len(b)]
}

// inspect takes the server's version from the first format description.
func (f *folder) inspect(lowerCaseNames string) error {
	const versionOffset, versionSize = eventHeaderSize + 2, 50
	event, err := formatEvent(&fileReader{dir: f.dir, files: f.list[:1]})
	if err != nil {
		return err
	}
	version, _, _ := bytes.Cut(event[min(len(event), versionOffset):min(len(event), versionOffset+versionSize)], []byte{0})
	f.info = ParseVersion(string(version))
	f.info.Identity, f.info.GTIDs = "files", true
	if f.info.LowerCaseNames, err = strconv.Atoi(lowerCaseNames); err != nil {
		f.info.LowerCaseNames = -1 // no event gives it
	}
	return nil
}

// formatEvent returns the format description that follows a source's opening
// rotate event, and closes the source.
func formatEvent(source pipeline.Source) (event []byte, err error) {
	defer source.Close()
	for range 2 {
		if event, _, err = source.Next(nil); errors.Is(err, io.EOF) {
			return nil, errors.New("a binlog file lacks its format description")
		} else if err != nil {
			return nil, err
		}
	}
	return event, nil
}

func (f *folder) close()                            {}
func (f *folder) Describe() pipeline.Server         { return f.info }
func (f *folder) files() ([]change.Position, error) { return f.list, nil }

func (f *folder) end() (*change.Checkpoint, error) {
	return &change.Checkpoint{Server: f.info.Identity, Position: f.list[len(f.list)-1]}, nil
}

// read starts with the position's file, or with the first. The pipeline skips the rest.
func (f *folder) read(_ context.Context, position change.Position, _ change.GTIDSet, _ bool) (pipeline.Source, error) {
	first := slices.IndexFunc(f.list, func(file change.Position) bool { return file.File == position.File })
	return &fileReader{dir: f.dir, files: f.list[max(first, 0):]}, nil
}

// fileReader yields the events of files as a server would.
type fileReader struct {
	dir    string
	files  []change.Position // those that are not opened yet
	events *bufio.Reader

	file  *os.File
	at    change.Position
	size  uint64
	inUse bool // the server never closed the file, which may therefore end anywhere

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
	if r.at.Offset == r.size {
		dst, err := r.openNext(dst)
		return dst, false, err
	}
	header, err := r.events.Peek(eventHeaderSize)
	var size uint64
	if err == nil {
		size = uint64(binary.LittleEndian.Uint32(header[eventSizeOffset:]))
		r.inUse = r.inUse || r.at.Offset == firstOffset && header[eventFlagsOffset]&inUseFlag != 0
	}
	switch cut := errors.Is(err, io.EOF) || r.at.Offset+size > r.size; {
	case cut && r.inUse:
		dst, err := r.openNext(dst)
		return dst, false, err
	case cut || err == nil && (size < eventHeaderSize || size > maxPayload):
		err = errors.New("the file is cut short or damaged; copy it again")
	case err == nil:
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
	if len(r.files) == 0 {
		return nil, io.EOF
	}
	r.closeFile()
	next := r.files[0]
	path := filepath.Join(r.dir, next.File)
	if r.file, err = os.Open(path); err != nil {
		return nil, err
	}
	r.files, r.at, r.size, r.inUse = r.files[1:], change.Position{File: next.File, Offset: firstOffset}, next.Offset, false
	r.events = bufio.NewReaderSize(io.LimitReader(r.file, int64(r.size)), 256<<10)
	magic := make([]byte, firstOffset)
	if _, err := io.ReadFull(r.events, magic); string(magic) == encryptedMagic {
		return nil, fmt.Errorf("%s is encrypted; fetch it with mysqlbinlog --raw --read-from-remote-server", path)
	} else if err != nil || string(magic) != binlogMagic {
		return nil, fmt.Errorf("%s is no binlog file; unpack it, or move it out of the folder", path)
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
