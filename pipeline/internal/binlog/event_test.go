package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
)

// infoParts returns pieces of what SHOW BINLOG EVENTS should say about e.
func infoParts(t *testing.T, gtids *GTIDParser, e event) []string {
	switch e.Type {
	case FormatEvent:
		return []string{fmt.Sprintf("Server ver: %d.%d.%d", e.format.Version/10000, e.format.Version/100%100, e.format.Version%100)}
	case RotateEvent:
		next, err := ParseRotate(e.body)
		must(t, err)
		return []string{fmt.Sprintf("%s;pos=%d", next.File, next.Offset)}
	case QueryEvent, MariaCompressedQueryEvent:
		q, err := ParseQuery(e.Type, e.body)
		must(t, err)
		if strings.HasPrefix(e.info, "use ") {
			return []string{fmt.Sprintf("use `%s`; %s", q.Database, q.SQL)}
		}
		return []string{string(q.SQL)}
	case XIDEvent:
		xid, err := ParseXID(e.body)
		must(t, err)
		return []string{fmt.Sprintf("xid=%d ", xid)}
	case XAPrepareEvent:
		xid, onePhase, err := ParseXAPrepare(e.body)
		must(t, err)
		if onePhase {
			return []string{"XA COMMIT " + xid}
		}
		return []string{"XA PREPARE " + xid}
	case TableMapEvent:
		id, err := TableID(e.body)
		must(t, err)
		m, err := ParseTableMap(e.format, e.body)
		must(t, err)
		return []string{fmt.Sprintf("table_id: %d (%s)", id, m.Name)}
	case GTIDEvent, TaggedGTIDEvent, AnonymousGTIDEvent, MariaGTIDEvent:
		g, err := gtids.Parse(e.Header, e.body)
		must(t, err)
		if lag := g.Micros/1e6 - int64(e.Seconds); !e.format.MariaDB && e.format.Version > 80000 && (lag < 0 || lag > 60) {
			t.Errorf("%s committed at %d µs and has %d s in its header", g.GTID, g.Micros, e.Seconds)
		}
		return groupParts(e, g)
	case PreviousGTIDsEvent, MariaGTIDListEvent, PayloadEvent:
		return nil
	}
	if e.Type.IsRows() {
		rows, err := ParseRows(e.Type, e.body, new([]byte))
		must(t, err)
		if rows.StatementEnd {
			return []string{"STMT_END_F"}
		}
	} else if !e.Type.IsInert() {
		t.Errorf("nothing reads a %s event", e.Type)
	}
	return nil
}

func groupParts(e event, g Group) []string {
	switch {
	case g.GTID.IsZero():
		return []string{"'ANONYMOUS'"}
	case !e.format.MariaDB:
		return []string{"'" + g.GTID.String() + "'"}
	case g.XA != "" && !g.CompletesXA:
		return []string{"XA START " + g.XA + " GTID " + g.GTID.String()}
	case !g.Standalone:
		return []string{"BEGIN GTID " + g.GTID.String()}
	}
	return []string{"GTID " + g.GTID.String(), map[AlterPhase]string{AlterStart: "START ALTER", AlterCommit: "COMMIT ALTER"}[g.Alter]}
}

func TestEventsEqualShowBinlogEvents(t *testing.T) {
	var gtids GTIDParser
	seen := map[EventType]bool{}
	eachRecording(t, func(t *testing.T, r *recording) {
		for _, e := range r.events(t) {
			seen[e.Type] = true
			for _, part := range infoParts(t, &gtids, e) {
				if e.info != "" && !strings.Contains(e.info, part) {
					t.Errorf("%s: read %.200q, the server says %.200q", e.Type, part, e.info)
				}
			}
		}
	})
	for _, typ := range []EventType{
		AnonymousGTIDEvent, TaggedGTIDEvent, XAPrepareEvent, PayloadEvent, PartialUpdateRowsEvent, UpdateRowsV1Event, RowsQueryEvent,
		MariaCompressedQueryEvent, MariaCompressedWriteRowsV1Event, MariaCompressedUpdateRowsV1Event, MariaCompressedDeleteRowsV1Event,
	} {
		if !seen[typ] {
			t.Errorf("no recording has a %s event", typ)
		}
	}
}

