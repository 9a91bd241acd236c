package pipeline

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
)

var hashOfN = &Mask{HashKey: []byte("secret")}

type hashingN struct{ allButHidden }

func (hashingN) Mask(_ change.TableName, column string) *Mask {
	return map[string]*Mask{"n": hashOfN}[column]
}

func hashed(n int) string {
	mac := hmac.New(sha256.New, hashOfN.HashKey)
	fmt.Fprint(mac, n)
	return hex.EncodeToString(mac.Sum(nil))
}

// gated holds its last events back until open is closed.
type gated struct {
	*playback
	held int
	open chan struct{}
}

func (g gated) Buffered() bool { return len(g.events) != g.held && g.playback.Buffered() }

func (g gated) Next(dst []byte) ([]byte, bool, error) {
	if len(g.events) == g.held {
		select {
		case <-g.open:
		case <-g.closed:
		}
	}
	return g.playback.Next(dst)
}

// deletionSink keeps the first column of each deletion.
type deletionSink struct {
	discard
	deleted *[]string
}

func (s deletionSink) NewEncoder() change.Encoder { return s }

func (s deletionSink) Encode(e *change.Event, _ *change.Buffer) error {
	if e.Op == change.Delete {
		*s.deleted = append(*s.deleted, string(e.Before[0].Data))
	}
	return nil
}

// The workload's last transaction inserts row 5004 into p.d.
func TestARemovalSparesAKeyThatComesBack(t *testing.T) {
	events, table := recording(t), change.TableName{Database: "p", Name: "d"}
	last := len(events) - 1
	for typeOf(events[last]) != binlog.GTIDEvent {
		last--
	}
	endOf := func(events [][]byte) *change.Checkpoint {
		sink := &memorySink{}
		if err := Run(t.Context(), configFor(t, play(events), sink)); err != nil {
			t.Fatal(err)
		}
		return sink.held()
	}
	before, end := endOf(events[:last]), endOf(events)
	source := gated{play(events), len(events) - last, make(chan struct{})}
	source.idle = true
	config, copier := configFor(t, source, &memorySink{}), new(chunkCopier)
	selection, err := NewCatalog(config.Server, before.Definitions).Selection(table, hashingN{})
	if err != nil {
		t.Fatal(err)
	}
	newRemoval := func(current *change.Table) *Removal {
		return &Removal{Keys: selection.AsSent([]int{0}), Current: current, Meets: func(name change.TableName) bool { return name == table }}
	}
	rows := fmt.Appendf(nil, "\x40%s\xfb\x40%s\xfb", hashed(5003), hashed(5004))
	accept := func(int) DestinationSet { return 1 }
	copier.copy = func(ctx context.Context, merger *Merger) error {
		ofNoTable, removal := newRemoval(nil), newRemoval(selection.Sent())
		for _, r := range []*Removal{ofNoTable, removal} {
			if _, err := merger.Watch(ctx, r, before); err != nil {
				return err
			}
		}
		close(source.open)
		if err := merger.Update(ctx, end, func([]change.TableName) {}); err != nil {
			return err
		}
		if _, err := merger.Remove(ctx, ofNoTable, rows, accept); !errors.Is(err, ErrStale) {
			t.Errorf("a removal that takes the table for dropped gives %v", err)
		}
		if spared, err := merger.Remove(ctx, removal, rows, accept); spared != 1 || err != nil {
			t.Errorf("%d keys are spared: %v", spared, err)
		}
		_ = merger.Update(ctx, nil, func([]change.TableName) { copier.merged.Store(true) }) // which ends the run
		return nil
	}
	var deleted []string
	config.Destinations[0].Sink, config.Filter, config.Copier, config.Until = deletionSink{deleted: &deleted}, hashingN{}, copier, end
	if err := Run(t.Context(), config); err != nil || !slices.Equal(deleted, []string{hashed(5003)}) {
		t.Errorf("deleted %q: %v", deleted, err)
	}
}
