package segment

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestCommitCostsTheSameInALargeDump(t *testing.T) {
	dir, d := t.TempDir(), &hookedDisk{}
	l := newLog(t, d, dir, 1<<20)
	tables, databases := map[string]string{}, []string{}
	for i := range 10000 {
		tables[fmt.Sprint("table", i)] = strings.Repeat("x", 100)
	}
	for i := range 200 {
		databases = append(databases, fmt.Sprint("db", i))
	}
	first := defining(batchOf(1, databases...), nil, tables)
	must(t, l.Append("", first))
	var synced []string
	d.before = func(op, path string) error {
		if op == "sync" {
			synced = append(synced, filepath.Base(path))
		}
		return nil
	}
	must(t, l.Append("", defining(batchOf(2, "db0"), first.Checkpoint.Definitions, nil)))
	if want := []string{"00000000000000000001.jsonl", nextHeadName, filepath.Base(dir)}; !slices.Equal(synced, want) {
		t.Errorf("synced %v, want %v", synced, want)
	}
	before := l.store.Catalog.Length
	must(t, l.Append("", defining(batchOf(3), first.Checkpoint.Definitions, map[string]string{"table1": "y"})))
	info, err := os.Stat(filepath.Join(dir, headName))
	must(t, err)
	if info.Size() > 1<<10 || l.store.Catalog.Length-before > 1<<10 {
		t.Errorf("the head has %d bytes and one definition took %d", info.Size(), l.store.Catalog.Length-before)
	}
}

func TestIndexSkipsWhatIsTooEarly(t *testing.T) {
	dir := t.TempDir()
	l := newLog(t, &hookedDisk{}, dir, 1<<30)
	var batches []*change.Batch
	for _, n := range []int{1, 2, 3, 4, 9, 5, 6, 7} { // a failover after 9
		b := batchOf(n, "a", "a")
		b.Records[0].Key = bytes.Repeat([]byte("7"), indexEvery/2)
		batches = append(batches, b)
		must(t, l.Append("", b))
	}
	// A full scan would fail on this.
	rewrite(t, filepath.Join(dir, "a", "00000000000000000001.jsonl"), func(text []byte) []byte {
		text[1000] ^= 1
		return text
	})
	expectValues(t, dir, Filter{From: position(4)}, valuesOf(batches[3:]...))
	expectValues(t, dir, Filter{Since: second(7)}, valuesOf(batches[4], batches[7]))
	if _, err := tryRead(t, dir, Filter{From: position(1)}); !errors.Is(err, ErrDamaged) {
		t.Errorf("reading from the start: %v", err)
	}
}

func TestFollowBesideAWriter(t *testing.T) {
	dir := t.TempDir()
	l := newLog(t, &hookedDisk{}, dir, 2<<10)
	var batches []*change.Batch
	for n := 1; n <= 400; n++ { // enough definitions for several catalogs
		b := batchOf(n, fmt.Sprint("a", n%30), "b", fmt.Sprint("a", n%7))
		batches = append(batches, defining(b, nil, map[string]string{"t": strings.Repeat(fmt.Sprint(n), 4000)}))
	}
	want := valuesOf(batches...)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var group errgroup.Group
	var got []string
	caughtUp := make(chan struct{}, len(want))
	group.Go(func() error {
		defer cancel()
		return Read(ctx, dir, Filter{Follow: true}, func(r *change.Record) error {
			got = append(got, string(r.Value))
			if len(got) == len(want) {
				cancel()
			} else if len(got)%300 == 0 {
				caughtUp <- struct{}{}
			}
			return nil
		})
	})
	for i, b := range batches {
		must(t, l.Append("", b))
		if i%100 == 99 {
			select {
			case <-caughtUp:
			case <-ctx.Done():
			}
		}
	}
	if err := group.Wait(); !errors.Is(err, context.Canceled) || !slices.Equal(got, want) {
		t.Errorf("followed %d of %d values: %v", len(got), len(want), err)
	}
	if catalogs, _ := filepath.Glob(filepath.Join(dir, "catalog-*")); len(catalogs) != 1 || l.store.Catalog.Generation < 3 {
		t.Errorf("catalogs: %v", catalogs)
	}
}

func TestReaderOvertakenByRetention(t *testing.T) {
	dir := t.TempDir()
	l := newLog(t, &hookedDisk{}, dir, 1)
	for n := 1; n <= 3; n++ {
		must(t, l.Append("", batchOf(n, "a")))
	}
	var got []string
	gaps := 0
	must(t, Read(t.Context(), dir, Filter{Overtaken: func() { gaps++ }}, func(r *change.Record) error {
		got = append(got, string(r.Value))
		return l.Shrink(1)
	}))
	if want := valuesOf(batchOf(1, "a"), batchOf(3, "a")); !slices.Equal(got, want) || gaps != 1 {
		t.Errorf("got %v with %d gaps, want %v with 1", got, gaps, want)
	}
}
