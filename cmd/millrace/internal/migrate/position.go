package migrate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// cursor writes the source.start that follows all that lies before a position,
// so many events from there, and so many rows of the next.
func cursor(file string, offset, events, rows uint64) string {
	text := fmt.Sprintf("%s:%d events=%d", file, offset, events)
	if rows > 0 {
		text += fmt.Sprintf(" rows=%d", rows)
	}
	return text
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
	t.warn(t.program + " must have stopped before its position was read, or what it has sent since is repeated. " +
		"The position holds only on the server that it read.")
}

func (t *translation) noPosition() {
	t.warn("No position was taken over, so the stream begins at the binlog's end. To lose nothing, stop " + t.program + " and import with --position.")
}

type canalCursor struct {
	Position *canalPosition `json:"postion"` //nolint:misspell // as Canal spells it
}

type canalPosition struct {
	JournalName, GTID string
	Position          uint64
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
		return change.Position{File: a.JournalName, Offset: a.Position}.Compare(change.Position{File: b.JournalName, Offset: b.Position})
	})
	// The file comes first, because Canal's set lacks all that preceded its own first start.
	if earliest.JournalName == "" {
		return earliest.GTID, nil
	}
	return cursor(earliest.JournalName, earliest.Position, 1, 0), nil
}