func TestGTIDsEqualTheExecutedSet(t *testing.T) {
	eachRecording(t, func(t *testing.T, r *recording) {
		var parser GTIDParser
		var set change.GTIDSet
		expect := func(when, text string) {
			want, err := change.ParseGTIDSet(text)
			must(t, err)
			if set.String() != want.String() {
				t.Errorf("%s the file: got %s, the server says %s", when, set, want)
			}
		}
		for _, e := range r.events(t) {
			var err error
			switch e.Type {
			case PreviousGTIDsEvent, MariaGTIDListEvent:
				set, err = ParsePreviousGTIDs(e.Type, e.body)
				expect("before", r.GTIDsBefore)
			case GTIDEvent, TaggedGTIDEvent, AnonymousGTIDEvent, MariaGTIDEvent:
				var g Group
				g, err = parser.Parse(e.Header, e.body)
				set.Add(g.GTID)
				if g.XA == "" && testing.AllocsPerRun(1, func() { _, _ = parser.Parse(e.Header, e.body) }) > 0 {
					t.Errorf("reading a %s event allocates", e.Type)
				}
			}
			must(t, err)
		}
		expect("after", r.GTIDsAfter)
	})
}

func TestFormat(t *testing.T) {
	eachRecording(t, func(t *testing.T, r *recording) {
		f, err := ParseFormat(r.OpenFormat)
		must(t, err)
		if f.MariaDB != (r.Server == harness.MariaDB) || f.Checksums == r.Rich || f.FlagsTimestampDefaults() != f.MariaDB {
			t.Errorf("got %+v", f)
		}
		for _, raw := range splitEvents(r.File) {
			flipped := slices.Clone(raw)
			flipped[len(flipped)/2] ^= 0x10
			if f.Checksums && VerifyChecksum(flipped) == nil {
				t.Errorf("a flipped bit passes in a %s event", EventType(raw[4]))
			}
			if _, err := ParseHeader(raw[:len(raw)-1]); err == nil {
				t.Errorf("a %s event passes without its last byte", EventType(raw[4]))
			}
		}
	})
}

func queries(t *testing.T, r *recording, prefix string) (found []Query) {
	for _, e := range r.events(t) {
		if e.Type == QueryEvent {
			q, err := ParseQuery(e.Type, e.body)
			must(t, err)
			if bytes.HasPrefix(q.SQL, []byte(prefix)) {
				found = append(found, q)
			}
		}
	}
	return found
}

func TestQuerySettings(t *testing.T) {
	const ansiQuotes = 4
	for _, server := range servers {
		r := findRecording(t, server, "settings", false)
		q := queries(t, r, "CREATE TABLE")[0]
		name := func(id uint16) string { return charset.ByCollationID(id, server == harness.MariaDB).Name }
		if q.SQLMode != ansiQuotes || q.Thread != r.Thread || name(q.ClientCollation) != "latin1" || name(q.ConnectionCollation) != "utf8mb4" {
			t.Errorf("%s: got %+v", server, q)
		}
		if on := q.ExplicitTimestampDefaults; server != harness.MySQL57 && (on == nil || !*on) {
			t.Errorf("%s: explicit_defaults_for_timestamp is not on", server)
		}
	}
	alters := queries(t, findRecording(t, harness.MariaDB, "mariadb", false), "ALTER")
	if len(alters) != 2 || alters[0].Alter != AlterStart || alters[0].Alter.TakesEffect() || !alters[1].Alter.TakesEffect() {
		t.Errorf("a two-phase ALTER gave %+v", alters)
	}
}

