package pipeline

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// numberingSink makes no message for one row in three, and two messages for another.
type numberingSink struct {
	memorySink
	lines []string
}

func (*numberingSink) Extras() change.Extras        { return change.Extras{Numbering: true} }
func (s *numberingSink) NewEncoder() change.Encoder { return s }

func (*numberingSink) Encode(e *change.Event, out *change.Buffer) error {
	switch n := e.Numbering; {
	case n == nil:
	case e.Op == change.Begin:
		out.Add(e, nil, fmt.Appendf(nil, "BEGIN %s", n.ID()))
	case e.Op == change.Commit:
		total, tables := n.Counts()
		out.Add(e, nil, fmt.Appendf(nil, "END %d %v", total, tables))
	case e.Op.IsRow():
		for i := range numberOf(e) % 3 {
			total, inTable := n.Number(e.Table.TableName, e.Seq+i)
			out.Add(e, nil, fmt.Appendf(nil, "%s %d %d", e.Table.Name, total, inTable))
		}
	}
	return nil
}

func (s *numberingSink) Send(ctx context.Context, batch *change.Batch) error {
	if err := s.memorySink.Send(ctx, &change.Batch{Checkpoint: batch.Checkpoint}); err != nil {
		return err
	}
	for _, r := range batch.Records {
		s.lines = append(s.lines, string(r.Value))
	}
	return nil
}

// check counts the lines again.
func (s *numberingSink) check(t *testing.T) {
	t.Helper()
	var total, all uint64
	var tables []change.TableRows
	begun := map[string]bool{}
	for i, line := range s.lines {
		want := line
		switch word, _, _ := strings.Cut(line, " "); word {
		case "BEGIN":
			if begun[line] || i > 0 && !strings.HasPrefix(s.lines[i-1], "END") {
				want = "none"
			}
			begun[line], total, tables = true, 0, nil
		case "END":
			want = fmt.Sprintf("END %d %v", total, tables)
		default:
			name := change.TableName{Database: "p", Name: word}
			at := slices.IndexFunc(tables, func(t change.TableRows) bool { return t.TableName == name })
			if at < 0 {
				at, tables = len(tables), append(tables, change.TableRows{TableName: name})
			}
			total, all, tables[at].Rows = total+1, all+1, tables[at].Rows+1
			want = fmt.Sprintf("%s %d %d", word, total, tables[at].Rows)
		}
		if line != want {
			t.Fatalf("line %d is %q, want %q", i, line, want)
		}
	}
	const transactions, messages = 7, recordedRows / 3 * 3
	if len(begun) != transactions || all != messages || !strings.HasPrefix(s.lines[len(s.lines)-1], "END") {
		t.Errorf("%d transactions and %d messages, the last %q", len(begun), all, s.lines[len(s.lines)-1])
	}
}

func TestNumberingThroughCrashesAndPieces(t *testing.T) {
	events := recording(t)
	insideTransaction := false
	for seed := range uint64(4) {
		dice, a, b, plain := rand.New(rand.NewPCG(seed, 1)), &numberingSink{}, &numberingSink{}, &memorySink{}
		sinks := []*memorySink{&a.memorySink, plain, &b.memorySink}
		for err := errCrash; err != nil; {
			for _, sink := range sinks {
				batches := dice.IntN(5)
				sink.beforeSend = func(context.Context, *change.Batch) error {
					batches--
					if batches < 0 {
						return errCrash
					}
					return nil
				}
			}
			config := configFor(t, play(events), sinks...)
			config.Destinations[0].Sink, config.Destinations[2].Sink = a, b
			config.Workers, config.Buffer = 1+dice.IntN(4), 64<<10<<dice.IntN(3)
			insideTransaction = insideTransaction || config.From.Partial != nil
			if err = Run(t.Context(), config); err != nil && !errors.Is(err, errCrash) {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		a.check(t)
		b.check(t)
		plain.check(t, recordedRows)
	}
	if !insideTransaction {
		t.Error("no run began inside a transaction")
	}
}

type beatingSink struct {
	*memorySink
	every time.Duration
}

func (s beatingSink) Extras() change.Extras { return change.Extras{Heartbeat: s.every} }

func TestEachSinkGetsHeartbeatsAtItsOwnPace(t *testing.T) {
	events := recording(t)
	synctest.Test(t, func(t *testing.T) {
		source, sinks := play(events[:len(events)-1]), []*memorySink{{}, {}, {}} // less the rotation to a file that never comes
		source.idle = true
		config, beats := configFor(t, source, sinks...), make([]int, len(sinks))
		for i, every := range []time.Duration{3 * time.Second, 0, 7 * time.Second} {
			config.Destinations[i].Sink = beatingSink{sinks[i], every}
			sinks[i].beforeSend = func(_ context.Context, batch *change.Batch) error {
				for _, r := range batch.Records {
					if r.Op == change.Heartbeat {
						beats[i]++
					}
				}
				return nil
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute+time.Second)
		defer cancel()
		if err := Run(ctx, config); err != nil || !slices.Equal(beats, []int{20, 0, 8}) {
			t.Errorf("heartbeats: %v (%v)", beats, err)
		}
		sinks[0].check(t, recordedRows)
	})
}
