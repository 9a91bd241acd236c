// Package directtest checks direct encoding against the general path.
package directtest

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/sinks"
)

// Encoder returns an encoder that supports direct encoding. Each bit of options sets one option.
func Encoder(options uint16) change.Encoder {
	bits := func(n int) int {
		taken := options & (1<<n - 1)
		options >>= n
		return int(taken)
	}
	e := sinks.DefaultEncoding()
	e.Format = []string{"json", "debezium-json"}[bits(1)]
	e.Tombstones, e.NullZeroDates = bits(1) == 1, bits(2) == 3
	e.KeyInclude = [][]string{nil, {"database"}, {"table"}, {"database", "table"}}[bits(2)]
	o := &e.Debezium
	o.TombstonesOnDelete, o.ContextHeaders = false, e.Tombstones
	o.KeySchema, o.ValueSchema = bits(1) == 1, bits(1) == 1
	o.DecimalMode = []string{"precise", "string", "double", "precise"}[bits(2)]
	o.BigintUnsignedMode = []string{"long", "precise"}[bits(1)]
	o.TimeMode = []string{"adaptive_time_microseconds", "connect"}[bits(1)]
	o.BinaryMode = []string{"bytes", "base64", "base64-url-safe", "hex"}[bits(2)]
	o.Tinyint1AsBoolean = bits(1) == 1
	return e.NewEncoder(sinks.Env{Stream: "s"})
}

// Event returns the nth of a series of events. Within the series, each detail that a
// message includes sometimes changes on its own.
func Event(op change.Op, table *change.Table, n int) *change.Event {
	tx := &change.Transaction{
		Position: change.Position{File: `bin"log.000001`, Offset: uint64(4 + n/3)},
		ServerID: uint32(n / 5), Time: time.UnixMicro(1_800_000_000_123_456 + int64(n/7)), Thread: uint32(n / 11 % 3),
		GTID: []change.GTID{{}, {Source: "0", Server: 1, Number: 2}, {Source: "a-b:tag", Number: 3}}[n/13%3],
	}
	return &change.Event{
		Op: op, Table: table, Tx: tx, Seq: uint64(2 * n), Row: uint64(n),
		Origin: change.Origin{Offset: uint64(100 + n/2), Index: n % 4},
	}
}

// Check encodes e directly from row, and then on the general path from the images that decode
// returns. It reports whether direct encoding accepted the row, and fails if the outputs
// differ.
func Check(t testing.TB, encoder change.Encoder, e *change.Event, row direct.Row,
	decode func() (before, after []change.Value, err error),
) (taken bool) {
	t.Helper()
	const earlier = "an earlier record"
	room := 1 << (e.Row % 16) // so that the buffer has to grow in different places, or not at all
	got, want := change.Buffer{Bytes: append(make([]byte, 0, room), earlier...)}, change.Buffer{}
	taken = encoder.(direct.Encoder).EncodeDirect(e, row, &got)
	if string(got.Bytes[:len(earlier)]) != earlier || !taken && (len(got.Records) > 0 || len(got.Bytes) > len(earlier)) {
		t.Fatalf("direct encoding failed but left %q", got.Bytes)
	}
	decoded := *e
	var err error
	if decoded.Before, decoded.After, err = decode(); err == nil {
		err = encoder.Encode(&decoded, &want)
	}
	if taken && err != nil {
		t.Fatalf("direct encoding accepted a row that the general path rejects: %v", err)
	}
	if taken && !slices.EqualFunc(got.Records, want.Records, sameRecord) {
		t.Fatalf("direct:\n%sgeneral:\n%s", spell(got.Records), spell(want.Records))
	}
	return taken
}

// now matches the times at which Debezium's envelope was made.
var now = regexp.MustCompile(`^,"ts_ms":\d{13},"ts_us":\d{16},"ts_ns":\d{19}`)

// WithoutClock returns a message without the time at which it was made.
func WithoutClock(value []byte) []byte {
	const size = len(`,"ts_ms":,"ts_us":,"ts_ns":`) + 13 + 16 + 19
	for _, tail := range []int{len("}"), len("}}")} {
		if at := len(value) - tail - size; at > 0 && now.Match(value[at:]) {
			return slices.Concat(value[:at], value[at+size:])
		}
	}
	return value
}

func sameRecord(a, b change.Record) bool {
	a.Value, b.Value = WithoutClock(a.Value), WithoutClock(b.Value)
	return reflect.DeepEqual(a, b)
}

func spell(records []change.Record) (text string) {
	for _, r := range records {
		text += fmt.Sprintf("%c %.2000q %.9000q %q %v\n", r.Op, r.Key, r.Value, r.Headers, r.Route)
	}
	return text
}
