package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// mirrors is a Sweeper that is never run.
type mirrors struct{ Sweeper }

func (mirrors) Mirrors(int, change.TableName) bool { return true }

func shop(table string) change.TableName { return change.TableName{Database: "shop", Name: table} }

func resyncingCopier(t *testing.T, progress ...json.RawMessage) *Copier {
	t.Helper()
	copier, err := NewCopier(Options{Log: slog.New(slog.DiscardHandler), Sweeper: mirrors{}}, progress)
	if err != nil {
		t.Fatal(err)
	}
	return copier
}

func TestResyncsAreStored(t *testing.T) {
	copier := resyncingCopier(t, nil, nil)
	for _, silent := range []pipeline.SilentChange{
		{Table: shop("emptied"), Removes: true}, {Table: shop("swapped"), Removes: true}, {Table: shop("swapped"), Rewrites: true},
		{Table: shop("wider"), Rewrites: true}, {Table: shop("wider"), Rewrites: true}, {Table: shop("log"), Removes: true, Keyless: true},
	} {
		silent.Ahead = 1 << 1
		copier.Resync(silent)
	}
	stored := fixture(t, "state-v2.json")
	if written := copier.Progress(0); !bytes.Equal(written, stored) || copier.Progress(1) != nil {
		t.Errorf("wrote %s, and %s for the destination that is ahead", written, copier.Progress(1))
	}
	copier = resyncingCopier(t, stored)
	for table, want := range map[string]bool{"emptied": true, "swapped": true, "wider": true, "log": false} {
		if copier.states[0].Awaits(shop(table)) != want {
			t.Errorf("Awaits(%s) is not %v", table, want)
		}
	}
	if written := copier.Progress(0); !bytes.Equal(written, stored) || !copier.Busy() {
		t.Errorf("after a restart, wrote %s", written)
	}
}

func TestASweepEndsOnlyWhatItBeganWith(t *testing.T) {
	copier := resyncingCopier(t, nil)
	state, both := copier.states[0], pipeline.SilentChange{Table: shop("t"), Removes: true, Rewrites: true}
	expect := func(after string, sweeps, jobs int) {
		t.Helper()
		if len(state.Sweeps) != sweeps || len(state.Jobs) != jobs {
			t.Fatalf("after %s: %s", after, state.Marshal())
		}
	}
	copier.Resync(both)
	began := slices.Clone(state.Sweeps)[0]
	copier.endSweep(0, began, Swept{Err: errors.New("Kafka is unavailable")})
	copier.endSweep(0, began, Swept{Again: true})
	expect("tries that left keys", 1, 0)
	copier.Resync(both)
	copier.endSweep(0, began, Swept{})
	expect("a try that later DDL has overtaken", 1, 1)
	copier.endSweep(0, state.Sweeps[0], Swept{})
	expect("the last try", 0, 1)
	state.Marshal()
	if state.Version != 1 {
		t.Errorf("a state with no sweeps has version %d", state.Version)
	}
}

func TestASweepReplacesOnlyTheFailureOfAnEarlierSweep(t *testing.T) {
	copier := resyncingCopier(t, nil)
	state := copier.states[0]
	copier.Resync(pipeline.SilentChange{Table: shop("t"), Rewrites: true, Keyless: true})
	for left, want := range map[string]int{"some keys": 2, "": 1} {
		for _, result := range []Swept{{Left: "other keys"}, {Left: left}} {
			copier.requestSweep(state, Request{Only: shop("t")})
			copier.endSweep(0, state.Sweeps[0], result)
		}
		if len(state.Failures) != want || state.Failures[0].ID != ResyncID {
			t.Errorf("after a sweep that left %q: %+v", left, state.Failures)
		}
	}
}
