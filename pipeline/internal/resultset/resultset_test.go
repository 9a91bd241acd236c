package resultset

import (
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Values are checked against real servers in package integration.

var columns = []change.Column{
	{Type: change.BigInt}, {Type: change.Double}, {Type: change.Decimal}, {Type: change.VarChar},
	{Type: change.Enum, Labels: []string{"a", "b"}}, {Type: change.Set, Labels: []string{"x", "y"}},
}

const row = "\x02-7\x031.5\x06001.50\xfb\x012\x013"

func TestRowAllocatesNothing(t *testing.T) {
	var d Decoder
	rows := []byte(row)
	allocations := testing.AllocsPerRun(10, func() {
		v, rest, err := d.Next(columns, rows)
		if err != nil || len(rest) > 0 || int64(v[0].Num) != -7 || v[1].Float() != 1.5 || string(v[2].Data) != "1.50" ||
			v[3].State != change.Null || string(v[4].Data) != "b" || string(v[5].Data) != "x,y" {
			t.Fatal("the row is misread", err)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzRows(f *testing.F) {
	f.Add([]byte(row))
	f.Add([]byte("\xfe\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, rows []byte) {
		values, rest, err := new(Decoder).Next(columns, rows)
		if err == nil && (len(values) != len(columns) || len(rest) >= len(rows)) {
			t.Fatalf("%d values, and %d of %d bytes left", len(values), len(rest), len(rows))
		}
	})
}
