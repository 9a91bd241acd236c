package binlog

import (
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A recording is one script's binlog and what its server said about it.
type recording struct {
	Server harness.Version
	Script string
	// Rich means full row metadata and compression where the server has them,
	// and no checksums.
	Rich                    bool
	File                    []byte
	OpenFormat              []byte         // the first event, while the file was in use
	Infos                   map[int]string // SHOW BINLOG EVENTS, by offset
	GTIDsBefore, GTIDsAfter string
	Thread                  uint32
	Steps                   []step
}

// A step is a script's line and the state of table t after it.
type step struct {
	SQL     string
	End     uint64
	Columns []change.Column
	Rows    map[string][]string // from SELECT, by key
}

// How tests spell values that have no text.
const null, absent = "<null>", "<absent>"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func recordingPath(version harness.Version) string {
	return "testdata/recorded/" + string(version) + ".gob.zst"
}

func recordings(t testing.TB, versions ...harness.Version) (all []recording) {
	for _, version := range versions {
		file, err := os.Open(recordingPath(version))
		must(t, err)
		inflated, err := zstd.NewReader(file)
		must(t, err)
		var some []recording
		must(t, gob.NewDecoder(inflated).Decode(&some))
		inflated.Close()
		file.Close()
		all = append(all, some...)
	}
	return all
}

func findRecording(t testing.TB, version harness.Version, script string, rich bool) *recording {
	all := recordings(t, version)
	return &all[slices.IndexFunc(all, func(r recording) bool { return r.Script == script && r.Rich == rich })]
}

func eachRecording(t *testing.T, test func(*testing.T, *recording)) {
	for _, r := range recordings(t, servers...) {
		t.Run(fmt.Sprintf("%s/%s/rich=%t", r.Server, r.Script, r.Rich), func(t *testing.T) { test(t, &r) })
	}
}

const magicSize = 4

func splitEvents(file []byte) (events [][]byte) {
	for rest := file[magicSize:]; len(rest) > 0; {
		size := binary.LittleEndian.Uint32(rest[sizeOffset:])
		events, rest = append(events, rest[:size]), rest[size:]
	}
	return events
}

// An event is one of a recording's. Those inside a payload follow it.
type event struct {
	Header
	body   []byte
	format Format
	info   string // empty inside a payload
	step   *step
}

func (r *recording) events(t testing.TB) (events []event) {
	whole := splitEvents(r.File)
	format, err := ParseFormat(whole[0])
	must(t, err)
	var payload PayloadReader
	defer payload.Close()
	offset, steps := magicSize, r.Steps
	for _, raw := range whole {
		for len(steps) > 1 && uint64(offset) >= steps[0].End {
			steps = steps[1:]
		}
		e := event{body: raw[HeaderSize:], format: format, info: r.Infos[offset], step: &steps[0]}
		offset += len(raw)
		e.Header, err = ParseHeader(raw)
		must(t, err)
		if format.Checksums {
			must(t, VerifyChecksum(raw))
			e.body = e.body[:len(e.body)-ChecksumSize]
		}
		events = append(events, e)
		if e.Type != PayloadEvent {
			continue
		}
		must(t, payload.Reset(e.body))
		for {
			h, body, err := payload.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			must(t, err)
			events = append(events, event{Header: h, body: slices.Clone(body), format: format, step: e.step})
		}
	}
	return events
}

// A rowsEvent is an event that changes table t, with what it takes to decode it.
type rowsEvent struct {
	event
	tableMap *TableMap
	mapBody  []byte
}

func (r *recording) rowsEvents(t testing.TB) (found []rowsEvent) {
	var last rowsEvent
	for _, e := range r.events(t) {
		if e.Type == TableMapEvent {
			m, err := ParseTableMap(e.format, e.body)
			must(t, err)
			last = rowsEvent{tableMap: m, mapBody: e.body}
		} else if e.Type.IsRows() && last.tableMap.Name.Name == "t" {
			last.event = e
			found = append(found, last)
		}
	}
	return found
}

func firstColumns(n int) []int {
	indexes := make([]int, n)
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

func (e *rowsEvent) open(t testing.TB, columns []change.Column, wanted []int) (*Layout, Rows) {
	layout, err := NewLayout(e.tableMap, columns, wanted)
	must(t, err)
	rows, err := ParseRows(e.Type, e.body, new([]byte))
	must(t, err)
	return layout, rows
}

// decode returns each row's before and after image as text, by way of the plain form.
func (e *rowsEvent) decode(t testing.TB, d *Decoder, columns []change.Column, wanted []int) (images [][2][]string) {
	layout, rows := e.open(t, columns, wanted)
	rows, err := ParsePlainRows(rows.AppendPlain(nil))
	must(t, err)
	spellImage := func(values []change.Value) (texts []string) {
		for i, v := range values {
			texts = append(texts, spellValue(v, &columns[wanted[i]]))
		}
		return texts
	}
	for d.Reset(layout, rows); ; {
		before, after, err := d.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		images = append(images, [2][]string{spellImage(before), spellImage(after)})
	}
	if count, err := layout.Count(rows); err != nil || count != len(images) {
		t.Fatalf("Count gives %d, %v for %d rows", count, err, len(images))
	}
	return images
}

func spellValue(v change.Value, c *change.Column) string {
	switch {
	case v.State == change.Absent:
		return absent
	case v.State == change.Null:
		return null
	case isInteger(c.Type) && !c.Unsigned:
		return fmt.Sprint(int64(v.Num))
	case isInteger(c.Type), c.Type == change.Year, c.Type == change.Bit:
		return fmt.Sprint(v.Num)
	case c.Type == change.Float, c.Type == change.Double:
		return fmt.Sprint(v.Float())
	case isLabelled(c.Type):
		return fmt.Sprintf("%d:%s", v.Num, v.Data)
	}
	return string(v.Data)
}
