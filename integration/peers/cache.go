package peers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// cached returns a directory of libraries in the user's cache. If the directory does not exist yet,
// it calls download to fill target, with dir as a working directory.
func cached(name string, download func(dir, target string) error) (libs string, err error) {
	cache, err := harness.CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	libs = filepath.Join(dir, "libs")
	if _, err := os.Stat(libs); err == nil {
		return libs, nil
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return "", err
	}
	partial := filepath.Join(dir, "partial")
	if err := download(dir, partial); err != nil {
		return "", err
	}
	return libs, os.Rename(partial, libs)
}

// run runs a program to its end. An error carries its output.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, output)
	}
	return nil
}
