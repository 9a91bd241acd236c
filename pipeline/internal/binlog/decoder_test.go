package binlog

import (
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

func compareRow(t *testing.T, s *step, what string, got, want []string) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%.80s: %s has %d columns, SELECT gave %d", s.SQL, what, len(got), len(want))
	}
	for i := range got {
		if got[i] != absent && got[i] != want[i] {
			t.Errorf("%.80s: %s %s, column %s:\n   got %.600q\nSELECT %.600q", s.SQL, what, want[0], s.Columns[i].Name, got[i], want[i])
		}
	}
}

// Each step's images must turn what SELECT gave before it into what it gave after.
func TestRowsEqualSelect(t *testing.T) {
	var d Decoder
	eachRecording(t, func(t *testing.T, r *recording) {
		if r.Script == "settings" {
			return // its row has no columns
		}
		events, table := r.rowsEvents(t), map[string][]string{}
		for i := range r.Steps {
			s := &r.Steps[i]
			if strings.HasPrefix(s.SQL, "DROP") || strings.HasPrefix(s.SQL, "ALTER") {
				table = map[string][]string{}
				maps.Copy(table, s.Rows)
			}
			for ; len(events) > 0 && events[0].step == s; events = events[1:] {
				for _, images := range events[0].decode(t, &d, s.Columns, firstColumns(len(s.Columns))) {
					applyRow(t, s, table, images[0], images[1])
				}
			}
			if len(table) != len(s.Rows) {
				t.Fatalf("%.80s: got %d rows, SELECT gave %d", s.SQL, len(table), len(s.Rows))
			}
			for key, want := range s.Rows {
				compareRow(t, s, "row", table[key], want)
				table[key] = want
			}
		}
	})
}

func applyRow(t *testing.T, s *step, table map[string][]string, before, after []string) {
	row := make([]string, len(after))
	if before != nil {
		compareRow(t, s, "before image", before, table[before[0]])
		copy(row, table[before[0]])
		delete(table, before[0])
	}
	for i, value := range after {
		if value != absent {
			row[i] = value
		}
	}
	if after != nil {
		table[row[0]] = row
	}
}

func TestUnwantedColumnsAreSkipped(t *testing.T) {
	var d Decoder
	eachRecording(t, func(t *testing.T, r *recording) {
		for _, e := range r.rowsEvents(t) {
			columns := e.step.Columns
			last := len(columns) - 1
			whole := e.decode(t, &d, columns, firstColumns(len(columns)))
			for i, images := range e.decode(t, &d, columns, []int{last}) {
				for side, image := range images {
					if image != nil && image[0] != whole[i][side][last] {
						t.Errorf("%.80s: the last column differs when it is decoded alone", e.step.SQL)
					}
				}
			}
			if none := e.decode(t, &d, columns, nil); len(none) != len(whole) {
				t.Errorf("%.80s: %d rows without columns, %d with", e.step.SQL, len(none), len(whole))
			}
		}
	})
}

func TestColumnsLeftOutAreAbsent(t *testing.T) {
	for _, server := range servers {
		events := findRecording(t, server, "transactions", false).rowsEvents(t)
		e := events[slices.IndexFunc(events, func(e rowsEvent) bool { return strings.Contains(e.step.SQL, "h = 80") })]
		images := e.decode(t, new(Decoder), e.step.Columns, []int{0, 1, 2, 8})[0]
		if got, want := slices.Concat(images[0], images[1]), []string{"1", absent, absent, absent, absent, absent, null, "80"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", server, got, want)
		}

		e = findRecording(t, server, "settings", false).rowsEvents(t)[0]
		if rows := e.decode(t, new(Decoder), e.step.Columns, []int{1}); len(rows) != 1 || rows[0][1][0] != absent && rows[0][1][0] != null {
			t.Errorf("%s: an insert of defaults gave %q", server, rows)
		}
	}
}

