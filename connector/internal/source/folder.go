package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// filesIdentity stands for the server of any directory.
const filesIdentity = "files"

// folder is binlog files with no server.
type folder struct {
	dir  string
	list []change.Position
	info pipeline.Server
}

func openFolder(dir, lowerCaseNames string) (*folder, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; a file:// source names the directory that holds the binlog files", err)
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
		if before, after := f.list[i-1].File, f.list[i].File; baseName(before) != baseName(after) {
			return nil, fmt.Errorf("%s has both %s and %s; the directory must hold one server's files", dir, before, after)
		}
	}
	return f, f.inspect(lowerCaseNames)
}

func baseName(file string) string { return strings.TrimSuffix(file, filepath.Ext(file)) }

// inspect takes the server's version from the first format description.
func (f *folder) inspect(lowerCaseNames string) error {
	event, err := formatEvent(f.readOne(f.list[0]))
	if err != nil {
		return err
	}
	// Its events carry the source's offsets and file names, not its own.
	if event[eventFlagsOffset]&relayLogFlag != 0 {
		return fmt.Errorf("%s is a relay log, which cannot be streamed; use the source's binlog files, "+
			"or the replica's own if it has log_replica_updates = ON", filepath.Join(f.dir, f.list[0].File))
	}
	version, _, _ := bytes.Cut(event[min(len(event), versionOffset):min(len(event), versionOffset+versionSize)], []byte{0})
	f.info = ParseVersion(string(version))
	f.info.Identity, f.info.GTIDs = filesIdentity, true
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
// The reader stops before a file that does not continue the one before it.
func (f *folder) read(_ context.Context, position change.Position, passed change.GTIDSet, _ bool) (pipeline.Source, error) {
	first := slices.IndexFunc(f.list, func(file change.Position) bool { return file.File == position.File })
	return &fileReader{dir: f.dir, files: f.list[max(first, 0):], judgeEnd: func(end fileEnd, rest []change.Position) error {
		if len(rest) > 0 {
			return f.checkContinuity(end, rest[0], passed)
		}
		if end.cut && !end.inUse {
			return fmt.Errorf("%w: %s is truncated or damaged; copy it again", ErrBinlogGap, end.file.File)
		}
		return nil
	}}, nil
}

// readOne reads as much of one file as is whole.
func (f *folder) readOne(file change.Position) pipeline.Source {
	return &fileReader{dir: f.dir, files: []change.Position{file}, judgeEnd: func(fileEnd, []change.Position) error { return nil }}
}
