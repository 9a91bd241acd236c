package sinks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/shell"
)

// A Checker is a Sender that can test its destination for `millrace check`.
type Checker interface {
	// Check needs no Start, changes nothing, and does not disturb a process that runs the
	// stream. tables lists the tables that are captured now, or nil if that is not known.
	Check(ctx context.Context, tables []*change.Table) Findings
}

// Level says how much a Finding matters.
type Level string

// The levels of findings.
const (
	LevelPassed Level = "passed"
	// LevelWarning is a risk that a stream can run with.
	LevelWarning Level = "warning"
	// LevelError would stop the stream, or make it miss changes.
	LevelError Level = "error"
)

// Finding is the outcome of one check.
type Finding struct {
	Level Level `json:"level"`
	// Subject, such as "sink kafka", is filled in by the connector.
	Subject string `json:"subject"`
	// Check is a stable name of one or two words, such as "grants".
	Check   string `json:"check"`
	Message string `json:"message"`
	// Fix holds the statements, commands or settings that fix a problem.
	Fix []string `json:"fix,omitempty"`
}

// Findings is a list that checks add to.
type Findings []Finding

// Pass records that a check passed, unless that check has already reported a problem.
func (f *Findings) Pass(check, message string) {
	if !slices.ContainsFunc(*f, func(other Finding) bool { return other.Check == check }) {
		*f = append(*f, Finding{Level: LevelPassed, Check: check, Message: message})
	}
}

// Warn adds a warning.
func (f *Findings) Warn(check, message string, fix ...string) {
	*f = append(*f, Finding{Level: LevelWarning, Check: check, Message: message, Fix: fix})
}

// Fail adds an error.
func (f *Findings) Fail(check, message string, fix ...string) {
	*f = append(*f, Finding{Level: LevelError, Check: check, Message: message, Fix: fix})
}

// At returns the findings of one level.
func (f Findings) At(level Level) Findings {
	return slices.DeleteFunc(append(Findings{}, f...), func(finding Finding) bool { return finding.Level != level })
}

// CheckPatterns warns about each pattern of a configuration key that matches none of the tables.
func (f *Findings) CheckPatterns(key string, patterns []string, tables []change.TableName) {
	for _, text := range patterns {
		pattern, err := change.ParsePatterns(text)
		if err == nil && !slices.ContainsFunc(tables, func(name change.TableName) bool { return pattern.Match(name.String()) }) {
			f.Warn("patterns", fmt.Sprintf("%q in %s matches no table", text, key), "correct or remove it, unless the table will be created later")
		}
	}
}

// minRoom is the free space below which any directory counts as nearly full.
const minRoom = 256 * MiB

// CheckFolder checks, without writing, that the directory of a configuration key can be
// created and written, is private, and can grow by room.
func (f *Findings) CheckFolder(key, dir string, room Size) {
	existing, info, err := nearestExisting(dir)
	var disk unix.Statfs_t
	switch {
	case err != nil:
	case !info.IsDir():
		err = fmt.Errorf("%s is not a directory", existing)
	default:
		if err = unix.Access(existing, unix.W_OK|unix.X_OK); err == nil {
			err = unix.Statfs(existing, &disk)
		}
	}
	if err != nil {
		f.Fail("disk", fmt.Sprintf("%s cannot be written: %v", dir, err), "give this user write access to the directory, or set "+key+" to another directory")
		return
	}
	if existing == filepath.Clean(dir) && info.Mode().Perm()&0o077 != 0 {
		f.Warn("disk", fmt.Sprintf("other users have access to %s (mode %o)", dir, info.Mode().Perm()), "chmod 700 "+shell.Quote(dir))
	}
	free := Size(disk.Bavail) * Size(disk.Bsize)
	message := fmt.Sprintf("%s has %.1f GiB free", dir, float64(free)/float64(GiB))
	room = max(room, minRoom)
	if free < room {
		f.Warn("disk", fmt.Sprintf("%s and may need %.1f GiB", message, float64(room)/float64(GiB)), "free disk space, or set "+key+" to a directory on a larger disk")
	}
	f.Pass("disk", message)
}

func nearestExisting(dir string) (string, fs.FileInfo, error) {
	for path := filepath.Clean(dir); ; path = filepath.Dir(path) {
		if info, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
			return path, info, err
		}
	}
}
