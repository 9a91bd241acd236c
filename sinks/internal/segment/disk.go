package segment

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// disk is the set of file operations that a writer uses.
type disk interface {
	OpenFile(path string, flag int) (file, error)
	Mkdir(path string) error
	Rename(from, to string) error
	Remove(path string) error
	SyncDir(path string) error
}

type file interface {
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

type osDisk struct{}

func (osDisk) OpenFile(path string, flag int) (file, error) {
	return os.OpenFile(path, os.O_WRONLY|flag, 0o600)
}

func (osDisk) Mkdir(path string) error      { return os.Mkdir(path, 0o700) }
func (osDisk) Rename(from, to string) error { return os.Rename(from, to) }
func (osDisk) Remove(path string) error     { return os.Remove(path) }

func (osDisk) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// openAt opens a file to append at its committed length. It creates the file only if
// that length is 0. A missing file with committed bytes must not be recreated as a
// sparse file.
func openAt(d disk, path string, length int64) (file, error) {
	if length == 0 {
		return d.OpenFile(path, os.O_CREATE|os.O_TRUNC)
	}
	if _, err := excess(path, length); err != nil {
		return nil, err
	}
	return d.OpenFile(path, 0)
}

// excess returns the number of bytes that follow a file's committed length.
func excess(path string, length int64) (int64, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, damaged(path, 0, errMissing)
	case err != nil:
		return 0, err
	case info.Size() < length:
		return 0, damaged(path, lineAt(path, length), errShort)
	}
	return info.Size() - length, nil
}

// writeAt makes data durable at a file's committed length. The directory entry of a new
// file is left to the caller.
func writeAt(d disk, path string, length int64, data []byte) error {
	f, err := openAt(d, path, length)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, length); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// cutBack truncates a file to its committed length.
func cutBack(d disk, path string, length int64) error {
	if extra, err := excess(path, length); err != nil || extra == 0 {
		return err
	}
	f, err := d.OpenFile(path, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(length), f.Close())
}

func remove(d disk, path string) error {
	if err := d.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// makeDirs is os.MkdirAll.
func makeDirs(d disk, path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeDirs(d, parent); err != nil {
		return err
	}
	if err := d.Mkdir(path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// syncAncestors makes the path to a directory durable, whoever created its components.
// An ancestor that cannot be read or synced is not one that we have just created.
func syncAncestors(d disk, dir string) error {
	path, err := filepath.Abs(dir)
	for err == nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		err = d.SyncDir(path)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) {
			err = nil
		}
	}
	return err
}
