package resultset

import (
	"math/rand/v2"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/directtest"
)

var (
	integers = []string{"0", "7", "007", "-0", "-12", "999999999999999999", "9223372036854775808", "18446744073709551615", "", "1x"}
	texts    = []string{"", "a", "plain text of several words", "q\"\\\n", "\x1f", "Müller", "😀", "\xed\xa0\x80", "cut \xc3"}
	times    = []string{"2026-01-31 23:59:59.120", "0000-00-00 00:00:00.000", "2021-02-31 00:00:00.000", "1969-12-31 23:59:59.999"}
)

// samples has cells of each type, both those that servers send and some that they must not.
var samples = []struct {
	column change.Column
	cells  []string
}{
	{change.Column{Type: change.BigInt}, integers},
	{change.Column{Type: change.BigInt, Unsigned: true}, integers},
	{change.Column{Type: change.Int, Unsigned: true}, integers},
	{change.Column{Type: change.TinyInt, Declared: "tinyint(1)"}, integers},
	{change.Column{Type: change.Year}, []string{"0000", "2026"}},
	{change.Column{Type: change.Bit, Length: 9}, []string{"0", "257"}},
	{change.Column{Type: change.Double}, []string{"1.5", "1e300", "x"}},
	{change.Column{Type: change.Decimal, Length: 5, Scale: 2}, []string{"001.50", "-0.25", "128.00"}},
	{change.Column{Type: change.Date}, []string{"2024-02-29", "2026-00-01"}},
	{change.Column{Type: change.Time}, []string{"-838:59:59", "12:00:00"}},
	{change.Column{Type: change.DateTime, Scale: 3}, times},
	{change.Column{Type: change.Timestamp, Scale: 3}, times},
	{change.Column{Type: change.Char}, texts},
	{change.Column{Type: change.Text}, texts},
	{change.Column{Type: change.JSON}, []string{`{"a b": [1, "c\" d"]}`, `"😀"`, "\"\xff\"", "\"base64:type15:enp6\nenp6\""}},
	{change.Column{Type: change.UUID}, []string{"123e4567-e89b-12d3-a456-426614174000"}},
	{change.Column{Type: change.Enum, Labels: []string{`"`, "😀"}}, []string{"0", "1", "2", "3"}},
	{change.Column{Type: change.Set, Labels: []string{"x", "y"}}, []string{"0", "3", "4"}},
	{change.Column{Type: change.Blob}, texts},
	{change.Column{Type: change.Geometry}, texts},
	{change.Column{Type: change.Vector}, []string{"\x00\x00\x80\x3f", "\x00\x00\x80\x7f"}},
}

func compareWays(t *testing.T, options uint16, table *change.Table, rows []byte, n int) bool {
	t.Helper()
	var row Row
	var rest []byte
	row.Reset(table.Columns, rows)
	taken := directtest.Check(t, directtest.Encoder(options), directtest.Event(change.Read, table, n), &row,
		func() (_, after []change.Value, err error) {
			after, rest, err = new(Decoder).Next(table.Columns, rows)
			return nil, after, err
		})
	if taken && row.Size() != len(rows)-len(rest) {
		t.Fatalf("the row has %d bytes, want %d", row.Size(), len(rows)-len(rest))
	}
	return taken
}

func TestDirectWay(t *testing.T) {
	const rounds = 4000
	random, taken := rand.New(rand.NewPCG(1, 2)), 0
	for n := range rounds {
		table, rows := &change.Table{}, []byte{}
		for i := range 1 + random.IntN(4) {
			sample := samples[random.IntN(len(samples))]
			sample.column.Name, sample.column.Nullable = string(rune('a'+i)), random.IntN(2) == 0
			table.Columns = append(table.Columns, sample.column)
			if cell := sample.cells[random.IntN(len(sample.cells))]; random.IntN(10) > 0 {
				rows = append(append(rows, byte(len(cell))), cell...)
			} else {
				rows = append(rows, 0xFB)
			}
		}
		table.Key = random.Perm(len(table.Columns))[:random.IntN(len(table.Columns)+1)]
		if compareWays(t, uint16(random.Uint32()), table, append(rows, "next"...), n) {
			taken++
		}
	}
	if taken < rounds/2 {
		t.Errorf("the direct way took %d of %d rows", taken, rounds)
	}
}

func FuzzDirectWay(f *testing.F) {
	f.Add([]byte(row), uint16(0))
	f.Add([]byte("\x017\x011\x041.50\x04a\"ü\x011\x011"), uint16(1))
	f.Fuzz(func(t *testing.T, rows []byte, options uint16) {
		compareWays(t, options, &change.Table{Columns: columns, Key: []int{3, 0}}, rows, 0)
	})
}
