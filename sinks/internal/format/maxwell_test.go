package format_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/maxwell"
)

// integration/peers compares with the real Maxwell. These tests cover what that
// cannot: snapshots, GTIDs, later releases' options and Millrace's own.

func newMaxwell(options format.Options) change.Encoder {
	return maxwell.NewEncoder(maxwell.Options{Options: options, CommitInfo: true, XOffset: true, Nulls: true})
}

func maxwellRecord(id, rest string) string {
	return `{"database":"shop","table":"orders","pk.id":` + id + `} {"database":"shop","table":"orders",` + rest + `}`
}

func TestMaxwellSnapshotRows(t *testing.T) {
	e := newEvent(change.Read, orders, nil, seven)
	const rest = `","ts":1700000000,"data":{"id":7,"qty":3,"note":null}`
	options := maxwell.Options{CommitInfo: true, XOffset: true, Position: true, Nulls: true}
	expect(t, maxwell.NewEncoder(options), e, maxwellRecord("7", `"type":"bootstrap-insert`+rest))
	options.PlainSnapshots = true
	expect(t, maxwell.NewEncoder(options), e, maxwellRecord("7", `"type":"insert`+rest))
}

func TestMaxwellSplitCommitsOnce(t *testing.T) {
	e := newEvent(change.Update, orders, seven, eight)
	e.Last, e.Origin.InTx, e.Tx.XID = true, 4, 501
	options := maxwell.Options{Options: format.Options{Tombstones: true}, SplitKeyChanges: true, CommitInfo: true, XOffset: true}
	expect(t, maxwell.NewEncoder(options), e,
		maxwellRecord("7", `"type":"delete","ts":1700000000,"xid":501,"xoffset":4,"data":{"id":7,"qty":3}`),
		`{"database":"shop","table":"orders","pk.id":7} -`,
		maxwellRecord("8", `"type":"insert","ts":1700000000,"xid":501,"commit":true,"data":{"id":8,"qty":3}`))
}

func TestMaxwellLaterOptions(t *testing.T) {
	table := newTable([]int{0}, orders.Columns[0], change.Column{Name: "paid_on_", Type: change.Date}, orders.Columns[2])
	e := newEvent(change.Insert, table, nil, image(num(7), text("0000-00-00"), absent))
	e.Omitted = []string{"note"}
	options := maxwell.Options{
		Options:   format.Options{NullZeroDates: true},
		CamelCase: true, GTID: true, ServerID: true, ThreadID: true, PushTimestamp: true, PrimaryKeys: true, Nulls: true,
	}
	want := maxwellRecord("7", `"type":"insert","ts":1700000000,"gtid":"3e11fa47-71ca-11e1-9e33-c80aa9429562:42","serverId":1,`+
		`"pushTs":1700000000.123000,"primaryKey":[7],"data":{"id":7,"paidOn_":null},"omitted":["note"]`)
	expect(t, maxwell.NewEncoder(options), e, want)
	e.Tx.GTID = change.GTID{}
	expect(t, maxwell.NewEncoder(options), e, regexp.MustCompile(`"3e11[^"]*"`).ReplaceAllString(want, "null"))
}

func TestMaxwellKeysOfKeylessRowsDiffer(t *testing.T) {
	enc, e := newMaxwell(format.Options{Tombstones: true}), newEvent(change.Delete, newTable(nil, orders.Columns...), seven, nil)
	first, second := encode(t, enc, e), encode(t, enc, e)
	if len(first) != 1 || first[0] == second[0] {
		t.Errorf("got %s and %s", first, second)
	}
}

func maxwellValue(t *testing.T, kind change.Type, data []byte) string {
	t.Helper()
	var out change.Buffer
	e := newEvent(change.Insert, newTable(nil, signed(kind)), nil, image(text(string(data))))
	var message struct{ Data struct{ C json.RawMessage } }
	if err := newMaxwell(format.Options{}).Encode(e, &out); err != nil || json.Unmarshal(out.Records[0].Value, &message) != nil {
		t.Fatalf("got %s, error %v", out.Bytes, err)
	}
	return string(message.Data.C)
}

func TestMaxwellOddGeometries(t *testing.T) {
	for stored, want := range map[string]string{
		"00000000" + "0000000001" + "3ff0000000000000c004000000000000": `"POINT (1 -2.5)"`, // big-endian
		"":                                     `""`,
		"00000000" + "0102000000" + "ffffffff": `"AAAAAAECAAAA/////w=="`, // its points are missing
	} {
		data, _ := hex.DecodeString(stored)
		if got := maxwellValue(t, change.Geometry, data); got != want {
			t.Errorf("%s: got %s, want %s", stored, got, want)
		}
	}
	deep := "\x00\x00\x00\x00" + strings.Repeat("\x01\x07\x00\x00\x00\x01\x00\x00\x00", 1e5) + "\x01\x07\x00\x00\x00\x00\x00\x00\x00"
	if got := maxwellValue(t, change.Geometry, []byte(deep)); strings.Contains(got, "(") {
		t.Errorf("followed all the nesting: %.50s", got)
	}
}

func FuzzMaxwellGeometry(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x01\x07\x00\x00\x00\x01\x00\x00\x00\x01\x03\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00xxxxxxxxyyyyyyyy"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got := maxwellValue(t, change.Geometry, data); got[0] != '"' || strings.Count(got, "(") != strings.Count(got, ")") {
			t.Errorf("got %s", got)
		}
	})
}

func FuzzMaxwellDocuments(f *testing.F) {
	f.Add(`{"a b": ["\\", "\" ", 1], "c": {}}`)
	f.Fuzz(func(t *testing.T, document string) {
		var want bytes.Buffer
		if json.Compact(&want, []byte(document)) != nil || len(document) > 5000 { // deeper than the reader goes
			return
		}
		if got := maxwellValue(t, change.JSON, []byte(document)); got != want.String() {
			t.Errorf("got %s, want %s", got, &want)
		}
	})
}
