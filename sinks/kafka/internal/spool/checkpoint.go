// Package spool holds what the Kafka sink keeps on disk: the fallback's queue, with its
// write throttle, and the local checkpoint.
package spool

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/atomicfile"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/versioned"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
)

const (
	// version 2 has storedLocal.Changes. A file without them is still written as version 1.
	version = 2
	// CheckpointName is the local checkpoint's file in the sink's state directory.
	CheckpointName    = "kafka-checkpoint.json"
	definitionsPrefix = "kafka-definitions-"
)

// storedLocal is the file format of a delivery.Local. The checkpoint's table definitions
// are large and rarely change, so they are in a separate file, named by Definitions. If
// there are many, later changes to them are in a third file, named by Changes.
type storedLocal struct {
	Version     int                `json:"version"`
	Claims      []string           `json:"claims,omitempty"`
	Checkpoint  *change.Checkpoint `json:"checkpoint,omitempty"`
	Definitions string             `json:"definitions,omitempty"`
	Changes     string             `json:"changes,omitempty"`
	Copying     bool               `json:"copying,omitempty"`
	SeqFloor    uint64             `json:"seq_floor,omitempty"`
}

// CheckpointFile stores the local checkpoint. It is not safe for concurrent use.
type CheckpointFile struct {
	dir   string
	saved savedDefinitions
}

// savedDefinitions describes the definitions on disk: base is in the file baseName, and later changes
// are in the file changesName.
type savedDefinitions struct {
	all, base             *change.Definitions
	baseName, changesName string
}

// Up to fewDefinitions, it is cheap enough to rewrite all definitions at each change.
const fewDefinitions = 500

// NewCheckpointFile does no I/O. The first Save creates the directory.
func NewCheckpointFile(dir string) *CheckpointFile { return &CheckpointFile{dir: dir} }

// Load returns the zero value if there is no file.
func (f *CheckpointFile) Load() (delivery.Local, error) {
	data, err := os.ReadFile(filepath.Join(f.dir, CheckpointName))
	if errors.Is(err, fs.ErrNotExist) {
		return delivery.Local{}, nil
	}
	var stored storedLocal
	if err == nil {
		err = versioned.Decode("file", version, data, &stored)
	}
	if err == nil && stored.Checkpoint != nil && stored.Definitions != "" {
		err = f.loadDefinitions(stored)
	}
	if err != nil {
		return delivery.Local{}, err
	}
	return delivery.Local{Claims: stored.Claims, Checkpoint: stored.Checkpoint, Copying: stored.Copying, SeqFloor: stored.SeqFloor}, nil
}

func (f *CheckpointFile) loadDefinitions(stored storedLocal) error {
	saved := savedDefinitions{baseName: filepath.Base(stored.Definitions)}
	if err := f.read(saved.baseName, &saved.base); err != nil {
		return err
	}
	var changes map[string]string
	if stored.Changes != "" {
		saved.changesName = filepath.Base(stored.Changes)
		if err := f.read(saved.changesName, &changes); err != nil {
			return err
		}
	}
	saved.all = saved.base.With(changes)
	f.saved, stored.Checkpoint.Definitions = saved, saved.all
	return nil
}

func (f *CheckpointFile) read(name string, into any) error {
	data, err := os.ReadFile(filepath.Join(f.dir, name))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// Save replaces the file durably. After an error, the file has either the old or the new content.
func (f *CheckpointFile) Save(local delivery.Local) (err error) {
	stored := storedLocal{Version: 1, Claims: local.Claims, Copying: local.Copying, SeqFloor: local.SeqFloor}
	var saved savedDefinitions
	if local.Checkpoint != nil {
		bare := *local.Checkpoint
		bare.Definitions, stored.Checkpoint = nil, &bare
		if saved, err = f.saveDefinitions(local.Checkpoint); err != nil {
			return err
		}
	}
	stored.Definitions, stored.Changes = saved.baseName, saved.changesName
	if stored.Changes != "" {
		stored.Version = version
	}
	if err := f.write(CheckpointName, stored); err != nil {
		return err
	}
	if saved != f.saved {
		f.saved = saved
		f.removeOldDefinitions()
	}
	return nil
}

// saveDefinitions writes all changes since the base each time. It writes a new base once
// the number of changes exceeds the square root of the base's size. That minimizes the
// total of both kinds of writes.
func (f *CheckpointFile) saveDefinitions(checkpoint *change.Checkpoint) (savedDefinitions, error) {
	saved, all := f.saved, checkpoint.Definitions
	switch {
	case all == nil:
		return savedDefinitions{}, nil
	case all == saved.all:
		return saved, nil
	case saved.base.Len() > fewDefinitions:
		if changes := maps.Collect(all.Since(saved.base)); len(changes)*len(changes) <= saved.base.Len() {
			saved.all, saved.changesName = all, fmt.Sprintf("%s%d-changes.json", definitionsPrefix, checkpoint.Seq)
			return saved, f.write(saved.changesName, changes)
		}
	}
	saved = savedDefinitions{all: all, base: all, baseName: fmt.Sprintf("%s%d.json", definitionsPrefix, checkpoint.Seq)}
	return saved, f.write(saved.baseName, all)
}

func (f *CheckpointFile) write(name string, content any) error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	if err := atomicfile.WriteJSON(filepath.Join(f.dir, name), content); err != nil {
		return fmt.Errorf("saving the local checkpoint: %w", err)
	}
	return nil
}

// removeOldDefinitions also removes partial files left by a crash. A file that cannot
// be removed only wastes space, and the next call tries again.
func (f *CheckpointFile) removeOldDefinitions() {
	files, _ := os.ReadDir(f.dir)
	for _, file := range files {
		if name := file.Name(); name != f.saved.baseName && name != f.saved.changesName &&
			(strings.HasPrefix(name, definitionsPrefix) || strings.HasPrefix(name, ".kafka-")) {
			_ = os.Remove(filepath.Join(f.dir, name))
		}
	}
}
