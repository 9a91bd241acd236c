package binlog

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/pipeline/internal/directtest"
)

// randomTable returns a table of most of the columns, with a key of up to three.
func randomTable(random *rand.Rand, columns []change.Column) (table *change.Table, wanted []int) {
	table = &change.Table{TableName: change.TableName{Database: "d\x1f😀", Name: `t"`}}
	for i, c := range columns {
		if random.IntN(8) == 0 {
			continue
		}
		if random.IntN(8) == 0 {
			c.Name += "\x1e, a name too long for one store 😀"[:random.IntN(35)]
		}
		wanted, table.Columns = append(wanted, i), append(table.Columns, c)
	}
	table.Key = random.Perm(len(wanted))[:min(random.IntN(4), len(wanted))]
	return table, wanted
}

// compareWays encodes an event's rows on both paths, and counts those that the direct path accepted.
func compareWays(t *testing.T, encoder change.Encoder, table *change.Table, layout *Layout, rows Rows, first int) (taken int) {
	t.Helper()
	var d, general Decoder
	d.Reset(layout, rows)
	general.Reset(layout, rows)
	for n := first; d.Direct(1 << 20); n++ {
		took := directtest.Check(t, encoder, directtest.Event(rows.Op, table, n), &d, general.Next)
		if !took {
			_, _, _ = d.Next()
			continue
		}
		taken++
		if !d.Skip() || len(d.walk.rest) != len(general.walk.rest) {
			t.Fatalf("%d bytes follow the row, want %d", len(d.walk.rest), len(general.walk.rest))
		}
	}
	return taken
}

func TestDirectWayOnRecordings(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	eachRecording(t, func(t *testing.T, r *recording) {
		taken := 0
		for _, e := range r.rowsEvents(t) {
			for range 3 {
				table, wanted := randomTable(random, e.step.Columns)
				layout, rows := e.open(t, e.step.Columns, wanted)
				taken += compareWays(t, directtest.Encoder(uint16(random.Uint32())), table, layout, rows, random.IntN(1000))
			}
		}
		if taken == 0 && r.Script != "settings" { // that one has only partial images
			t.Error("the direct way took no row")
		}
	})
}

func (s rowsSample) compareWays(t *testing.T, options uint16, seed uint64) {
	m, mapErr := ParseTableMap(Format{MariaDB: s.mariaDB, Version: 90600}, s.tableMap)
	rows, rowsErr := ParsePlainRows(s.plain)
	if mapErr != nil || rowsErr != nil {
		return
	}
	columns := fuzzedColumns(m, int(s.variant))
	table, wanted := randomTable(rand.New(rand.NewPCG(seed, 0)), columns)
	if layout, err := NewLayout(m, columns, wanted); err == nil {
		compareWays(t, directtest.Encoder(options), table, layout, rows, int(seed%1000))
	}
}

func FuzzDirectWay(f *testing.F) {
	for i, s := range sampleRows(f) {
		f.Add(s.mariaDB, s.variant, s.tableMap, s.plain, uint16(i), uint64(i))
	}
	f.Fuzz(func(t *testing.T, mariaDB bool, variant uint8, tableMap, plain []byte, options uint16, seed uint64) {
		rowsSample{mariaDB, variant, tableMap, plain}.compareWays(t, options, seed)
	})
}

// Damaged input produces values that no script has: invalid dates, digits and UTF-8, and broken
// documents.
func TestDirectWayOnDamagedRows(t *testing.T) {
	const rounds = 12
	random := rand.New(rand.NewPCG(5, 6))
	for _, s := range sampleRows(t) {
		for sound, round := s.plain, 0; round < rounds; round++ {
			s.plain = slices.Clone(sound)
			for range 1 + len(sound)/100 {
				s.plain[random.IntN(len(sound))] = []byte{0, 0x1f, ' ', '"', 0xf0, byte(random.Uint32())}[min(random.IntN(10), 5)]
			}
			s.compareWays(t, uint16(random.Uint32()), random.Uint64())
		}
	}
}

// ordersWays returns functions that encode an event of ordinary rows on each path, and its number of
// rows.
func ordersWays(t testing.TB, options uint16) (ways map[string]func(), count int) {
	recorded := findRecording(t, harness.MySQL84, "orders", false).rowsEvents(t)[0]
	layout, rows := recorded.open(t, recorded.step.Columns, firstColumns(12))
	count, err := layout.Count(rows)
	must(t, err)
	e := directtest.Event(rows.Op, &change.Table{Columns: recorded.step.Columns, Key: []int{0}}, 30)
	encoder := directtest.Encoder(options)
	var d Decoder
	var out change.Buffer
	return map[string]func(){
		"direct": func() {
			out.Reset()
			for d.Reset(layout, rows); d.Direct(1 << 20); d.Skip() {
				if !encoder.(direct.Encoder).EncodeDirect(e, &d, &out) {
					t.Fatal("an ordinary row was declined")
				}
			}
		},
		"general": func() {
			out.Reset()
			for d.Reset(layout, rows); ; {
				if e.Before, e.After, err = d.Next(); errors.Is(err, io.EOF) {
					return
				}
				if err != nil || encoder.Encode(e, &out) != nil {
					t.Fatal("an ordinary row failed")
				}
			}
		},
	}, count
}

var commonOptions = map[string]uint16{"json": 0, "debezium-json": 1, "debezium-json-schemas": 0b11000001}

func TestDirectWayAllocatesNothing(t *testing.T) {
	for name, options := range commonOptions {
		ways, _ := ordersWays(t, options)
		if n := testing.AllocsPerRun(10, ways["direct"]); n > 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkMessages(b *testing.B) {
	for name, options := range commonOptions {
		ways, count := ordersWays(b, options)
		for way, encode := range ways {
			b.Run(name+"/"+way, func(b *testing.B) {
				for b.Loop() {
					encode()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/row")
			})
		}
	}
}
