package kafka

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/versioned"
)

const (
	// localLag is how far the local copy may trail Kafka.
	localLag = time.Second
	// seqGap is more than twice what a stream's Seq rises by while its local copy trails.
	seqGap = 1 << 34

	localVersion      = 1
	definitionsPrefix = "kafka-definitions-"
)

// storedLocal is the file's content.
type storedLocal struct {
	Version int `json:"version"`
	// Claims holds the last claim that is known to be ours, and those that may
	// have been written since.
	Claims []string `json:"claims,omitempty"`
	// Checkpoint is one that Kafka has committed. Its definitions, which are large
	// and seldom change, are in the file that Definitions names.
	Checkpoint  *change.Checkpoint `json:"checkpoint,omitempty"`
	Definitions string             `json:"definitions,omitempty"`
	// Copying says that Kafka may hold snapshot rows beyond Checkpoint. Nothing
	// tells those from new ones, so the copy is then no place to start from.
	Copying bool `json:"copying,omitempty"`
	// SeqFloor is the highest Seq that the stream has leapt to.
	SeqFloor uint64 `json:"seq_floor,omitempty"`
}

// localCopy keeps Kafka's checkpoint on disk, for starting while Kafka is down.
// It is never ahead of Kafka.
type localCopy struct {
	*sink

	saving sync.Mutex // held while writing, and taken before mu
	file   string     // of the saved definitions
	saved  *change.Definitions

	mu       sync.Mutex
	current  storedLocal
	copied   bool // snapshot rows have been sent since the last periodic save
	unsure   bool // a commit with snapshot rows has no known outcome
	followed bool // a commit has been saved
	timer    *time.Timer
	closed   bool
}

func (s *sink) localPath() string { return filepath.Join(s.env.StateDir, "kafka-checkpoint.json") }

func (s *sink) fallbackDir() string {
	return cmp.Or(s.config.Fallback.Dir, filepath.Join(s.env.StateDir, "fallback"))
}

