// Package atomicfile replaces the small files of a state directory.
//
// Deprecated: Exported only for Millrace's own packages.
package atomicfile

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write durably replaces a file in an existing directory. After an error or a crash the
// file has its old or its new contents. Only its owner can read it.
func Write(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	// renameio syncs the contents, and not the rename.
	directory, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

// WriteJSON is Write for one line of JSON.
func WriteJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'))
}
