package format_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

var values = []struct {
	column               change.Column
	value                change.Value
	json, canal, sqlType string
}{
	{signed(change.TinyInt), num(-128), `-128`, `"-128"`, "-6"},
	{unsigned(change.TinyInt), num(127), `127`, `"127"`, "-6"},
	{unsigned(change.TinyInt), num(128), `128`, `"128"`, "5"},
	{unsigned(change.SmallInt), num(32767), `32767`, `"32767"`, "5"},
	{unsigned(change.SmallInt), num(32768), `32768`, `"32768"`, "4"},
	{unsigned(change.MediumInt), num(16777215), `16777215`, `"16777215"`, "4"},
	{unsigned(change.Int), num(2147483647), `2147483647`, `"2147483647"`, "4"},
	{unsigned(change.Int), num(2147483648), `2147483648`, `"2147483648"`, "-5"},
	{signed(change.BigInt), num(math.MinInt64), `-9223372036854775808`, `"-9223372036854775808"`, "-5"},
	{unsigned(change.BigInt), num(-1), `18446744073709551615`, `"18446744073709551615"`, "3"},
	{unsigned(change.BigInt), null, `null`, `null`, "-5"},
	{signed(change.Bit), num(-1), `18446744073709551615`, `"18446744073709551615"`, "-7"},
	{signed(change.Year), num(2024), `2024`, `"2024"`, "12"},
	{signed(change.Year), num(0), `0`, `"0000"`, "12"},
	{signed(change.Float), float(float64(float32(0.1))), `0.1`, `"0.1"`, "7"},
	{signed(change.Double), float(1e7), `10000000`, `"1.0E7"`, "8"},
	{signed(change.Decimal), text("12.30"), `"12.30"`, `"12.30"`, "3"},
	{signed(change.Date), text("0000-00-00"), `"0000-00-00"`, `"0000-00-00"`, "91"},
	{signed(change.Time), text("-838:59:59"), `"-838:59:59"`, `"-838:59:59"`, "92"},
	{signed(change.DateTime), text("2024-03-09 08:05:00.50"), `"2024-03-09 08:05:00.50"`, `"2024-03-09 08:05:00.50"`, "93"},
	{signed(change.Timestamp), text("2024-03-09 08:05:00"), `"2024-03-09 08:05:00"`, `"2024-03-09 08:05:00"`, "93"},
	{signed(change.Char), text(""), `""`, `""`, "1"},
	{signed(change.VarChar), text("<é>/\t\x1f"), `"<é>/\t\u001f"`, `"<é>/\t\u001f"`, "12"},
	{signed(change.Text), text("a\nb"), `"a\nb"`, `"a\nb"`, "2005"},
	{signed(change.JSON), text(`{"a": 1}`), `"{\"a\": 1}"`, `"{\"a\": 1}"`, "12"},
	{signed(change.JSON), null, `null`, `null`, "1111"},
	{signed(change.Inet6), text("::1"), `"::1"`, `"::1"`, "1"},
	{signed(change.Enum), member("paid", 2), `"paid"`, `"2"`, "4"},
	{signed(change.Set), member("a,z", 1<<63|1), `"a,z"`, `"9223372036854775809"`, "-7"},
	{signed(change.Set), null, `null`, `null`, "2004"},
	{signed(change.Binary), text("\xff\x00"), `"/wA="`, `"ÿ\u0000"`, "2004"},
	{signed(change.Blob), text(""), `""`, `""`, "2004"},
	{signed(change.Geometry), text("\xe6\x10\x00\x00\x01"), `{"srid":4326,"wkb":"AQ=="}`, `"æ\u0010\u0000\u0000\u0001"`, "2004"},
	{signed(change.Geometry), text(""), `{"srid":0,"wkb":""}`, `""`, "2004"},
	{signed(change.Vector), text("\x00\x00\x80\x3f\x00\x00\xc0\x7f\x00\x00\x80\xff"), `[1,null,null]`, `"[1.0,NaN,-Infinity]"`, "1111"},
}

func signed(t change.Type) change.Column   { return change.Column{Name: "c", Type: t} }
func unsigned(t change.Type) change.Column { return change.Column{Name: "c", Type: t, Unsigned: true} }

func TestValues(t *testing.T) {
	for _, test := range values {
		e := newEvent(change.Insert, newTable(nil, test.column), nil, image(test.value))
		for _, want := range [][2]string{
			{"json", `"after":{"c":` + test.json + `},`},
			{"canal-json", `"data":[{"c":` + test.canal + `}],`},
			{"canal-json", `"sqlType":{"c":` + test.sqlType + `},`},
		} {
			if got := encode(t, formats[want[0]](format.Options{}), e)[0]; !strings.Contains(got, want[1]) {
				t.Errorf("%v: %s lacks %s", test.column.Type, got, want[1])
			}
		}
	}
}

