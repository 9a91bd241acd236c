package segment

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	uuid  = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
	owner = "state topic _millrace.shop.kafka"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func position(n int) change.Position {
	return change.Position{File: "binlog.000001", Offset: uint64(100 * n)}
}

func second(n int) time.Time { return time.Unix(int64(1700000000+n), 0).UTC() }

// batchOf returns transaction n, with a row in each database.
func batchOf(n int, databases ...string) *change.Batch {
	tx := &change.Transaction{Position: position(n), End: position(n + 1).Offset, Time: second(n), GTID: change.GTID{Source: uuid, Number: uint64(n)}, ServerID: 1}
	b := &change.Batch{Checkpoint: &change.Checkpoint{Position: position(n + 1), Seq: uint64(n)}}
	for i, database := range databases {
		b.Records = append(b.Records, change.Record{
			Op: change.Insert, Table: change.TableName{Database: database, Name: "t"}, Tx: tx, Row: uint64(i),
			Key: fmt.Appendf(nil, `{"id":%d}`, i), Value: fmt.Appendf(nil, `{"n":%d,"i":%d}`, n, i),
		})
	}
	return b
}

func defining(b *change.Batch, definitions *change.Definitions, changes map[string]string) *change.Batch {
	b.Checkpoint.Definitions = definitions.With(changes)
	return b
}

func valuesOf(batches ...*change.Batch) (values []string) {
	for _, b := range batches {
		for _, r := range b.Records {
			values = append(values, string(r.Value))
		}
	}
	return values
}

func tryRead(t testing.TB, dir string, f Filter) (values []string, err error) {
	err = Read(t.Context(), dir, f, func(r *change.Record) error {
		values = append(values, string(r.Value))
		return nil
	})
	return values, err
}

func expectValues(t testing.TB, dir string, f Filter, want []string) {
	t.Helper()
	got, err := tryRead(t, dir, f)
	must(t, err)
	if !slices.Equal(got, want) {
		t.Fatalf("read %d values %.500s, want %d: %.500s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func sameDefinitions(a, b *change.Checkpoint) bool {
	for range definitionsOf(a).Since(definitionsOf(b)) {
		return false
	}
	return true
}

func expectCheckpoint(t testing.TB, got, want *change.Checkpoint) {
	t.Helper()
	if (got == nil) != (want == nil) || got != nil && (got.Seq != want.Seq || !bytes.Equal(got.Snapshot, want.Snapshot)) || !sameDefinitions(got, want) {
		t.Fatalf("got checkpoint %+v, want %+v", got, want)
	}
}

func newLog(t testing.TB, d disk, dir string, segmentSize int64) *Log {
	t.Helper()
	l, err := openLog(d, dir, Options{SegmentSize: segmentSize, Transactions: true})
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

func newQueue(t testing.TB, d disk, dir string, maxSize int64) *Queue {
	t.Helper()
	q, err := openQueue(d, dir, owner, maxSize)
	must(t, err)
	t.Cleanup(func() { must(t, q.Close()) })
	return q
}

func rewrite(t testing.TB, path string, edit func([]byte) []byte) {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, edit(text), 0o600))
}
