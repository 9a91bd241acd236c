package filedump

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestQueryAndList(t *testing.T) {
	c := configFor(t)
	s := start(t, c)
	must(t, s.Send(t.Context(), batch(1, "BEGIN", "shop.a", "blog.a", "shop.b", "COMMIT")))
	must(t, s.Send(t.Context(), batch(2, "BEGIN", "shop2.a", "COMMIT")))
	must(t, s.Send(t.Context(), batch(3, "BEGIN", "shop.a", "COMMIT")))
	for _, test := range []struct {
		query Query
		want  string
	}{
		{Query{}, "shop.a@1 blog.a@1 shop.b@1 shop2.a@2 shop.a@3"},
		{Query{Databases: []string{" SHOP "}}, "shop.a@1 shop.b@1 shop.a@3"},
		{Query{Databases: []string{"*2", "/b.*/"}}, "blog.a@1 shop2.a@2"},
		{Query{Tables: []string{"Shop.b", "blog.*"}}, "blog.a@1 shop.b@1"},
		{Query{Databases: []string{"shop*"}, Tables: []string{"*.a"}}, "shop.a@1 shop2.a@2 shop.a@3"},
		{Query{From: position(2)}, "shop2.a@2 shop.a@3"},
		{Query{From: position(4)}, ""},
		{Query{Since: second(2), Until: second(2)}, "shop2.a@2"},
		{Query{Since: second(2), Until: second(2), Follow: true}, "shop2.a@2"},
	} {
		if got := read(t, c.Dir, test.query); got != test.want {
			t.Errorf("%+v: got %q, want %q", test.query, got, test.want)
		}
	}

	summary, err := List(c.Dir)
	must(t, err)
	info, err := os.Stat(filepath.Join(c.Dir, "shop", "00000000000000000001.jsonl"))
	must(t, err)
	want := Database{"shop", 1, info.Size(), 3, position(1), position(3), second(1), second(3)}
	if len(summary.Databases) != 3 || summary.Databases[1] != want || summary.Checkpoint.Position != position(4) {
		t.Errorf("got %+v, want shop to be %+v", summary, want)
	}
}

func TestMissedKeepsRecordsBySink(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "missed")
	missed := NewMissed(dir)
	if _, err := List(dir); !errors.Is(err, ErrNoDump) {
		t.Errorf("before any miss: %v", err)
	}
	var group sync.WaitGroup
	for _, sink := range []string{"kafka", "file"} {
		group.Go(func() {
			for _, table := range []string{".a", ".b"} { // with the same checkpoint
				if err := missed.Keep(t.Context(), sink, batch(1, "BEGIN", sink+table, "COMMIT")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	must(t, missed.Close())
	if got := read(t, dir, Query{Sink: "kafka"}); got != "kafka.a@1 kafka.b@1" {
		t.Errorf("kafka missed %q", got)
	}
	if got := strings.Fields(read(t, dir, Query{})); len(got) != 4 {
		t.Errorf("all missed %q", got)
	}
	if missed.Keep(t.Context(), "kafka", batch(2, "a.t")) == nil {
		t.Error("Keep succeeded after Close")
	}
}

func TestErrorOfVisitEndsRead(t *testing.T) {
	c := configFor(t)
	must(t, start(t, c).Send(t.Context(), batch(1, "a.t", "a.t")))
	calls := 0
	err := Read(t.Context(), c.Dir, Query{Follow: true}, func(*change.Record) error {
		calls++
		return os.ErrClosed
	})
	if !errors.Is(err, os.ErrClosed) || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}
