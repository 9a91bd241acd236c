package format_test

import (
	"fmt"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
	"github.com/millrace-cdc/millrace/sinks/internal/format/maxwell"
)

// keyed returns a table whose primary key is all of its columns.
func keyed(database, name string, columns ...change.Column) *change.Table {
	t := &change.Table{TableName: change.TableName{Database: database, Name: name}, Columns: columns, KeyIsPrimary: true}
	for i := range columns {
		t.Key = append(t.Key, i)
	}
	return t
}

// The partitions, out of 61, are those that Canal 1.1.7 (in Asia/Kolkata) and
// Maxwell 1.22.6 chose for integration/peers/canalmaxwell/testdata/keys.sql.
func TestHashesOfKeys(t *testing.T) {
	zone, err := canal.LoadZone("Asia/Kolkata")
	if err != nil {
		t.Fatal(err)
	}
	varchar, decimal := []change.Column{signed(change.VarChar)}, []change.Column{signed(change.Decimal)}
	binary := []change.Column{signed(change.Binary), signed(change.VarBinary)}
	members := []change.Column{signed(change.Enum), {Type: change.Set, Labels: []string{"x", "y", "z"}}}
	for _, test := range []struct {
		columns        []change.Column
		row            []change.Value
		canal, maxwell string // with and without the database; default and murmur3
	}{
		{varchar, image(text("")), "34 0", "41 43"},
		{varchar, image(text("a")), "4 36", "36 41"},
		{varchar, image(text("ab")), "23 55", "55 47"},
		{varchar, image(text("abc")), "50 35", "35 49"},
		{varchar, image(text("polygenelubricants")), "25 59", "59 20"}, // its hash is the least int32
		{varchar, image(text("赵六")), "10 3", "3 55"},
		{varchar, image(text("😀")), "47 56", "56 19"},
		{[]change.Column{varchar[0], unsigned(change.BigInt)}, image(text("7"), num(7)), "34 0", "52 14"},
		{[]change.Column{varchar[0], unsigned(change.BigInt)}, image(text("x"), num(-1)), "23 31", "49 9"},
		{decimal, image(text("0.0000000003")), "54 29", "46 21"},
		{decimal, image(text("0.0000000000")), "41 57", "42 12"},
		{decimal, image(text("12.5000000000")), "58 4", "30 0"},
		{decimal, image(text("-0.0000001200")), "10 32", "26 12"},
		{[]change.Column{signed(change.Float), signed(change.Double)}, image(float(float64(float32(0.1))), float(1e7)), "6 25", "58 37"},
		{binary, image(text("\x01\xff\x80\x02"), text("\x00\xfe\x00")), "26 51", "8 15"},
		{binary, image(text("\x01\xff\x00\x00"), text("")), "24 42", "54 12"},
		{members, image(member("b", 2), member("x,z", 5)), "27 7", "34 47"},
		{
			[]change.Column{signed(change.Timestamp), signed(change.DateTime), signed(change.Date), signed(change.Time), signed(change.Year)},
			image(text("2024-03-09 20:05:00.250"), text("2024-03-09 08:05:00"), text("2024-02-29"), text("08:05:00.50"), num(2024)),
			"33 21", "17 49",
		},
	} {
		table := keyed("c_keys", "t", test.columns...)
		seeded, bare := canal.Hasher{Database: true, Zone: zone, ShortDecimals: true}, canal.Hasher{Zone: zone, ShortDecimals: true}
		plain, murmur := maxwell.Hasher{By: maxwell.ByPrimaryKey}, maxwell.Hasher{By: maxwell.ByPrimaryKey, Murmur3: true}
		var got [4]uint32
		if n := testing.AllocsPerRun(5, func() {
			got[0], got[1] = seeded.Hash(table, table.Key, test.row)%61, bare.Hash(table, table.Key, test.row)%61
			got[2], got[3] = plain.Hash(table, nil, test.row)%61, murmur.Hash(table, nil, test.row)%61
		}); n != 0 {
			t.Errorf("%v: %v allocations", test.row, n)
		}
		if want := "[" + test.canal + " " + test.maxwell + "]"; fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, want %s", test.row[0].Data, got, want)
		}
	}
}

// These partitions come from the same run.
func TestHashesOfNamesAndMissingValues(t *testing.T) {
	table := keyed("c_keys", "by_unique", signed(change.Int), signed(change.Int))
	table.KeyIsPrimary = false
	row := image(num(1), null)
	for i, test := range []struct {
		hasher interface {
			Hash(*change.Table, []int, []change.Value) uint32
		}
		columns []int
		want    uint32
	}{
		{&canal.Hasher{ByTable: true, Database: true}, nil, 11},
		{&canal.Hasher{Database: true}, nil, 34},
		{&canal.Hasher{Database: true}, []int{1, 0}, 17},
		{&maxwell.Hasher{}, nil, 34},
		{&maxwell.Hasher{Murmur3: true}, nil, 28},
		{&maxwell.Hasher{By: maxwell.ByTable}, nil, 11},
		{&maxwell.Hasher{By: maxwell.ByTable, Murmur3: true}, nil, 57},
		{&maxwell.Hasher{By: maxwell.ByPrimaryKey}, nil, 16},
		{&maxwell.Hasher{By: maxwell.ByColumns}, []int{1, 0}, 49},
		{&maxwell.Hasher{By: maxwell.ByColumns, Fallback: maxwell.ByTable}, []int{1}, 11},
	} {
		if got := test.hasher.Hash(table, test.columns, row) % 61; got != test.want {
			t.Errorf("case %d: got %d, want %d", i, got, test.want)
		}
	}
}

// These hashes are worked out from the definition of Java's String.hashCode.
func TestCanalHashInFull(t *testing.T) {
	for _, test := range []struct {
		hasher canal.Hasher
		row    []change.Value
		want   uint32
	}{
		{canal.Hasher{Database: true}, image(text("1"), null), 3529415},
		{canal.Hasher{Database: true}, image(text("18446744073709551615"), absent), 1822382067},
		{canal.Hasher{Database: true}, image(text("42"), text("赵六")), 2403856},
		{canal.Hasher{Database: true}, image(text("😀"), null), 3069845},
		{canal.Hasher{}, image(text("polygenelubricants"), null), 1 << 31},
		{canal.Hasher{ByTable: true}, nil, 1008770331},
	} {
		table := keyed("shop", "orders", signed(change.VarChar), signed(change.VarChar))
		if got := test.hasher.Hash(table, table.Key, test.row); got != test.want {
			t.Errorf("got %d, want %d", got, test.want)
		}
	}
}
