package segment

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/gofrs/flock"
)

const (
	// maxRecent bounds the segments that a head repeats.
	maxRecent = 16
	// catalogSlack is how far a catalog may grow beyond twice the size of its first line.
	catalogSlack = 1 << 20
	// reserveSize is room for a head and a line of the catalog.
	reserveSize = 64 << 10
)

// store is the one writer of a dump. It is not safe for concurrent use.
//
// It changes its state in place. After any failure that state is invalid, and ready
// reloads it from disk, just as after a crash.
type store struct {
	dir  string
	disk disk
	lock *flock.Flock

	state
	sound   bool
	cramped bool                // only the reserve is free
	newest  map[string]*segment // by database
	recent  map[uint64]*segment
	size    int64

	appender
}

// openStore refuses a dump that holds batches which are not ours: their checkpoint
// would be mistaken for the sink's own.
func openStore(d disk, dir string, ours func(*head) bool) (*store, error) {
	if err := makeDirs(d, filepath.Clean(dir)); err != nil {
		return nil, err
	}
	s := &store{dir: dir, disk: d, lock: flock.New(filepath.Join(dir, lockName), flock.SetPermissions(0o600))}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking the dump in %s: %w", dir, err)
	} else if !locked {
		return nil, fmt.Errorf("the dump in %s is in use: stop its writer, or give each stream and sink its own directory", dir)
	}
	_, err := readHead(dir)
	if errors.Is(err, ErrNoDump) {
		if err = syncAncestors(d, dir); err == nil {
			err = s.publish(head{Version: version, First: 1, Next: 1})
		}
	}
	if err == nil {
		err = s.ready()
	}
	if err == nil {
		err = s.checkTails()
	}
	if err == nil && s.Checkpoint != nil && !ours(&s.head) {
		err = s.taken()
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.reserve()
	return s, nil
}

func (s *store) taken() error {
	if s.Owner == "" {
		return fmt.Errorf("%s holds a file sink's dump: give the fallback its own directory", s.dir)
	}
	return fmt.Errorf("%s holds the fallback of the sink with %s: give each sink its own directory", s.dir, s.Owner)
}

// reserve sets disk space aside for use by freeing, if any is available.
func (s *store) reserve() {
	path := filepath.Join(s.dir, reserveName)
	if info, err := os.Stat(path); err != nil || info.Size() < reserveSize {
		_ = writeAt(s.disk, path, 0, make([]byte, reserveSize))
	}
}

// freeing runs work that removes segments. That needs a commit, and a commit needs
// space. Without the reserve, a dump that has filled the disk could not shrink.
func (s *store) freeing(work func() error) error {
	err := work()
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		if remove(s.disk, filepath.Join(s.dir, reserveName)) == nil {
			s.cramped = true
			err = work()
			s.cramped = false
		}
	}
	if err == nil {
		s.reserve()
	}
	return err
}

func (s *store) close() error { return s.lock.Close() }

// ready recovers if needed: it reads the last commit and discards everything else.
func (s *store) ready() error {
	if s.sound {
		return nil
	}
	s.state = state{}
	if err := s.refresh(s.dir); errors.Is(err, ErrNoDump) {
		return damaged(filepath.Join(s.dir, headName), 0, errMissing)
	} else if err != nil {
		return err
	}
	s.newest, s.recent, s.size = map[string]*segment{}, map[uint64]*segment{}, 0
	for _, seg := range s.Recent {
		s.recent[seg.First] = seg
	}
	lengths := map[string]int64{catalogPath(s.dir, s.Catalog.Generation): s.Catalog.Length}
	for _, seg := range s.sorted() {
		s.newest[seg.Database] = seg
		s.size += seg.size()
		lengths[seg.path(s.dir)], lengths[seg.indexPath(s.dir)] = seg.Length, seg.IndexLength
	}
	// The head may have been renamed but never synced. The previous head must not reappear
	// after the files that only it names are removed.
	if err := s.disk.SyncDir(s.dir); err != nil {
		return err
	}
	files, err := dataFiles(s.dir)
	if err != nil {
		return err
	}
	for path, length := range lengths {
		if length > 0 {
			if err := cutBack(s.disk, path, length); err != nil {
				return err
			}
		}
	}
	for _, path := range files {
		if lengths[path] == 0 {
			if err := remove(s.disk, path); err != nil {
				return err
			}
		}
	}
	s.sound = true
	return nil
}

