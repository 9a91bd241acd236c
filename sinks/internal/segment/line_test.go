package segment

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

var update = flag.Bool("update", false, "write the golden dumps of the current version")

// samples have every field of a record between them.
func samples() []change.Record {
	mysql := &change.Transaction{
		Position: change.Position{File: "binlog.000003", Offset: 1 << 33}, End: 1<<33 + 9, GTID: change.GTID{Source: uuid + ":tag", Number: 42},
		ServerID: math.MaxUint32, Time: time.Date(2024, 3, 5, 10, 20, 30, 123456000, time.UTC), XID: math.MaxUint64, Thread: 8,
	}
	mariadb := &change.Transaction{Position: position(1), GTID: change.GTID{Source: "0", Server: 2, Number: 3}}
	return []change.Record{
		{Op: change.Update, Tx: mysql, Table: change.TableName{Database: "Shop", Name: "é\"\\\n\xff\ufffd"}, Row: 5, Key: []byte(`{"id":7}`), Value: []byte(` {"a": [1.50, "<\u00e9>"]} `)},
		{Op: change.Delete, Tx: mysql, Table: change.TableName{Database: "blog", Name: "posts"}, Key: []byte{0, 1, 2}, Route: change.Route{Topic: "t", Hash: 9}, Timestamp: 1709634030123},
		{Op: change.DDL, Tx: mariadb, Key: []byte{}, Value: []byte("null"), Route: change.Route{Broadcast: true}},
		{Op: change.Read, Value: []byte("{\n}"), Headers: []change.Header{{Key: "a", Value: []byte("b")}, {}, {Key: "c", Value: []byte{}}}},
	}
}

func roundTrip(t *testing.T, sink string, want change.Record) []byte {
	t.Helper()
	text := new(encoder).appendLine(nil, 1, sink, &want)
	if !json.Valid(text) || !utf8.Valid(text) || bytes.IndexByte(text, '\n') != len(text)-1 {
		t.Fatalf("no line of JSON: %q", text)
	}
	l, err := parseLine(text)
	must(t, err)
	var got change.Record
	gotSink, err := new(decoder).decode(l.members, &got)
	must(t, err)
	if gotSink != sink || !reflect.DeepEqual(got, want) {
		t.Fatalf("%s\n got %+v\nwant %+v", text, got, want)
	}
	return text
}

func FuzzRoundTrip(f *testing.F) {
	for _, value := range []string{
		``, `0`, `-0.1e+7`, `01`, `1.`, `[1,]`, `{"a":{"b":[true,false,null]},"c":"12345678\"12345678"}`, `{"a"}`, `{"a":1,}`, `"\ud83d\ude00"`,
		`"\ud83d"`, `"\x"`, "\"\xff\"", "\"12345678\t\"", `1,"crc":"0"`, `tru`, strings.Repeat("[", 1000) + strings.Repeat("]", 1000),
	} {
		f.Add(value, []byte(value))
	}
	f.Fuzz(func(t *testing.T, name string, value []byte) {
		value = append([]byte{}, value...)
		text := roundTrip(t, name, change.Record{Op: change.Insert, Table: change.TableName{Name: name}, Key: value, Value: value})
		plain := json.Valid(value) && utf8.Valid(value) && len(value) < maxDepth && !bytes.ContainsAny(value, "\t\r\n") &&
			!bytes.Contains(bytes.ToLower(value), []byte(`\ud`))
		if plain && !bytes.Contains(text, append([]byte(`"value":`), value...)) {
			t.Fatalf("%q is not embedded in %s", value, text)
		}
	})
}

// FuzzDecode bypasses the checksum, which would reject nearly every input.
func FuzzDecode(f *testing.F) {
	for _, r := range samples() {
		text := new(encoder).appendLine(nil, 1, "kafka", &r)
		f.Add(text[:len(text)-sealSize])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		l, err := parseLine(seal(bytes.Clone(body), 0))
		var r change.Record
		var sink string
		if err == nil {
			sink, err = new(decoder).decode(l.members, &r)
		}
		if err == nil {
			r.Tx = nil // only a server's GTIDs and times are promised to come back
			roundTrip(t, sink, r)
		} else if !errors.Is(err, errMalformed) {
			t.Fatal(err)
		}
	})
}