func TestDiffsNeedTheBeforeImage(t *testing.T) {
	events := findRecording(t, harness.MySQL84, "json-diffs", false).rowsEvents(t)
	e := events[slices.IndexFunc(events, func(e rowsEvent) bool { return e.Type == PartialUpdateRowsEvent })]
	layout, rows := e.open(t, e.step.Columns, firstColumns(4))

	// Cut the first before image down to its key, as MINIMAL does.
	var w walk
	must(t, w.start(layout, &rows))
	w.skipImage(&w.first)
	rows.columns, rows.images = []byte{1, rows.columns[1]}, slices.Concat([]byte{0, 1, 0, 0, 0}, w.rest)

	var d Decoder
	d.Reset(layout, rows)
	if _, _, err := d.Next(); !errors.Is(err, errNoDocument) || !strings.Contains(err.Error(), "(a) of d.t") {
		t.Errorf("got %v", err)
	}
}

var unlogged = regexp.MustCompile(`( zerofill| /\*.*\*/)`)

func TestDefinitionEqualsInformationSchema(t *testing.T) {
	eachRecording(t, func(t *testing.T, r *recording) {
		for _, e := range r.rowsEvents(t) {
			columns, key, ok := e.tableMap.Definition()
			if want := r.Rich && r.Server != harness.MySQL57 && r.Script != "old-temporal"; ok != want {
				t.Fatalf("%.80s: ok is %t", e.step.SQL, ok)
			} else if !ok {
				continue
			}
			if !slices.Equal(key, []int{0}) {
				t.Errorf("%.80s: key %v", e.step.SQL, key)
			}
			e.decode(t, new(Decoder), columns, firstColumns(len(columns)))
			for i, want := range e.step.Columns {
				got := columns[i]
				want.Declared = unlogged.ReplaceAllString(want.Declared, "")
				switch {
				case want.Type == change.UUID, want.Type == change.Inet4, want.Type == change.Inet6:
					continue // logged as BINARY
				case want.Type <= change.Year, want.Type == change.Float, want.Type == change.Double:
					want.Declared, want.Length, want.Scale = got.Declared, 0, 0 // widths are not logged
				}
				if got.Name != want.Name || got.Type != want.Type || got.Declared != want.Declared || got.Length != want.Length ||
					got.Scale != want.Scale || got.Unsigned != want.Unsigned || got.Nullable != want.Nullable ||
					got.Charset != want.Charset || !slices.Equal(got.Labels, want.Labels) {
					t.Errorf("got %+v\nwant %+v", got, want)
				}
			}
		}
	})
}

func TestWrongDefinitionsAreRefused(t *testing.T) {
	plain := findRecording(t, harness.MySQL84, "orders", false).rowsEvents(t)[0]
	rich := findRecording(t, harness.MySQL84, "orders", true).rowsEvents(t)[0]
	for _, test := range []struct {
		event  rowsEvent
		column int
		edit   func(*change.Column)
		want   string
	}{
		{plain, 0, func(c *change.Column) { c.Type, c.Declared = change.Int, "int" }, "column 1 (id) of d.t is bigint in the binlog and int in"},
		{plain, 1, func(c *change.Column) { c.Unsigned, c.Declared = true, "int unsigned" }, "is int in the binlog and int unsigned in"},
		{plain, 2, func(c *change.Column) { c.Nullable = true }, "is NOT NULL in the binlog and nullable in"},
		{plain, 4, func(c *change.Column) { c.Scale = 3 }, "is decimal(12,2) in the binlog"},
		{plain, 5, func(c *change.Column) { c.Length = 33 }, "is varchar(32) in utf8mb4 in the binlog"},
		{plain, 5, func(c *change.Column) { c.Charset = "utf32" }, "and varchar(32) in utf32 in"},
		{plain, 5, func(c *change.Column) { c.Type, c.Length = change.VarBinary, 128 }, "(order_no)"},
		{plain, 8, func(c *change.Column) { c.Labels = make([]string, 256) }, "is enum stored in 1 bytes"},
		{plain, 9, func(c *change.Column) { c.Scale = 5 }, "is datetime(6) in the binlog"},
		{rich, 3, func(c *change.Column) { c.Name = "count" }, `named "quantity" in the binlog and named "count"`},
		{rich, 8, func(c *change.Column) { c.Labels = c.Labels[:2] }, "'shipped','cancelled') in utf8mb4 in the binlog"},
	} {
		columns := slices.Clone(test.event.step.Columns)
		test.edit(&columns[test.column])
		if _, err := NewLayout(test.event.tableMap, columns, nil); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}

	columns := slices.Clone(plain.step.Columns)
	if _, err := NewLayout(plain.tableMap, append(columns, columns[0]), nil); err == nil {
		t.Error("a definition with a column too many passes")
	}
	if _, err := NewLayout(plain.tableMap, columns[:3], []int{3}); err == nil {
		t.Error("a column without a definition can be wanted")
	}
	columns[8].Labels = columns[8].Labels[:1]
	layout, rows := plain.open(t, columns, []int{8})
	if err := drain(new(Decoder), layout, rows); !errors.Is(err, errUnknownLabel) {
		t.Errorf("an ENUM that lacks labels gave %v", err)
	}
}

