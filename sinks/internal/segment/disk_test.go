package segment

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
)

// hookedDisk is the real disk without the cost of syncing. Before each change
// it calls a hook, whose error fails that change; a failed write is half done.
type hookedDisk struct {
	mu     sync.Mutex
	before func(op, path string) error
	// model, if set, follows what a power cut would leave.
	model *model
}

func (d *hookedDisk) do(op, path string, work func() error, record func(*model)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.before != nil {
		if err := d.before(op, path); err != nil {
			return err
		}
	}
	err := work()
	if err == nil && d.model != nil {
		record(d.model)
	}
	return err
}

func nothing() error { return nil }

func (d *hookedDisk) OpenFile(path string, flag int) (file, error) {
	f := &hookedFile{disk: d, path: path}
	return f, d.do("open", path, func() (err error) {
		f.file, err = osDisk{}.OpenFile(path, flag)
		return err
	}, func(m *model) {
		if m.live[path] == nil {
			m.live[path] = &node{}
		}
		m.live[path].load(path)
	})
}

func (d *hookedDisk) Mkdir(path string) error {
	return d.do("mkdir", path, func() error { return osDisk{}.Mkdir(path) }, func(m *model) { m.live[path] = &node{isDir: true} })
}

func (d *hookedDisk) Rename(from, to string) error {
	return d.do("rename", to, func() error { return os.Rename(from, to) }, func(m *model) {
		m.live[to] = m.live[from]
		delete(m.live, from)
	})
}

func (d *hookedDisk) Remove(path string) error {
	return d.do("remove", path, func() error { return os.Remove(path) }, func(m *model) { delete(m.live, path) })
}

func (d *hookedDisk) SyncDir(dir string) error {
	return d.do("sync", dir, nothing, func(m *model) {
		maps.DeleteFunc(m.durable, func(path string, _ *node) bool { return filepath.Dir(path) == dir })
		for path, n := range m.live {
			if filepath.Dir(path) == dir {
				m.durable[path] = n
			}
		}
	})
}

type hookedFile struct {
	file
	disk *hookedDisk
	path string
}

func (f *hookedFile) changed(m *model) { m.live[f.path].load(f.path) }

func (f *hookedFile) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.disk.do("write", f.path, func() error {
		n, err = f.file.WriteAt(data, offset)
		return err
	}, f.changed)
	if err != nil {
		n, _ = f.file.WriteAt(data[:len(data)/2], offset)
	}
	return n, err
}

func (f *hookedFile) Truncate(size int64) error {
	return f.disk.do("truncate", f.path, func() error { return f.file.Truncate(size) }, f.changed)
}

func (f *hookedFile) Sync() error {
	return f.disk.do("sync", f.path, nothing, func(m *model) { m.live[f.path].synced = m.live[f.path].written })
}

// model is a file system that promises only what POSIX does: a file's bytes are durable
// once it is synced, and its name once its directory is.
type model struct {
	live, durable map[string]*node
}

type node struct {
	isDir           bool
	written, synced []byte
}

func (n *node) load(path string) { n.written, _ = os.ReadFile(path) }

func newModel() *model { return &model{map[string]*node{}, map[string]*node{}} }

// powerCut writes to a new directory one state in which root may be found afterwards.
// Each unsynced name is kept or lost, and unsynced bytes are lost, torn or zeroed.
func (m *model) powerCut(t *testing.T, root string, random *rand.Rand) string {
	image := t.TempDir()
	paths := maps.Clone(m.live)
	maps.Copy(paths, m.durable)
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		n := m.durable[path]
		if random.IntN(2) == 0 {
			n = m.live[path]
		}
		target := filepath.Join(image, path[len(root):])
		if _, err := os.Stat(filepath.Dir(target)); n == nil || err != nil {
			continue
		}
		if n.isDir {
			must(t, os.Mkdir(target, 0o700))
			continue
		}
		data := slices.Clone(n.synced)
		if extra := len(n.written) - len(data); extra > 0 {
			data = append(data, n.written[len(data):][:random.IntN(extra)]...)
			data = append(data, make([]byte, random.IntN(2)*8)...)
		}
		must(t, os.WriteFile(target, data, 0o600))
	}
	return image
}
