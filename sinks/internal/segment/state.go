package segment

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/versioned"
)

// version is the format version of all files in a dump's directory.
const version = 1

// ErrNoDump means that no dump was ever created in a directory.
var ErrNoDump = errors.New("there is no dump")

// segment describes the committed part of one file of a channel.
type segment struct {
	Database string `json:"db"`
	// First and Last are line numbers. First identifies the segment in the dump.
	First   uint64    `json:"first"`
	Last    uint64    `json:"last"`
	Length  int64     `json:"length"`
	Records int64     `json:"records"`
	Written time.Time `json:"written"`

	IndexLength int64 `json:"index_length,omitempty"`
	// Indexed is the offset that the last index entry points to.
	Indexed int64 `json:"indexed,omitempty"`

	Start Point `json:"start,omitzero"`
	End   Point `json:"end,omitzero"`
	// Positions can decrease at a failover, and times with a session's clock, so Start and
	// End are not bounds. These fields are.
	Highest  Point     `json:"highest,omitzero"`
	Earliest time.Time `json:"earliest,omitzero"`
}

// Point is the start and the time of a transaction.
type Point struct {
	Position change.Position `json:"position"`
	Time     time.Time       `json:"time,omitzero"`
}

func (s *segment) size() int64 { return s.Length + s.IndexLength }

func byFirst(a, b *segment) int { return cmp.Compare(a.First, b.First) }

// head is the content of checkpoint.json. Its checkpoints are stored without
// their definitions, which are in the catalog.
type head struct {
	Version int `json:"version"`
	// Commit rises with each head.
	Commit     uint64             `json:"commit"`
	Checkpoint *change.Checkpoint `json:"checkpoint"`
	// Base is the checkpoint before a queue's first batch. Owner identifies the sink that
	// it belongs to.
	Base  *change.Checkpoint `json:"base,omitempty"`
	Owner string             `json:"owner,omitempty"`
	// Labels lists what was passed to Queue.Label when the batches were appended.
	Labels []string `json:"labels,omitempty"`
	// The live lines are numbered from First up to, but not including, Next.
	First uint64 `json:"first"`
	Next  uint64 `json:"next"`
	// Expired is the highest line that retention has removed.
	Expired uint64            `json:"expired,omitempty"`
	Open    []openTransaction `json:"open,omitempty"`

	Catalog catalogEnd `json:"catalog"`
	// Recent holds the segments that have changed since the catalog's last line.
	Recent []*segment `json:"recent,omitempty"`
}

type catalogEnd struct {
	Generation uint64 `json:"generation"`
	Length     int64  `json:"length"`
	// Whole is the length of the first line, which is a full copy of the previous generation.
	Whole int64 `json:"whole"`
}

// catalogLine is a change to the state that is too large to repeat in each head.
type catalogLine struct {
	Commit          uint64            `json:"commit"`
	Segments        []*segment        `json:"segments,omitempty"`
	Removed         []uint64          `json:"removed,omitempty"`
	Definitions     map[string]string `json:"definitions,omitempty"`
	BaseDefinitions map[string]string `json:"base_definitions,omitempty"`
}

// state is a head together with its catalog.
type state struct {
	head
	segments map[uint64]*segment
	// These are the definitions as far as the catalog has them.
	definitions, baseDefinitions *change.Definitions
}

func (s *state) sorted() []*segment { return slices.SortedFunc(maps.Values(s.segments), byFirst) }

// refresh updates s to the dump's latest commit, even while a writer is running. It
// reads only the part of the catalog that s lacks.
func (s *state) refresh(dir string) error {
	h, err := readHead(dir)
	for err == nil {
		if err = s.advance(dir, h); !errors.Is(err, errMissing) {
			break
		}
		// The writer may have begun a new catalog since.
		newer, headErr := readHead(dir)
		if headErr != nil || newer.Catalog.Generation == h.Catalog.Generation {
			return cmp.Or(headErr, err)
		}
		h, err = newer, nil
	}
	return err
}

func (s *state) advance(dir string, h head) error {
	if h.Commit < s.Commit {
		return fmt.Errorf("the dump in %s was replaced while it was being read", dir)
	}
	if s.segments == nil || s.Catalog.Generation != h.Catalog.Generation {
		*s = state{segments: map[uint64]*segment{}}
	}
	definitions, baseDefinitions := map[string]string{}, map[string]string{}
	err := eachObject(catalogPath(dir, h.Catalog.Generation), s.Catalog.Length, h.Catalog.Length, func(l *catalogLine) {
		for _, seg := range l.Segments {
			s.segments[seg.First] = seg
		}
		for _, first := range l.Removed {
			delete(s.segments, first)
		}
		maps.Copy(definitions, l.Definitions)
		maps.Copy(baseDefinitions, l.BaseDefinitions)
	})
	if err != nil {
		return err
	}
	for _, seg := range h.Recent {
		s.segments[seg.First] = seg
	}
	s.definitions, s.baseDefinitions = s.definitions.With(definitions), s.baseDefinitions.With(baseDefinitions)
	s.head = h
	s.Checkpoint, s.Base = withDefinitions(h.Checkpoint, s.definitions), withDefinitions(h.Base, s.baseDefinitions)
	return nil
}

func readHead(dir string) (head, error) {
	path := filepath.Join(dir, headName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		files, listErr := dataFiles(dir)
		if listErr != nil && !errors.Is(listErr, fs.ErrNotExist) {
			return head{}, listErr
		}
		if len(files) == 0 {
			return head{}, fmt.Errorf("%w in %s: it has no %s", ErrNoDump, dir, headName)
		}
		// A writer may have created the dump between the two checks.
		if text, err = os.ReadFile(path); errors.Is(err, fs.ErrNotExist) {
			return head{}, damaged(path, 0, errMissing)
		}
	}
	if err != nil {
		return head{}, err
	}
	var h head
	err = json.Unmarshal(text, &h)
	if err := versioned.Check(path, h.Version, version); err != nil {
		return head{}, err
	}
	if _, sealErr := unseal(text); sealErr != nil {
		return head{}, damaged(path, 1, sealErr)
	}
	if err != nil {
		return head{}, fmt.Errorf("%s: %w", path, err)
	}
	return h, nil
}

func definitionsOf(c *change.Checkpoint) *change.Definitions {
	if c == nil {
		return nil
	}
	return c.Definitions
}

func withDefinitions(c *change.Checkpoint, definitions *change.Definitions) *change.Checkpoint {
	if c == nil {
		return nil
	}
	with := *c
	with.Definitions = definitions
	return &with
}
