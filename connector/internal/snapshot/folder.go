package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/atomicfile"
)

// Folder is the sinks.Mailbox of a stream whose sinks have none. It is a directory with one file
// per request.
type Folder string

const requestSuffix = ".json"

// Post implements sinks.Mailbox.
func (f Folder) Post(_ context.Context, id string, body []byte) error {
	path := filepath.Join(string(f), id+requestSuffix)
	if body == nil {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, body)
}

// Requests implements sinks.Mailbox. A file that cannot be read has an empty
// body, so that its request fails visibly.
func (f Folder) Requests() map[string][]byte {
	entries, _ := os.ReadDir(string(f)) // the directory exists only once something has been posted
	requests := map[string][]byte{}
	for _, entry := range entries {
		if id, found := strings.CutSuffix(entry.Name(), requestSuffix); found {
			if body, err := os.ReadFile(filepath.Join(string(f), entry.Name())); !errors.Is(err, fs.ErrNotExist) {
				requests[id] = body
			}
		}
	}
	return requests
}
