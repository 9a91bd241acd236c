package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// cursor formats a source.start that skips everything before a position, the given number of events
// from there, and the given number of rows of the next event.
func cursor(file string, offset, events, rows count) (string, error) {
	text := fmt.Sprintf("%s:%d", file, offset)
	if at, err := change.ParsePosition(text); err != nil || at.File != file || offset < firstEvent || strings.ContainsAny(file, variableStart+variableEnd) {
		return "", fmt.Errorf("%.100q is not a binlog position such as binlog.000003:157", text)
	}
	text += fmt.Sprintf(" events=%d", events)
	if rows > 0 {
		text += fmt.Sprintf(" rows=%d", rows)
	}
	return text, nil
}

// firstEvent is the offset at which a binlog file's events begin.
const firstEvent = 4

// count is a whole number in JSON. It may be quoted, as in offsets that were set by hand.
type count uint64

func (c *count) UnmarshalJSON(data []byte) error {
	n, err := strconv.ParseUint(strings.TrimSuffix(strings.Trim(string(data), `" `), ".0"), 10, 59)
	*c = count(n)
	if string(data) == "null" {
		return nil
	}
	return err
}

// takeOver sets the start from a file, if there is one.
func (t *translation) takeOver(path string, parse func([]byte) (start string, err error)) error {
	if path == "" {
		t.noPosition()
		return nil
	}
	data, err := readFile(path, maxPositionSize)
	if err != nil {
		return err
	}
	start, err := parse(data)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	t.start(start)
	return nil
}

func (t *translation) start(start string) {
	t.source.set("start", start, "where "+t.program+" stopped")
	t.warn(t.program + " must have stopped before its position was read, " +
		"or the changes that it has sent since are repeated. The position is valid only on the same server. " +
		"Do not alter a captured table until Millrace has started.")
}

func (t *translation) noPosition() {
	t.warn("No position was imported, so the stream begins at the binlog's end. To lose nothing, stop " + t.program +
		" and import with --position.")
}

type canalCursor struct {
	Position *canalPosition `json:"postion"` //nolint:misspell // as Canal spells it
}

type canalPosition struct {
	JournalName, GTID string
	Position          count
}

// canalStart reads a meta.dat, or the cursor alone as ZooKeeper has it. A cursor
// is at the start of the last event that was acknowledged.
func canalStart(data []byte) (string, error) {
	var meta struct {
		canalCursor
		ClientDatas []struct{ Cursor canalCursor }
	}
	if err := unmarshal(decodeText(data), &meta); err != nil {
		return "", err
	}
	positions := []*canalPosition{meta.Position}
	for _, client := range meta.ClientDatas {
		positions = append(positions, client.Cursor.Position)
	}
	positions = slices.DeleteFunc(positions, func(p *canalPosition) bool { return p == nil || p.JournalName+p.GTID == "" })
	if len(positions) == 0 {
		return "", errors.New("it holds no cursor: give the meta.dat of a destination that has delivered something")
	}
	earliest := slices.MinFunc(positions, func(a, b *canalPosition) int {
		return change.Position{File: a.JournalName, Offset: uint64(a.Position)}.Compare(change.Position{File: b.JournalName, Offset: uint64(b.Position)})
	})
	// Prefer the file position, because Canal's GTID set lacks everything before Canal's own first start.
	if earliest.JournalName != "" {
		return cursor(earliest.JournalName, earliest.Position, 1, 0)
	}
	set, err := change.ParseGTIDSet(earliest.GTID)
	if err != nil || set.IsZero() {
		return "", errors.New("its cursor has neither a journalName nor a GTID set")
	}
	return set.String(), nil
}
