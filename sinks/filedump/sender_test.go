package filedump

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/sinktest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configFor(t *testing.T) *Config {
	c := NewConfig()
	c.Dir = filepath.Join(t.TempDir(), "deep", "dump")
	return c
}

func newFrom(t *testing.T, c *Config) *FileDumpSender {
	t.Helper()
	s, err := c.NewSender(sinks.Env{Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, s.Stop()) })
	return s.(*FileDumpSender)
}

func start(t *testing.T, c *Config) *FileDumpSender {
	t.Helper()
	s := newFrom(t, c)
	_, err := s.Start(t.Context())
	must(t, err)
	return s
}

func position(n int) change.Position {
	return change.Position{File: "binlog.000001", Offset: uint64(100 * n)}
}
func second(n int) time.Time { return time.Unix(int64(1700000000+n), 0).UTC() }

// batch makes records of transaction n from words: BEGIN, COMMIT, or the table
// of a row, whose value is that word and n.
func batch(n int, words ...string) *change.Batch {
	tx := &change.Transaction{Position: position(n), Time: second(n)}
	b := &change.Batch{Checkpoint: &change.Checkpoint{Position: position(n + 1), Time: tx.Time, Seq: uint64(n)}}
	for _, word := range words {
		r := change.Record{Op: map[string]change.Op{"BEGIN": change.Begin, "COMMIT": change.Commit}[word], Tx: tx}
		if r.Op == 0 {
			r.Table.Database, r.Table.Name, _ = strings.Cut(word, ".")
			r.Op, r.Value = change.Insert, fmt.Appendf(nil, "%s@%d", word, n)
		}
		b.Records = append(b.Records, r)
	}
	return b
}

func read(t *testing.T, dir string, q Query) string {
	t.Helper()
	var values []string
	must(t, Read(t.Context(), dir, q, func(r *change.Record) error {
		values = append(values, string(r.Value))
		return nil
	}))
	return strings.Join(values, " ")
}

// ops returns the op of each line in a directory, as encoding/json reads it.
func ops(t *testing.T, dir string) (all string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	must(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		for line := range bytes.Lines(text) {
			var fields struct{ Op string }
			must(t, json.Unmarshal(line, &fields))
			all += fields.Op
		}
	}
	return all
}

func TestConformance(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Destination {
		c := configFor(t)
		c.SegmentSize = 4 * sinks.KiB
		return sinktest.Destination{
			NewSender: func() sinks.Sender { return newFrom(t, c) },
			Values: func() (values [][]byte) {
				must(t, Read(t.Context(), c.Dir, Query{}, func(r *change.Record) error {
					values = append(values, bytes.Clone(r.Value))
					return nil
				}))
				return values
			},
		}
	})
}

func TestEachChannelGetsBeginAndCommitOnce(t *testing.T) {
	c := configFor(t)
	s := start(t, c)
	part := batch(1, "BEGIN", "a.t", "b.t", "a.t")
	part.Checkpoint.Position, part.Checkpoint.Partial = position(1), &change.Partial{Position: position(1)}
	must(t, s.Send(t.Context(), part))
	must(t, s.Stop())

	s = start(t, c)
	must(t, s.Send(t.Context(), batch(1, "BEGIN", "a.t", "c.t", "COMMIT")))
	must(t, s.Send(t.Context(), batch(2, "BEGIN", "COMMIT")))
	snapshot := batch(3, "c.t")
	snapshot.Records[0].Op = change.Read
	must(t, s.Send(t.Context(), snapshot))
	must(t, s.Send(t.Context(), batch(3, "BEGIN", "b.t", ".t", "COMMIT")))
	for dir, want := range map[string]string{"a": "bccce", "b": "bcebce", "c": "bcer", "@all": "bce"} {
		if got := ops(t, filepath.Join(c.Dir, dir)); got != want {
			t.Errorf("channel %s has %q, want %q", dir, got, want)
		}
	}
	if got := s.homeless.Load(); got != 1 {
		t.Errorf("%d events without a database, want 1", got)
	}
}

// After a failover the new server may commit another transaction first.
func TestUnfinishedTransactionOutlastsAnother(t *testing.T) {
	c := configFor(t)
	s := start(t, c)
	for _, b := range []*change.Batch{batch(1, "BEGIN", "a.t", "b.t"), batch(2, "BEGIN", "b.t", "COMMIT")} {
		b.Checkpoint.Partial = &change.Partial{Position: position(1)}
		must(t, s.Send(t.Context(), b))
	}
	must(t, s.Send(t.Context(), batch(1, "BEGIN", "b.t", "COMMIT")))
	if a, b := ops(t, filepath.Join(c.Dir, "a")), ops(t, filepath.Join(c.Dir, "b")); a != "bce" || b != "bcbcece" {
		t.Errorf("the channels have %q and %q", a, b)
	}
}

