package history

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/versioned"
)

const (
	version = 1
	// The head is under headKey, and each record under recordPrefix and its number. Each
	// key is a single word, so no release parses it as a table name.
	headKey      = "history"
	recordPrefix = headKey + "_"
)

type head struct {
	Version int `json:"version"`
	// Since is the earliest place whose definitions are known.
	Since place `json:"since"`
	// Sum is the sum of the definitions' checksums.
	Sum uint32 `json:"sum"`
}

// record is stored as a line of JSON followed by its text. It is one of:
//
//   - a change: Name had the text before At, or none;
//   - a gap: the stream was moved from GapFrom to At;
//   - an answer: the server gave the text for Name in the transaction that begins at At.
type record struct {
	At      place   `json:"at"`
	Name    string  `json:"name,omitempty"`
	GapFrom *place  `json:"gap_from,omitempty"`
	Answer  *answer `json:"answer,omitempty"`

	key, stored string
}

func (r record) text() string {
	_, text, _ := strings.Cut(r.stored, "\n")
	return text
}

// load splits h.stored, and reports whether it has a history that belongs to its definitions.
func (h *History) load() (intact bool, err error) {
	h.tables = withoutHistory(h.stored)
	intact = json.Unmarshal([]byte(h.stored.Get(headKey)), &h.head) == nil
	if err := versioned.Check("the schema history", h.head.Version, version); err != nil {
		return false, err
	}
	for key, stored := range h.stored.Since(h.tables) {
		if key == headKey {
			continue
		}
		r := record{key: key, stored: stored}
		line, _, _ := strings.Cut(stored, "\n")
		number, err := strconv.ParseUint(strings.TrimPrefix(key, recordPrefix), 10, 63)
		if err != nil || json.Unmarshal([]byte(line), &r) != nil || r.GapFrom == nil && (r.Name == "" || isHistory(r.Name)) {
			return false, nil
		}
		h.records, h.size, h.next = append(h.records, r), h.size+len(stored), max(h.next, number+1)
	}
	return intact && h.head.Version == version && h.head.Sum == sumOf(h.tables), nil
}

func (h *History) setHead(since place, sum uint32) {
	h.head = head{Version: version, Since: since, Sum: sum}
	stored, _ := json.Marshal(h.head) // plain data cannot fail
	h.unstored[headKey] = string(stored)
}

func (h *History) add(r record, text string) {
	line, _ := json.Marshal(r) // plain data cannot fail
	r.key, r.stored = fmt.Sprintf("%s%012d", recordPrefix, h.next), string(line)+"\n"+text
	h.records, h.size, h.next = append(h.records, r), h.size+len(r.stored), h.next+1
	h.unstored[r.key] = r.stored
}

// remove does not update h.records. The caller does that.
func (h *History) remove(r record) {
	h.unstored[r.key] = ""
	h.size -= len(r.stored)
}

func (h *History) removeAll(chosen func(record) bool) {
	for _, r := range h.records {
		if chosen(r) {
			h.remove(r)
		}
	}
	h.records = slices.DeleteFunc(h.records, chosen)
}

func isHistory(name string) bool { return name == headKey || strings.HasPrefix(name, recordPrefix) }

func withoutHistory(definitions *change.Definitions) *change.Definitions {
	removed := map[string]string{}
	for name := range definitions.Since(nil) {
		if isHistory(name) {
			removed[name] = ""
		}
	}
	return definitions.With(removed)
}

func sumOf(definitions *change.Definitions) (sum uint32) {
	for name, text := range definitions.Since(nil) {
		sum += checksum(name, text)
	}
	return sum
}

func checksum(name, text string) uint32 {
	if text == "" {
		return 0
	}
	return crc32.ChecksumIEEE([]byte(name + "\x00" + text))
}