func TestEventsThatNoScriptCauses(t *testing.T) {
	file, offset, err := ParseHeartbeat(Header{Type: HeartbeatEvent, End: 157}, []byte("b.1"))
	if string(file) != "b.1" || offset != 157 || err != nil {
		t.Errorf("heartbeat: %s, %d, %v", file, offset, err)
	}
	file, offset, err = ParseHeartbeat(Header{Type: HeartbeatV2Event}, []byte("\x01\x03b.1\x02\x09\xfe\x07\x00\x00\x00\x01\x00\x00\x00\x00"))
	if string(file) != "b.1" || offset != 1<<32+7 || err != nil {
		t.Errorf("heartbeat v2: %s, %d, %v", file, offset, err)
	}
	if got := ParseIncident([]byte("\x01\x00\x04full")); got != "LOST_EVENTS: full" {
		t.Errorf("incident: %s", got)
	}
	load := slices.Concat([]byte{9, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0}, make([]byte, 13), []byte("d\x00LOAD DATA"))
	if q, err := ParseQuery(ExecuteLoadQueryEvent, load); string(q.SQL) != "LOAD DATA" || string(q.Database) != "d" || err != nil {
		t.Errorf("load: %+v, %v", q, err)
	}
}

// A truncated payload must not be mistaken for a shorter transaction.
func TestDamagedPayloadsFail(t *testing.T) {
	events := findRecording(t, harness.MySQL84, "orders", true).events(t)
	body := events[slices.IndexFunc(events, func(e event) bool { return e.Type == PayloadEvent })].body
	var r PayloadReader
	defer r.Close()
	must(t, r.Reset(body))
	size, compressed := r.left, body[len(body)-int(r.payload.Size()):]
	field := func(id byte, n uint64) []byte { return []byte{id, 4, 253, byte(n), byte(n >> 8), byte(n >> 16)} }
	read := func(data []byte, size uint64) error {
		err := r.Reset(slices.Concat(field(2, 0), field(3, size), field(1, uint64(len(data))), []byte{0}, data))
		for err == nil {
			_, _, err = r.Next()
		}
		return err
	}
	const xidEventSize = HeaderSize + 8
	for name, err := range map[string]error{
		"half":          read(compressed[:len(compressed)/2], size),
		"size too low":  read(compressed, size-xidEventSize),
		"size too high": read(compressed, size+xidEventSize),
	} {
		if errors.Is(err, io.EOF) {
			t.Errorf("%s: read to the end", name)
		}
	}
	if err := read(compressed, size); !errors.Is(err, io.EOF) {
		t.Errorf("a whole payload after damaged ones: %v", err)
	}
}

func TestClaimedSizesAreNotAllocated(t *testing.T) {
	got, err := appendRead(nil, strings.NewReader("short"), maxEventSize)
	if err == nil || got != nil {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
	var scratch []byte
	if _, err := inflateColumn(&scratch, []byte("\x8c\x7f\xff\xff\xff\x03\x00")); err == nil || cap(scratch) > maxIdleBuffer {
		t.Errorf("got %v and a buffer of %d bytes", err, cap(scratch))
	}
}

// Early MySQL 8.0 has no sign bit for YEAR, and later releases do.
func TestSignsBesideYear(t *testing.T) {
	for _, test := range []struct {
		signs           byte
		known, unsigned bool
	}{{0b00 << 6, true, false}, {0b11 << 6, true, true}, {0b10 << 6, false, false}} {
		body := slices.Concat(make([]byte, 8), []byte("\x01d\x00\x01t\x00"), []byte{2, byte(storedYear), byte(storedLong), 0, 0, optionalSigns, 1, test.signs})
		m, err := ParseTableMap(Format{Version: 80011}, body)
		must(t, err)
		if c := m.columns[1]; c.signKnown != test.known || c.signKnown && c.unsigned != test.unsigned {
			t.Errorf("signs %08b: got %+v", test.signs, c)
		}
	}
}

func BenchmarkPayload(b *testing.B) {
	events := findRecording(b, harness.MySQL84, "orders", true).events(b)
	body := events[slices.IndexFunc(events, func(e event) bool { return e.Type == PayloadEvent })].body
	var r PayloadReader
	defer r.Close()
	b.ReportAllocs()
	for b.Loop() {
		err := r.Reset(body)
		for err == nil {
			_, _, err = r.Next()
		}
		if !errors.Is(err, io.EOF) {
			b.Fatal(err)
		}
	}
}