func TestNullZeroDatesSparesKeysAndOtherTypes(t *testing.T) {
	for name, newEncoder := range formats {
		for _, test := range []struct {
			kind change.Type
			text string
			null bool
		}{
			{change.Date, "0000-00-00", true},
			{change.Date, "2024-00-09", true},
			{change.DateTime, "2024-03-00 08:05:00", true},
			{change.Timestamp, "0000-00-00 00:00:00.000", true},
			{change.DateTime, "2000-10-10 00:00:00", false},
			{change.Time, "00:00:00.000000", false},
			{change.VarChar, "0000-00-00", false},
		} {
			e := newEvent(change.Insert, newTable([]int{0}, signed(test.kind)), nil, image(text(test.text)))
			got := encode(t, newEncoder(format.Options{NullZeroDates: true}), e)[0]
			if !strings.HasPrefix(got, `{"c":"`+test.text+`"} `) || strings.Contains(got, `{"c":null}`) != test.null {
				t.Errorf("%s, %v %s: got %s", name, test.kind, test.text, got)
			}
		}
	}
}

func TestKeysAndTombstones(t *testing.T) {
	keyless, compound := newTable(nil, orders.Columns...), newTable([]int{1, 0}, orders.Columns...)
	all := format.Options{Tombstones: true, KeyDatabase: true, KeyTable: true}
	for i, test := range []struct {
		options format.Options
		event   *change.Event
		want    []string // keys; a tombstone's is followed by " -"
	}{
		{all, newEvent(change.Begin, nil, nil, nil), nil},
		{all, newEvent(change.Commit, nil, nil, nil), nil},
		{all, newEvent(change.Delete, keyless, seven, nil), []string{"-"}},
		{all, newEvent(change.Update, keyless, seven, eight), []string{"-"}},
		{all, newEvent(change.Insert, compound, nil, seven), []string{`{"__database":"shop","__table":"orders","qty":3,"id":7}`}},
		{format.Options{KeyTable: true}, newEvent(change.Insert, orders, nil, seven), []string{`{"__table":"orders","id":7}`}},
		{format.Options{}, newEvent(change.Update, compound, seven, image(absent, num(4), absent)), []string{`{"qty":4,"id":7}`}},
		{format.Options{Tombstones: true}, newEvent(change.Delete, orders, seven, nil), []string{`{"id":7}`, `{"id":7} -`}},
		{format.Options{Tombstones: true}, newEvent(change.Update, orders, seven, eight), []string{`{"id":7}`, `{"id":7} -`, `{"id":8}`}},
	} {
		for name, newEncoder := range formats {
			got := encode(t, newEncoder(test.options), test.event)
			for j := range got {
				got[j], _, _ = strings.Cut(got[j], " {")
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("%s, case %d: got %s, want %s", name, i, got, test.want)
			}
		}
	}
}

func FuzzMessagesAreOneLineOfJSON(f *testing.F) {
	f.Add("a\"\n\t\xff", []byte("\x00\x00\xc0\x7f\n"), uint64(math.MaxUint64))
	f.Fuzz(func(t *testing.T, name string, data []byte, number uint64) {
		table := &change.Table{TableName: change.TableName{Database: name, Name: name}, Key: []int{0, 1}, KeyIsPrimary: true}
		var before, after []change.Value
		for kind := change.TinyInt; kind <= change.Vector; kind++ {
			v := member(string(data), number)
			if kind < change.Binary {
				v.Data = []byte(strings.ToValidUTF8(string(data), ""))
			}
			table.Columns = append(table.Columns, change.Column{Name: name, Type: kind, Declared: name})
			before, after = append(before, change.Value{State: change.State(number % 2)}), append(after, v)
		}
		update := newEvent(change.Update, table, before, after)
		update.Omitted, update.Tx.Position.File = []string{name + "."}, name
		var out change.Buffer
		for _, newEncoder := range formats {
			for _, e := range []*change.Event{update, newDDL(change.AlterTable, name, string(data))} {
				if err := newEncoder(format.Options{KeyTable: true, NullZeroDates: true}).Encode(e, &out); err != nil {
					t.Fatal(err)
				}
			}
		}
		for _, r := range out.Records {
			for _, b := range [][]byte{r.Key, r.Value} {
				if b != nil && (!json.Valid(b) || !utf8.Valid(b) || strings.ContainsAny(string(b), "\n\r\t")) {
					t.Errorf("got %q", b)
				}
			}
		}
	})
}