func (l *localCopy) load() error {
	l.saving.Lock()
	defer l.saving.Unlock()
	data, err := os.ReadFile(l.localPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var stored storedLocal
	if err == nil {
		err = versioned.Decode("file", localVersion, data, &stored)
	}
	if err == nil && stored.Checkpoint != nil && stored.Definitions != "" {
		if data, err = os.ReadFile(filepath.Join(l.env.StateDir, filepath.Base(stored.Definitions))); err == nil {
			err = json.Unmarshal(data, &stored.Checkpoint.Definitions)
		}
		l.file, l.saved = stored.Definitions, stored.Checkpoint.Definitions
	}
	if err != nil {
		return fmt.Errorf("%s: %w. It only copies what Kafka holds, so it is safe to remove while Kafka is up", l.localPath(), err)
	}
	l.update(func(current *storedLocal) { *current = stored })
	return nil
}

func (l *localCopy) update(edit func(*storedLocal)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit(&l.current)
}

func (l *localCopy) snapshot() storedLocal {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

func (l *localCopy) checkpoint() *change.Checkpoint { return l.snapshot().Checkpoint }

// knows reports whether a claim was made from this folder. With no record of any
// claim there is nothing to hold against it.
func (l *localCopy) knows(id string) bool {
	claims := l.snapshot().Claims
	return len(claims) == 0 || slices.Contains(claims, id)
}

// intend comes before a claim is written, so that a crash cannot leave one of our
// own looking like a stranger's.
func (l *localCopy) intend(id string) {
	if !l.knows(id) {
		l.update(func(current *storedLocal) { current.Claims = append(slices.Clip(current.Claims), id) })
		l.saveOrWarn()
	}
}

// confirm saves what a new session has found.
func (l *localCopy) confirm(id string, held *change.Checkpoint) {
	old := l.snapshot()
	l.update(func(current *storedLocal) {
		current.Claims, current.Checkpoint, current.Copying = []string{id}, held, false
		l.unsure = false
	})
	if !slices.Equal(old.Claims, []string{id}) || !same(old.Checkpoint, held) || old.Copying {
		l.saveOrWarn()
	}
}

// raise returns a copy of from whose Seq is above any that Kafka can hold.
func (l *localCopy) raise(from *change.Checkpoint, seen uint64) (*change.Checkpoint, error) {
	raised := *from
	l.update(func(current *storedLocal) {
		raised.Seq = max(from.Seq, seen, current.SeqFloor) + seqGap
		current.SeqFloor = raised.Seq
	})
	return &raised, l.save()
}

// noteLeap comes before a commit, and keeps raise true when Seq leaps for a reason
// that is not this sink's: the pipeline goes on from the highest of all its sinks.
func (l *localCopy) noteLeap(seq uint64) {
	var leaps bool
	l.update(func(current *storedLocal) {
		if leaps = current.Checkpoint != nil && seq > max(current.Checkpoint.Seq, current.SeqFloor)+seqGap/2; leaps {
			current.SeqFloor = seq
		}
	})
	if leaps {
		l.saveOrWarn()
	}
}

// noteCopying comes before a commit with snapshot rows.
func (l *localCopy) noteCopying() error {
	var noted bool
	l.update(func(current *storedLocal) {
		noted, current.Copying, l.copied, l.unsure = current.Copying, true, true, true
	})
	if noted {
		return nil
	}
	err := l.save()
	if err != nil {
		l.update(func(current *storedLocal) { current.Copying = false })
	}
	return err
}

// follow takes in a commit. The first is saved at once, the others within localLag.
func (l *localCopy) follow(held *change.Checkpoint) {
	var first bool
	l.update(func(current *storedLocal) {
		current.Checkpoint, l.unsure = held, false
		first, l.followed = !l.followed, true
		if l.timer == nil && !l.closed {
			l.timer = time.AfterFunc(localLag, l.tick)
		}
	})
	if first {
		l.saveOrWarn()
	}
}

func (l *localCopy) tick() {
	l.update(func(current *storedLocal) {
		current.Copying, l.copied, l.timer = l.copied || l.unsure, false, nil
		if current.Copying && !l.unsure && !l.closed {
			l.timer = time.AfterFunc(localLag, l.tick)
		}
	})
	l.saveOrWarn()
}

// saveOrWarn does not let a full disk stop delivery to a Kafka that is well.
func (l *localCopy) saveOrWarn() {
	if err := l.save(); err != nil && !errors.Is(err, sinks.ErrStopped) {
		l.env.Log.Warn("the local copy of the checkpoint is falling behind", "error", err)
	}
}

func (l *localCopy) close() error {
	var due bool
	l.update(func(current *storedLocal) {
		if due = l.followed; l.timer != nil {
			l.timer.Stop()
		}
		current.Copying = current.Copying && (l.unsure || !due)
	})
	var err error
	if due {
		err = l.save()
	}
	l.saving.Lock()
	defer l.saving.Unlock()
	l.update(func(*storedLocal) { l.closed = true })
	return err
}

func (l *localCopy) save() error {
	l.saving.Lock()
	defer l.saving.Unlock()
	if l.closed { // written under both locks
		return sinks.ErrStopped
	}
	stored := l.snapshot()
	stored.Version = localVersion
	var definitions *change.Definitions
	if stored.Checkpoint != nil {
		bare := *stored.Checkpoint
		definitions, bare.Definitions, stored.Checkpoint = bare.Definitions, nil, &bare
	}
	changed := definitions != l.saved
	if definitions != nil {
		if stored.Definitions = l.file; changed {
			stored.Definitions = fmt.Sprintf("%s%d.json", definitionsPrefix, stored.Checkpoint.Seq)
			if err := l.write(stored.Definitions, definitions); err != nil {
				return err
			}
		}
	}
	if err := l.write(filepath.Base(l.localPath()), stored); err != nil {
		return err
	}
	if l.file, l.saved = stored.Definitions, definitions; changed {
		l.removeOldDefinitions()
	}
	return nil
}

func (l *localCopy) write(name string, content any) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	dir := l.env.StateDir
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(filepath.Join(dir, name), append(data, '\n'), 0o600, renameio.WithTempDir(dir)); err != nil {
		return fmt.Errorf("saving the local copy of the checkpoint: %w", err)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// removeOldDefinitions also clears away what a crash left half written. A file
// that cannot be removed only takes room, and is tried again next time.
func (l *localCopy) removeOldDefinitions() {
	files, _ := os.ReadDir(l.env.StateDir)
	for _, file := range files {
		if name := file.Name(); name != l.file && (strings.HasPrefix(name, definitionsPrefix) || strings.HasPrefix(name, ".kafka-")) {
			_ = os.Remove(filepath.Join(l.env.StateDir, name))
		}
	}
}
