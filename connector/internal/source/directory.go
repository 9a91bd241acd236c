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

// filesIdentity is the server identity of every directory of binlog files.
const filesIdentity = "files"

// directory is a directory of binlog files, read without a server.
type directory struct {
	dir  string
	list []change.Position
	info pipeline.Server
}

func openDirectory(dir, lowerCaseNames string) (*directory, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; a file:// source names the directory that holds the binlog files", err)
	}
	d := &directory{dir: dir}
	for _, entry := range entries {
		// Every MariaDB data directory has the Aria engine's logs, which are numbered like a binlog.
		if _, err := change.ParsePosition(entry.Name() + ":4"); err != nil || baseName(entry.Name()) == "aria_log" {
			continue
		}
		if stat, err := os.Stat(filepath.Join(dir, entry.Name())); err != nil {
			return nil, err
		} else if stat.Mode().IsRegular() {
			d.list = append(d.list, change.Position{File: entry.Name(), Offset: uint64(stat.Size())})
		}
	}
	if len(d.list) == 0 {
		return nil, fmt.Errorf("%s has no binlog files, which are named like binlog.000001", dir)
	}
	slices.SortFunc(d.list, change.Position.Compare)
	for i := 1; i < len(d.list); i++ {
		if before, after := d.list[i-1].File, d.list[i].File; baseName(before) != baseName(after) {
			return nil, fmt.Errorf("%s has both %s and %s; the directory must hold one server's files", dir, before, after)
		}
	}
	return d, d.inspect(lowerCaseNames)
}

func baseName(file string) string { return strings.TrimSuffix(file, filepath.Ext(file)) }

// inspect takes the server's version from the first format description.
func (d *directory) inspect(lowerCaseNames string) error {
	event, err := formatEvent(d.readOne(d.list[0]))
	if err != nil {
		return err
	}
	// A relay log's events carry the source's offsets and file names, not its own.
	if event[eventFlagsOffset]&relayLogFlag != 0 {
		return fmt.Errorf("%s is a relay log, which cannot be streamed; use the source's binlog files, "+
			"or the replica's own if it has log_replica_updates = ON", filepath.Join(d.dir, d.list[0].File))
	}
	version, _, _ := bytes.Cut(event[min(len(event), versionOffset):min(len(event), versionOffset+versionSize)], []byte{0})
	d.info = ParseVersion(string(version))
	d.info.Identity, d.info.GTIDs = filesIdentity, true
	if d.info.LowerCaseNames, err = strconv.Atoi(lowerCaseNames); err != nil {
		d.info.LowerCaseNames = -1 // no event records it
	}
	return nil
}

// formatEvent returns the format description that follows a source's opening
// rotate event, and closes the source.
func formatEvent(source pipeline.Source) (event []byte, err error) {
	defer source.Close()
	for range 2 {
		event, _, err = source.Next(nil)
		if errors.Is(err, io.EOF) {
			return nil, errors.New("a binlog file lacks its format description")
		} else if err != nil {
			return nil, err
		}
	}
	return event, nil
}

func (d *directory) close()                            {}
func (d *directory) Describe() pipeline.Server         { return d.info }
func (d *directory) files() ([]change.Position, error) { return d.list, nil }

func (d *directory) end() (*change.Checkpoint, error) {
	return &change.Checkpoint{Server: d.info.Identity, Position: d.list[len(d.list)-1]}, nil
}

// read starts with the position's file, or else with the first file. The pipeline skips the events
// before the position. The reader stops before a file that does not continue the one before it.
func (d *directory) read(_ context.Context, position change.Position, passed change.GTIDSet, _ bool) (pipeline.Source, error) {
	first := slices.IndexFunc(d.list, func(file change.Position) bool { return file.File == position.File })
	return &fileReader{dir: d.dir, files: d.list[max(first, 0):], judgeEnd: func(end fileEnd, rest []change.Position) error {
		if len(rest) > 0 {
			return d.checkContinuity(end, rest[0], passed)
		}
		if end.cut && !end.inUse {
			return fmt.Errorf("%w: %s is truncated or damaged; copy it again", ErrBinlogGap, end.file.File)
		}
		return nil
	}}, nil
}

// readOne reads the complete events of one file.
func (d *directory) readOne(file change.Position) pipeline.Source {
	return &fileReader{dir: d.dir, files: []change.Position{file}, judgeEnd: func(fileEnd, []change.Position) error { return nil }}
}
