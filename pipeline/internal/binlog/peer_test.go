package binlog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
)

// A disagreement is a value that go-mysql and our decoder read differently.
// TestRowsEqualSelect shows which is right.
type disagreement struct {
	column       *change.Column
	ours, theirs string
}

// peerFaults is all that go-mysql is known to get wrong, or to leave to its caller.
var peerFaults = map[string]func(disagreement) bool{
	"absent columns are NULL": func(d disagreement) bool { return d.ours == absent && d.theirs == null },
	"unsigned numbers, BIT(64) and SET turn negative": func(d disagreement) bool {
		ours, _ := strconv.ParseUint(d.ours, 10, 64)
		theirs, _ := strconv.ParseInt(d.theirs, 10, 64)
		return theirs < 0 && ours == uint64(theirs)&(1<<bits.Len64(ours)-1)
	},
	"YEAR(2) has four digits": func(d disagreement) bool { return d.column.Declared == "year(2)" },
	"TIME loses a zero fraction": func(d disagreement) bool {
		return d.column.Type == change.Time && strings.TrimRight(d.ours, "0") == d.theirs+"."
	},
	"BINARY loses its padding": func(d disagreement) bool {
		return d.column.Type == change.Binary && strings.TrimRight(d.ours, "\x00") == d.theirs
	},
	"text stays in its character set": func(d disagreement) bool {
		return isText(d.column.Type) && string(charset.Lookup(d.column.Charset).AppendUTF8(nil, []byte(d.theirs))) == d.ours
	},
	"UUID and INET stay bytes": func(d disagreement) bool {
		return d.column.Type == change.UUID || d.column.Type == change.Inet4 || d.column.Type == change.Inet6
	},
	"JSON is printed otherwise": func(d disagreement) bool {
		var ours, theirs any
		return d.column.Type == change.JSON && json.Unmarshal([]byte(d.ours), &ours) == nil &&
			json.Unmarshal([]byte(d.theirs), &theirs) == nil && reflect.DeepEqual(ours, theirs)
	},
	"JSON diffs are not applied": func(d disagreement) bool { return strings.HasPrefix(d.theirs, "json_diff(") },
	"JSON is empty where an update left it alone, or where no bytes stand for null": func(d disagreement) bool {
		return d.column.Type == change.JSON && d.theirs == ""
	},
	"base64 in JSON lacks its line breaks": func(d disagreement) bool {
		return strings.Contains(d.ours, "base64:") && strings.NewReplacer(`\n`, "", " ", "").Replace(d.ours) == d.theirs
	},
}

// unreadableByPeer reports whether go-mysql fails on a column, or loses its place.
func unreadableByPeer(m mappedColumn) bool {
	return m.storage.isCompressed() || m.storage.isOldTemporal() || m.storage == storedTypedArray
}

func TestBesideGoMySQL(t *testing.T) {
	explained := map[string]int{}
	eachRecording(t, func(t *testing.T, r *recording) {
		for _, e := range r.rowsEvents(t) {
			if slices.ContainsFunc(e.tableMap.columns, unreadableByPeer) || r.Script == "settings" { // it skips a row of no columns
				continue
			}
			columns := e.step.Columns
			theirs := peerImages(t, r, e)
			for _, images := range e.decode(t, new(Decoder), columns, firstColumns(len(columns))) {
				for _, image := range images {
					for i, ours := range image {
						if isLabelled(columns[i].Type) {
							ours, _, _ = strings.Cut(ours, ":")
						}
						explain(t, explained, disagreement{&columns[i], ours, spellPeer(theirs[0][i])})
					}
					if image != nil {
						theirs = theirs[1:]
					}
				}
			}
			if len(theirs) > 0 {
				t.Errorf("%.80s: go-mysql has %d more images", e.step.SQL, len(theirs))
			}
		}
	})
	for fault := range peerFaults {
		if explained[fault] == 0 {
			t.Errorf("go-mysql no longer has this fault: %s", fault)
		}
	}
	t.Log(explained)
}

func explain(t *testing.T, explained map[string]int, d disagreement) {
	if d.ours == d.theirs {
		explained["agreed"]++
		return
	}
	known := false
	for fault, explains := range peerFaults {
		if explains(d) {
			explained[fault]++
			known = true
		}
	}
	if !known {
		t.Errorf("%s: we read %.200q, go-mysql %.200q", d.column.Declared, d.ours, d.theirs)
	}
}

func peerImages(t *testing.T, r *recording, e rowsEvent) [][]any {
	parser := replication.NewBinlogParser()
	parser.SetTimestampStringLocation(time.UTC)
	parser.SetRenderJSONAsMySQLText(true)
	if r.Server == harness.MariaDB {
		parser.SetFlavor("mariadb")
	}
	frame := func(typ EventType, body []byte) []byte {
		if e.format.Checksums {
			body = slices.Concat(body, make([]byte, ChecksumSize))
		}
		size := HeaderSize + len(body)
		return slices.Concat([]byte{0, 0, 0, 0, byte(typ), 0, 0, 0, 0, byte(size), byte(size >> 8), byte(size >> 16)}, make([]byte, 7), body)
	}
	var last *replication.BinlogEvent
	for _, raw := range [][]byte{bytes.Clone(r.OpenFormat), frame(TableMapEvent, e.mapBody), frame(e.Type, e.body)} {
		var err error
		last, err = parser.Parse(raw)
		must(t, err)
	}
	return last.Event.(*replication.RowsEvent).Rows
}

func spellPeer(value any) string {
	switch value := value.(type) {
	case nil:
		return null
	case []byte:
		return string(value)
	case float32:
		return fmt.Sprint(float64(value))
	}
	return fmt.Sprint(value)
}
