// Package spool is what the Kafka sink keeps on disk: the fallback's queue, with
// the pace at which it is filled, and the local checkpoint.
package spool

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/versioned"
)

const (
	version = 1
	// CheckpointName is the local checkpoint's file in the sink's state directory.
	CheckpointName    = "kafka-checkpoint.json"
	definitionsPrefix = "kafka-definitions-"
)

// storedLocal is a delivery.Local in the file. The checkpoint's definitions, which
// are large and seldom change, are in the file that Definitions names.
type storedLocal struct {
	Version     int                `json:"version"`
	Claims      []string           `json:"claims,omitempty"`
	Checkpoint  *change.Checkpoint `json:"checkpoint,omitempty"`
	Definitions string             `json:"definitions,omitempty"`
	Copying     bool               `json:"copying,omitempty"`
	SeqFloor    uint64             `json:"seq_floor,omitempty"`
}

// CheckpointFile stores the local checkpoint. It is not safe for concurrent use.
type CheckpointFile struct {
	dir string
	// definitions are those that the file definitionsName holds.
	definitions     *change.Definitions
	definitionsName string
}

// NewCheckpointFile touches nothing. The directory is made by the first Save.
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
		err = f.loadDefinitions(filepath.Base(stored.Definitions), stored.Checkpoint)
	}
	if err != nil {
		return delivery.Local{}, err
	}
	return delivery.Local{Claims: stored.Claims, Checkpoint: stored.Checkpoint, Copying: stored.Copying, SeqFloor: stored.SeqFloor}, nil
}

func (f *CheckpointFile) loadDefinitions(name string, into *change.Checkpoint) error {
	data, err := os.ReadFile(filepath.Join(f.dir, name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, &into.Definitions); err != nil {
		return err
	}
	f.definitions, f.definitionsName = into.Definitions, name
	return nil
}

// Save replaces the file durably. After an error it is the old one or the new one.
func (f *CheckpointFile) Save(local delivery.Local) error {
	stored := storedLocal{Version: version, Claims: local.Claims, Copying: local.Copying, SeqFloor: local.SeqFloor}
	var definitions *change.Definitions
	if local.Checkpoint != nil {
		bare := *local.Checkpoint
		definitions, bare.Definitions, stored.Checkpoint = bare.Definitions, nil, &bare
	}
	changed := definitions != f.definitions
	switch {
	case definitions == nil:
	case !changed:
		stored.Definitions = f.definitionsName
	default:
		stored.Definitions = fmt.Sprintf("%s%d.json", definitionsPrefix, stored.Checkpoint.Seq)
		if err := f.write(stored.Definitions, definitions); err != nil {
			return err
		}
	}
	if err := f.write(CheckpointName, stored); err != nil {
		return err
	}
	f.definitions, f.definitionsName = definitions, stored.Definitions
	if changed {
		f.removeOldDefinitions()
	}
	return nil
}

func (f *CheckpointFile) write(name string, content any) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	dir := f.dir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(filepath.Join(dir, name), append(data, '\n'), 0o600, renameio.WithTempDir(dir)); err != nil {
		return fmt.Errorf("saving the local checkpoint: %w", err)
	}
	directory, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

// removeOldDefinitions also clears away what a crash left half written. A file
// that cannot be removed only takes room, and is tried again next time.
func (f *CheckpointFile) removeOldDefinitions() {
	files, _ := os.ReadDir(f.dir)
	for _, file := range files {
		if name := file.Name(); name != f.definitionsName && (strings.HasPrefix(name, definitionsPrefix) || strings.HasPrefix(name, ".kafka-")) {
			_ = os.Remove(filepath.Join(f.dir, name))
		}
	}
}
