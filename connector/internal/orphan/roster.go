package orphan

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/atomicfile"
	"github.com/millrace-cdc/millrace/sinks"
)

// roster is this machine's record of where a stream's sinks keep their state. It is only a
// list of places to look at: another machine may have changed what is there.
type roster struct {
	Version int `json:"version"`
	// Sinks are the sinks that the stream last ran with.
	Sinks []sinks.Home `json:"sinks"`
	// Removed are former sinks that the stream has since run without. A sink that is added later is
	// therefore not a rename of one of them.
	Removed []sinks.Home `json:"removed,omitempty"`
}

const (
	rosterName    = "sinks.json"
	rosterVersion = 1
)

// loadRoster reads the roster in a stream's directory. It adds the Kafka sinks that are known only
// by their directory, as in releases that kept no roster.
func loadRoster(dir string) (r roster, err error) {
	path := filepath.Join(dir, rosterName)
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return r, fmt.Errorf("state_dir: %w", err)
	case json.Unmarshal(data, &r) != nil || r.Version != rosterVersion || slices.ContainsFunc(r.all(), hasBadName):
		return r, fmt.Errorf("%s is damaged or from a newer Millrace: delete it, and run the stream once with its sinks unchanged", path)
	}
	entries, err := os.ReadDir(filepath.Join(dir, "sinks"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, fmt.Errorf("state_dir: %w", err)
	}
	for _, entry := range entries {
		listed := slices.ContainsFunc(r.all(), func(home sinks.Home) bool { return home.Sink == entry.Name() })
		if !listed && stream.IsSafeName(entry.Name()) && wasKafkaSink(filepath.Join(dir, "sinks", entry.Name())) {
			r.Sinks = append(r.Sinks, sinks.Home{Sink: entry.Name(), Type: "kafka"})
		}
	}
	return r, nil
}

func hasBadName(home sinks.Home) bool { return !stream.IsSafeName(home.Sink) }

func wasKafkaSink(dir string) bool {
	return slices.ContainsFunc([]string{"kafka-checkpoint.json", "fallback", "cluster"}, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	})
}

func (r roster) all() []sinks.Home { return slices.Concat(r.Sinks, r.Removed) }

// sameSink reports whether two homes belong to the same sink and checkpoint.
func sameSink(a, b sinks.Home) bool {
	return a.Sink == b.Sink && a.Type == b.Type && (a.Store == b.Store || a.Store == "" || b.Store == "")
}

func hasSink(homes []sinks.Home, home sinks.Home) bool {
	return slices.ContainsFunc(homes, func(other sinks.Home) bool { return sameSink(home, other) })
}

// running returns the roster of a stream that runs with these sinks.
func (r roster) running(homes []sinks.Home) roster {
	return roster{Sinks: homes, Removed: slices.DeleteFunc(r.all(), func(home sinks.Home) bool { return hasSink(homes, home) })}
}

// without returns the roster minus a sink whose state has been carried over or dropped.
func (r roster) without(former sinks.Home) roster {
	is := func(home sinks.Home) bool { return sameSink(home, former) }
	return roster{Sinks: slices.DeleteFunc(slices.Clone(r.Sinks), is), Removed: slices.DeleteFunc(slices.Clone(r.Removed), is)}
}

func (r roster) equal(other roster) bool {
	return slices.Equal(r.Sinks, other.Sinks) && slices.Equal(r.Removed, other.Removed)
}

func (r roster) save(dir string) error {
	r.Version = rosterVersion
	if err := atomicfile.WriteJSON(filepath.Join(dir, rosterName), r); err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	return nil
}