// checkTails reads the end of each channel, where a disk that lied about a sync
// leaves its damage. Older lines are checked whenever they are read.
func (s *store) checkTails() error {
	var c cursor
	for _, seg := range s.newest {
		for c = (cursor{path: seg.path(s.dir), offset: seg.Indexed, end: seg.Length, buffer: c.buffer}); !c.done(); {
			if _, err := c.line(); err != nil {
				return err
			}
		}
	}
	return nil
}

// commit makes the state durable without the removed segments, and then deletes their files.
func (s *store) commit(removed ...*segment) error {
	s.sound = false
	s.Commit++
	var garbage []string
	changes := catalogLine{
		Commit:          s.Commit,
		Definitions:     maps.Collect(definitionsOf(s.Checkpoint).Since(s.definitions)),
		BaseDefinitions: maps.Collect(definitionsOf(s.Base).Since(s.baseDefinitions)),
	}
	s.definitions, s.baseDefinitions = definitionsOf(s.Checkpoint), definitionsOf(s.Base)
	for _, seg := range removed {
		s.forget(seg)
		changes.Removed = append(changes.Removed, seg.First)
		garbage = append(garbage, seg.path(s.dir), seg.indexPath(s.dir))
	}
	if len(s.recent) > maxRecent || len(changes.Removed)+len(changes.Definitions)+len(changes.BaseDefinitions) > 0 {
		before := s.Catalog.Generation
		if err := s.extendCatalog(changes); err != nil {
			return err
		}
		if s.Catalog.Generation != before {
			garbage = append(garbage, catalogPath(s.dir, before))
		}
	}
	s.Recent = slices.SortedFunc(maps.Values(s.recent), byFirst)
	if err := s.publish(s.head); err != nil {
		return err
	}
	for _, path := range garbage {
		if err := remove(s.disk, path); err != nil {
			return err
		}
	}
	s.sound = true
	return nil
}

func (s *store) forget(seg *segment) {
	delete(s.segments, seg.First)
	delete(s.recent, seg.First)
	if s.newest[seg.Database] == seg {
		delete(s.newest, seg.Database)
	}
	s.size -= seg.size()
}

// extendCatalog writes the changes and the recent segments, or the whole state as a new
// generation once the old one is mostly obsolete.
func (s *store) extendCatalog(changes catalogLine) error {
	changes.Segments = slices.SortedFunc(maps.Values(s.recent), byFirst)
	s.recent = map[uint64]*segment{}
	whole := s.Catalog.Length == 0 || s.Checkpoint == nil || s.Catalog.Length > 2*s.Catalog.Whole+catalogSlack && !s.cramped
	if whole {
		s.Catalog = catalogEnd{Generation: s.Catalog.Generation + 1}
		changes = catalogLine{
			Commit:          s.Commit,
			Segments:        s.sorted(),
			Definitions:     maps.Collect(s.definitions.Since(nil)),
			BaseDefinitions: maps.Collect(s.baseDefinitions.Since(nil)),
		}
	}
	text, err := appendObject(nil, changes)
	if err != nil {
		return err
	}
	if err := writeAt(s.disk, catalogPath(s.dir, s.Catalog.Generation), s.Catalog.Length, text); err != nil {
		return err
	}
	s.Catalog.Length += int64(len(text))
	if !whole {
		return nil
	}
	s.Catalog.Whole = s.Catalog.Length
	return s.disk.SyncDir(s.dir)
}

func (s *store) publish(h head) error {
	h.Checkpoint, h.Base = withDefinitions(h.Checkpoint, nil), withDefinitions(h.Base, nil)
	text, err := appendObject(nil, h)
	if err != nil {
		return err
	}
	next := filepath.Join(s.dir, nextHeadName)
	if err := writeAt(s.disk, next, 0, text); err != nil {
		return err
	}
	if err := s.disk.Rename(next, filepath.Join(s.dir, headName)); err != nil {
		return err
	}
	return s.disk.SyncDir(s.dir)
}