func TestFilterChain(t *testing.T) {
	c := configFor(t)
	c.Tables, c.ExcludeTables, c.Operations = []string{"shop.*"}, []string{"*.secret"}, []string{" Insert ", "DDL"}
	encoder := newFrom(t, c).NewEncoder()
	table := func(database, name string) *change.Table {
		return &change.Table{TableName: change.TableName{Database: database, Name: name}, Columns: []change.Column{{Name: "id", Type: change.Int}}}
	}
	ddl := func(target *change.Table, changes ...change.TableChange) change.Event {
		return change.Event{Op: change.DDL, Statement: &change.Statement{SQL: "...", Target: target.TableName, Changes: changes}}
	}
	row, moved := []change.Value{{State: change.Present}}, table("attic", "orders")
	for name, test := range map[string]struct {
		event change.Event
		want  int
	}{
		"included":        {change.Event{Op: change.Insert, Table: table("shop", "orders"), After: row}, 1},
		"other database":  {change.Event{Op: change.Insert, Table: table("blog", "posts"), After: row}, 0},
		"excluded":        {change.Event{Op: change.Insert, Table: table("shop", "secret"), After: row}, 0},
		"other operation": {change.Event{Op: change.Delete, Table: table("shop", "orders"), Before: row}, 0},
		"commit":          {change.Event{Op: change.Commit}, 1},
		"database DDL":    {ddl(table("shop", "")), 1},
		"other DDL":       {ddl(moved), 0},
		"renamed away":    {ddl(moved, change.TableChange{Name: moved.TableName, Old: table("shop", "orders")}), 1},
	} {
		var out change.Buffer
		test.event.Tx = &change.Transaction{Position: position(1)}
		must(t, encoder.Encode(&test.event, &out))
		if len(out.Records) != test.want {
			t.Errorf("%s: %d records, want %d", name, len(out.Records), test.want)
		}
	}
}

func TestValidateNamesEveryFault(t *testing.T) {
	c := &Config{Tables: []string{"shop"}, ExcludeTables: []string{"/(/"}, Operations: []string{"upsert"}, Retention: Retention{7, 7}}
	err := c.Validate()
	for _, key := range []string{"dir", "format", "tables", "exclude_tables", "operations", "segment_size", "retention.max_age", "retention.max_size"} {
		if !strings.Contains(fmt.Sprint("\n", err), "\n"+key+": ") {
			t.Errorf("no fault of %s in %v", key, err)
		}
	}
}

func TestFolderIsLockedAndPrivate(t *testing.T) {
	c := configFor(t)
	names := []string{"shop", "Shop", "..", "a/b", "checkpoint.json", "@all", "é", "\xff", strings.Repeat("語", 64), strings.Repeat("語", 63) + "x"}
	b := batch(1, slices.Repeat([]string{"x.t"}, len(names))...)
	for i, name := range names {
		b.Records[i].Table.Database = name
	}
	must(t, start(t, c).Send(t.Context(), b))
	if _, err := newFrom(t, c).Start(t.Context()); !strings.Contains(fmt.Sprint(err), "in use") {
		t.Errorf("a second writer got %v", err)
	}
	dirs := map[string]bool{}
	must(t, filepath.Walk(filepath.Dir(c.Dir), func(path string, info fs.FileInfo, err error) error {
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		if info.IsDir() && filepath.Dir(path) == c.Dir {
			dirs[strings.ToLower(info.Name())] = true
		}
		return nil
	}))
	var got []string
	must(t, Read(t.Context(), c.Dir, Query{}, func(r *change.Record) error {
		got = append(got, r.Table.Database)
		return nil
	}))
	if len(dirs) != len(names) || !slices.Equal(got, names) {
		t.Errorf("dirs %v hold databases %q", dirs, got)
	}
}

func TestRollingAndRetentionByAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := configFor(t)
		c.Retention.MaxAge = 36 * time.Hour
		s := start(t, c)
		must(t, s.Send(t.Context(), batch(1, "a.t", "idle.t")))
		time.Sleep(25 * time.Hour)
		must(t, s.Send(t.Context(), batch(2, "a.t")))
		if got := read(t, c.Dir, Query{}); got != "a.t@1 idle.t@1 a.t@2" {
			t.Errorf("after 25 hours: %s", got)
		}
		time.Sleep(12 * time.Hour)
		synctest.Wait()
		if got := read(t, c.Dir, Query{}); got != "a.t@2" {
			t.Errorf("after 37 hours: %s", got)
		}
		if _, err := os.Stat(filepath.Join(c.Dir, "idle")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the empty dir stayed: %v", err)
		}
	})
}

func TestRetentionBySize(t *testing.T) {
	c := configFor(t)
	c.Retention.MaxSize = 4 * sinks.KiB
	s := start(t, c)
	for n := range 40 {
		must(t, s.Send(t.Context(), batch(n, "a.t", "COMMIT")))
	}
	paths, err := filepath.Glob(filepath.Join(c.Dir, "a", "*"))
	must(t, err)
	var size sinks.Size
	for _, path := range paths {
		info, err := os.Stat(path)
		must(t, err)
		size += sinks.Size(info.Size())
	}
	if got := read(t, c.Dir, Query{}); size > 4*sinks.KiB || size < 2*sinks.KiB || !strings.HasSuffix(got, "a.t@38 a.t@39") {
		t.Errorf("%d bytes hold %s", size, got)
	}
}

func TestSegmentRemovedUnderTheWriterIsFatal(t *testing.T) {
	c := configFor(t)
	s := start(t, c)
	must(t, s.Send(t.Context(), batch(1, "a.t")))
	must(t, os.RemoveAll(filepath.Join(c.Dir, "a")))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := s.Send(ctx, batch(2, "a.t")); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}
