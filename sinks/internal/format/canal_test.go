package format_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
)

// integration/peers compares with the real Canal. These tests cover what that cannot.

const gtid = "3e11fa47-71ca-11e1-9e33-c80aa9429562:42"

func newCanalProtobuf(options format.Options) change.Encoder {
	return canal.NewProtobufEncoder(canal.Options{Options: options})
}

func TestCanalGTIDs(t *testing.T) {
	for mode, want := range map[canal.GTIDMode]string{
		canal.EmptyGTID: `000,"gtid":"","id"`, canal.TransactionGTID: `000,"gtid":"` + gtid + `","id"`, canal.AbsentGTID: `000,"id"`,
	} {
		e := newEvent(change.Insert, orders, nil, seven)
		if got := encode(t, canal.NewJSONEncoder(canal.Options{GTID: mode}), e)[0]; !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
		got := fieldsAt(t, packets(t, canal.Options{GTID: mode}, e), 5, 2, 1, 13)
		if slices.Equal(got, []string{gtid}) != (mode == canal.TransactionGTID) {
			t.Errorf("mode %d: the header has %q", mode, got)
		}
	}
}

func TestCanalTimeZones(t *testing.T) {
	for _, test := range []struct{ zone, utc, want string }{
		{"", "2024-03-09 20:05:00", "2024-03-09 20:05:00"},
		{" +08:00", "2024-03-09 20:05:00.250", "2024-03-10 04:05:00.250"},
		{"GMT+8", "2024-03-09 20:05:00", "2024-03-10 04:05:00"},
		{"-00:30", "1970-01-01 00:00:01", "1969-12-31 23:30:01"},
		{"America/New_York", "2024-03-10 06:59:59", "2024-03-10 01:59:59"},
		{"America/New_York", "2024-03-10 07:00:00", "2024-03-10 03:00:00"},
		{"Asia/Shanghai", "0000-00-00 00:00:00", "0000-00-00 00:00:00"},
	} {
		zone, err := canal.LoadZone(test.zone)
		if err != nil {
			t.Fatal(err)
		}
		e := newEvent(change.Insert, newTable([]int{0}, signed(change.Timestamp)), nil, image(text(test.utc)))
		got := encode(t, canal.NewJSONEncoder(canal.Options{Zone: zone}), e)[0]
		if want := `{"c":"` + test.utc + `"} {"data":[{"c":"` + test.want + `"}]`; !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", test.zone, got, want)
		}
	}
}

func TestCanalProtobufLengths(t *testing.T) {
	table := newTable(nil, signed(change.Text))
	for _, size := range []int{0, 127, 128, 1<<14 - 1, 1 << 14, 1<<21 - 1, 1 << 21} {
		value := strings.Repeat("0123456789", size/10+1)[:size]
		got := fieldsAt(t, packets(t, canal.Options{}, newEvent(change.Insert, table, nil, image(text(value)))), 5, 2, 3, 12, 2, 8)
		if !slices.Equal(got, []string{value}) {
			t.Errorf("a value of %d bytes does not read back", size)
		}
	}
}

func TestCanalProtobufEnclosesOnce(t *testing.T) {
	const begin, row, end = "\x01", "\x02", "\x03"
	for op, want := range map[change.Op][]string{change.Update: {begin, row, row, end}, change.Read: {row}} {
		e := newEvent(op, orders, nil, eight)
		e.Last = true
		if op == change.Update {
			e.Before = seven
		}
		if got := fieldsAt(t, packets(t, canal.Options{TransactionEntries: true}, e), 5, 2, 2); !slices.Equal(got, want) {
			t.Errorf("%c: entries %q, want %q", op, got, want)
		}
	}
}

func packets(t *testing.T, options canal.Options, e *change.Event) (values []string) {
	t.Helper()
	var out change.Buffer
	if err := canal.NewProtobufEncoder(options).Encode(e, &out); err != nil {
		t.Fatal(err)
	}
	for _, r := range out.Records {
		values = append(values, string(r.Value))
	}
	return values
}

// fieldsAt follows field numbers into nested messages and returns all that it finds.
func fieldsAt(t *testing.T, messages []string, path ...protowire.Number) (found []string) {
	t.Helper()
	if len(path) == 0 {
		return messages
	}
	for _, message := range messages {
		for rest := []byte(message); len(rest) > 0; {
			number, kind, size := protowire.ConsumeField(rest)
			if size < 0 {
				t.Fatal(protowire.ParseError(size))
			}
			value := rest[protowire.SizeTag(number):size]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			rest = rest[size:]
			if number == path[0] {
				found = append(found, string(value))
			}
		}
	}
	return fieldsAt(t, found, path[1:]...)
}
