package binlog

import (
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// maxSeedSize keeps the fuzzer off inputs that are slow to mutate.
const maxSeedSize = 2000

// parseAll gives a body to the parser of its type, and to those that take any.
func parseAll(t EventType, body []byte, payload *PayloadReader) {
	h := Header{Type: t}
	_, _ = ParseFormat(body)
	_ = VerifyChecksum(body)
	_, _ = TableID(body)
	_, _ = ParsePlainRows(body)
	_, _ = ParseRows(t, body, new([]byte))
	_, _ = new(GTIDParser).Parse(h, body)
	switch t {
	case RotateEvent:
		_, _ = ParseRotate(body)
	case HeartbeatEvent, HeartbeatV2Event:
		_, _, _ = ParseHeartbeat(h, body)
	case XIDEvent:
		_, _ = ParseXID(body)
	case IncidentEvent:
		ParseIncident(body)
	case XAPrepareEvent:
		_, _, _ = ParseXAPrepare(body)
	case PreviousGTIDsEvent, MariaGTIDListEvent:
		_, _ = ParsePreviousGTIDs(t, body)
	case QueryEvent, ExecuteLoadQueryEvent, MariaCompressedQueryEvent:
		_, _ = ParseQuery(t, body)
	case TableMapEvent:
		for _, f := range []Format{{Version: 80011}, {Version: 90600}, {MariaDB: true}} {
			if m, err := ParseTableMap(f, body); err == nil {
				m.Definition()
			}
		}
	case PayloadEvent:
		for err := payload.Reset(body); err == nil; {
			_, _, err = payload.Next()
		}
	}
}

// sampleEvents returns a few small events of each type. A FormatEvent keeps its header.
func sampleEvents(t testing.TB) (samples []event) {
	for _, server := range servers {
		taken := map[EventType]int{}
		for _, r := range recordings(t, server) {
			inScript := map[EventType]bool{}
			for _, e := range r.events(t) {
				if e.Type == FormatEvent {
					e.body = r.OpenFormat
				}
				if len(e.body) <= maxSeedSize && (e.Type == TableMapEvent || !inScript[e.Type] && (taken[e.Type] < 2 || r.Script == "transactions")) {
					samples, inScript[e.Type] = append(samples, e), true
					taken[e.Type]++
				}
			}
		}
	}
	return append(samples, event{Header: Header{Type: HeartbeatV2Event}, body: []byte("\x01\x03b.1\x02\x01\x04\x00")},
		event{Header: Header{Type: IncidentEvent}, body: []byte("\x01\x00\x04full")})
}

func TestTruncatedEventsDoNotPanic(t *testing.T) {
	var payload PayloadReader
	defer payload.Close()
	for _, e := range sampleEvents(t) {
		for size := range min(len(e.body), 200) {
			parseAll(e.Type, e.body[:size:size], &payload)
		}
	}
}

func FuzzEvent(f *testing.F) {
	seen := map[string]bool{}
	for _, e := range sampleEvents(f) {
		if key := e.Type.String() + string(rune(len(e.body)/16)); !seen[key] {
			seen[key] = true
			f.Add(byte(e.Type), e.body)
		}
	}
	var payload PayloadReader
	defer payload.Close()
	f.Fuzz(func(_ *testing.T, typ byte, body []byte) { parseAll(EventType(typ), body, &payload) })
}

type rowsSample struct {
	mariaDB         bool
	variant         uint8
	tableMap, plain []byte
}

func sampleRows(t testing.TB) (samples []rowsSample) {
	for _, r := range recordings(t, harness.MySQL96, harness.MariaDB) {
		for _, e := range r.rowsEvents(t) {
			if rows, err := ParseRows(e.Type, e.body, new([]byte)); r.Rich && err == nil && len(rows.AppendPlain(nil)) <= 4*maxSeedSize {
				samples = append(samples, rowsSample{e.format.MariaDB, 0, e.mapBody, rows.AppendPlain(nil)})
			}
		}
	}
	return samples
}

// check takes the definition from the table map itself, so that mutations reach every
// conversion. Rows that decode must also be countable, and JSON must be valid.
func (s rowsSample) check(t *testing.T, d *Decoder) {
	m, mapErr := ParseTableMap(Format{MariaDB: s.mariaDB, Version: 90600}, s.tableMap)
	rows, rowsErr := ParsePlainRows(s.plain)
	if mapErr != nil || rowsErr != nil {
		return
	}
	columns := fuzzedColumns(m, int(s.variant))
	layout, err := NewLayout(m, columns, firstColumns(len(columns)))
	if err != nil {
		return
	}
	count, countErr := layout.Count(rows)
	decoded := 0
	for d.Reset(layout, rows); ; decoded++ {
		_, after, err := d.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return
		}
		for i, v := range after {
			if columns[i].Type == change.JSON && v.State == change.Present && !json.Valid(v.Data) {
				t.Fatalf("invalid JSON: %q", v.Data)
			}
		}
	}
	if countErr != nil || count != decoded {
		t.Fatalf("decoded %d rows, Count gives %d, %v", decoded, count, countErr)
	}
}

func FuzzRows(f *testing.F) {
	for _, s := range sampleRows(f) {
		f.Add(s.mariaDB, s.variant, s.tableMap, s.plain)
	}
	var d Decoder
	f.Fuzz(func(t *testing.T, mariaDB bool, variant uint8, tableMap, plain []byte) {
		rowsSample{mariaDB, variant, tableMap, plain}.check(t, &d)
	})
}

func TestRandomDamageDoesNotPanic(t *testing.T) {
	const rounds = 40
	random := rand.New(rand.NewPCG(1, 2))
	damage := func(sound []byte) []byte {
		data := slices.Clone(sound)
		for n := 1 + random.IntN(2); n > 0 && len(data) > 0; n-- {
			// Lengths and flags are mostly at the front.
			data[random.IntN(1+random.IntN(len(data)))] = []byte{0, 1, 0xff, byte(random.Uint32())}[random.IntN(4)]
		}
		return data[:len(data):len(data)]
	}
	var d Decoder
	for _, s := range sampleRows(t) {
		for range rounds {
			rowsSample{s.mariaDB, s.variant, s.tableMap, damage(s.plain)}.check(t, &d)
			rowsSample{s.mariaDB, s.variant, damage(s.tableMap), s.plain}.check(t, &d)
		}
	}
	var payload PayloadReader
	defer payload.Close()
	for _, e := range sampleEvents(t) {
		for range rounds / 4 {
			parseAll(e.Type, damage(e.body), &payload)
		}
	}
}

// fuzzedColumns fills in what only a definition can say.
func fuzzedColumns(m *TableMap, variant int) (columns []change.Column) {
	for i := range m.columns {
		c := m.columns[i].describe()
		switch mariaDB := m.format.MariaDB; {
		case mariaDB && m.columns[i].storage.isOldTemporal():
			c.Scale = (variant + max(i-1, 0)) % 7
		case mariaDB && c.Type == change.Binary && c.Length == 16:
			c.Type = []change.Type{change.Inet6, change.UUID}[i%2]
		case mariaDB && c.Type == change.Binary && c.Length == 4:
			c.Type = change.Inet4
		}
		columns = append(columns, c)
	}
	return columns
}