func TestAnUnknownTypeFailsOnlyTheLayout(t *testing.T) {
	m, err := ParseTableMap(Format{}, slices.Concat(make([]byte, 8), []byte("\x01d\x00\x01t\x00"), []byte{1, 200, 1, 7, 0}))
	must(t, err)
	if _, err := NewLayout(m, nil, nil); err == nil || !strings.Contains(err.Error(), "column 1 of d.t has type 200") {
		t.Errorf("got %v", err)
	}
}

func drain(d *Decoder, layout *Layout, rows Rows) error {
	for d.Reset(layout, rows); ; {
		if _, _, err := d.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func TestScratchOfAHugeRowIsLetGo(t *testing.T) {
	e := findRecording(t, harness.MySQL84, "orders", false).rowsEvents(t)[0]
	layout, rows := e.open(t, e.step.Columns, firstColumns(12))
	d := Decoder{text: make([]byte, 8*maxIdleBuffer)}
	must(t, drain(&d, layout, rows))
	if cap(d.text) > maxIdleBuffer || d.values[:1][0].Data != nil || d.walk.rest != nil {
		t.Errorf("an idle decoder holds %d bytes, or parts of the event", cap(d.text))
	}
}

func TestRowsAllocateNothing(t *testing.T) {
	for _, r := range recordings(t, harness.MySQL96, harness.MariaDB) {
		if r.Script == "mariadb" || r.Rich {
			continue // inflaters are pooled, and the race detector empties pools at random
		}
		for _, e := range r.rowsEvents(t) {
			layout, _ := e.open(t, e.step.Columns, firstColumns(len(e.step.Columns)))
			var d Decoder
			var plain []byte
			if allocations := testing.AllocsPerRun(3, func() {
				rows, _ := ParseRows(e.Type, e.body, nil)
				plain = rows.AppendPlain(plain[:0])
				rows, _ = ParsePlainRows(plain)
				_, err := layout.Count(rows)
				must(t, err)
				must(t, drain(&d, layout, rows))
			}); allocations > 0 {
				t.Errorf("%s: %.80s: %v allocations", r.Server, e.step.SQL, allocations)
			}
		}
	}
}

// BenchmarkOrders reads an event of 40 rows of an ordinary table of 12 columns.
func BenchmarkOrders(b *testing.B) {
	e := findRecording(b, harness.MySQL84, "orders", false).rowsEvents(b)[0]
	layout, rows := e.open(b, e.step.Columns, firstColumns(12))
	count, err := layout.Count(rows)
	must(b, err)
	run := func(name string, work func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(e.body)))
			for b.Loop() {
				if err := work(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/row")
		})
	}
	var d Decoder
	run("decode", func() error { return drain(&d, layout, rows) })
	run("count", func() error { _, err := layout.Count(rows); return err })
}