func TestEveryAlteredByteIsNoticed(t *testing.T) {
	for _, r := range samples() {
		text := roundTrip(t, "kafka", r)
		for bit := range 8 * len(text) {
			altered := bytes.Clone(text)
			altered[bit/8] ^= 1 << (bit % 8)
			if _, err := parseLine(altered); err == nil {
				t.Fatalf("accepted %s", altered)
			}
		}
	}
}

func goldenBatches() (base *change.Checkpoint, first, second *change.Batch) {
	base = defining(batchOf(1), nil, map[string]string{"old": "1", "kept": "1"}).Checkpoint
	first = defining(batchOf(2), base.Definitions, map[string]string{"old": "", "new": "2"})
	second = defining(batchOf(3), first.Checkpoint.Definitions, map[string]string{"new": "3"})
	first.Records, second.Records = samples()[:2], samples()[2:]
	second.Checkpoint.FirstSeq = 2
	tx := second.Records[0].Tx
	second.Checkpoint.Partial = &change.Partial{Position: tx.Position, GTID: tx.GTID}
	return base, first, second
}

func snapshotOf(t *testing.T, dir string) map[string]string {
	paths, err := dataFiles(dir)
	must(t, err)
	files := map[string]string{}
	for _, path := range append(paths, filepath.Join(dir, headName)) {
		text, err := os.ReadFile(path)
		must(t, err)
		files[path[len(dir):]] = string(text)
	}
	return files
}

func TestGoldenFormat(t *testing.T) {
	base, first, second := goldenBatches()
	written := t.TempDir()
	synctest.Test(t, func(t *testing.T) { // for a fixed time of writing
		l, q := newLog(t, osDisk{}, filepath.Join(written, "dump"), 1<<20), newQueue(t, osDisk{}, filepath.Join(written, "queue"), 1<<20)
		must(t, errors.Join(l.Append("", first), l.Append("kafka", second), q.Append(base, first), q.Append(base, second)))
	})
	golden := filepath.Join("testdata", fmt.Sprint("v", version))
	for _, kind := range []string{"dump", "queue"} {
		files, dir := snapshotOf(t, filepath.Join(written, kind)), filepath.Join(golden, kind)
		for name, text := range files {
			if *update {
				must(t, errors.Join(os.MkdirAll(filepath.Dir(dir+name), 0o700), os.WriteFile(dir+name, []byte(text), 0o600)))
			}
		}
		if want := snapshotOf(t, dir); !reflect.DeepEqual(files, want) {
			t.Errorf("the format of a %s changed, which takes a new version:\n got %v\nwant %v", kind, files, want)
		}
	}
}

func TestVersion1IsRead(t *testing.T) {
	base, first, second := goldenBatches()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	want := append(first.Records, second.Records...)
	must(t, Read(t.Context(), filepath.Join(dir, "dump"), Filter{}, func(r *change.Record) error {
		if !reflect.DeepEqual(*r, want[0]) {
			t.Errorf("got %+v, want %+v", *r, want[0])
		}
		want = want[1:]
		return nil
	}))
	if len(want) > 0 {
		t.Errorf("%d records are missing", len(want))
	}
	q := newQueue(t, osDisk{}, filepath.Join(dir, "queue"), 1<<20)
	expectCheckpoint(t, q.Base(), base)
	got, err := q.Next(1)
	must(t, err)
	if !reflect.DeepEqual(got.Records, first.Records) {
		t.Errorf("got %+v, want %+v", got.Records, first.Records)
	}
	expectDrain(t, q, first, second)
}

func TestNewerVersionIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, headName), fmt.Appendf(nil, `{"version":%d,"next":"else"}`, version+1), 0o600))
	if _, err := OpenLog(dir, Options{}); !strings.Contains(fmt.Sprint(err), "run the newer Millrace") {
		t.Errorf("got %v", err)
	}
}
