package pipeline

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/pipeline/internal/directtest"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// formatSink keeps what a real sender's encoder makes.
type formatSink struct {
	sender sinks.Sender
	extras change.Extras
	// declines says which rows are kept off the direct path. Nil disables that path altogether.
	declines func(*change.Event) bool
	taken    atomic.Int64
	records  []string
	nextSeq  uint64
}

type countingEncoder struct {
	change.Encoder
	sink *formatSink
}

func (s *formatSink) Extras() change.Extras { return s.extras }

func (s *formatSink) NewEncoder() change.Encoder {
	encoder := s.sender.NewEncoder()
	if s.declines == nil {
		return struct{ change.Encoder }{encoder}
	}
	return direct.Wrapping(encoder, countingEncoder{encoder, s})
}

func (c countingEncoder) EncodeDirect(e *change.Event, row direct.Row, out *change.Buffer) bool {
	if c.sink.declines(e) || !c.Encoder.(direct.Encoder).EncodeDirect(e, row, out) {
		return false
	}
	c.sink.taken.Add(1)
	return true
}

// seqMember differs from run to run, because each checkpoint takes a number too.
var seqMember = regexp.MustCompile(`"seq":(\d+)`)

func (s *formatSink) Send(_ context.Context, batch *change.Batch) error {
	for _, r := range batch.Records {
		if found := seqMember.FindSubmatch(r.Value); found != nil {
			seq, _ := strconv.ParseUint(string(found[1]), 10, 64)
			if seq < s.nextSeq {
				return fmt.Errorf("seq %d follows %d", seq, s.nextSeq-1)
			}
			s.nextSeq = seq + 1
		}
		if r.Op == change.DDL || bytes.Contains(r.Key, []byte(`"_uuid"`)) { // these may have a clock or a random key
			r.Key, r.Value = nil, nil
		}
		value := seqMember.ReplaceAll(directtest.WithoutClock(r.Value), nil)
		s.records = append(s.records, fmt.Sprintf("%c %s %d %v %q %q", r.Op, r.Table, r.Row, r.Route, r.Key, value))
	}
	return nil
}

type maskingNotes struct{ allButHidden }

var noteMask = &Mask{HashKey: []byte("key")}

func (maskingNotes) Mask(_ change.TableName, column string) *Mask {
	if column == "note" {
		return noteMask
	}
	return nil
}

// Each case runs a file sink together with a Kafka sink, so the first has to undo its output for rows
// that the second declines.
func TestDirectWayGivesTheSameRecords(t *testing.T) {
	route := func(r kafka.Route) func(*kafka.Config) {
		r.Tables = []string{"p.a"}
		return func(c *kafka.Config) { c.Routes = []kafka.Route{r} }
	}
	const rowsOfBCD = 2003
	for name, test := range map[string]struct {
		edit   func(*kafka.Config)
		filter Filter
		taken  int64
	}{
		"defaults":      {func(*kafka.Config) {}, allButHidden{}, recordedRows},
		"debezium-json": {func(c *kafka.Config) { c.Format = "debezium-json" }, allButHidden{}, recordedRows},
		"numbered":      {func(c *kafka.Config) { c.TransactionMetadata, c.IncludeQuery = true, true }, allButHidden{}, recordedRows},
		"numbered debezium-json": {
			func(c *kafka.Config) { c.Format, c.TransactionMetadata, c.IncludeQuery = "debezium-json", true, true }, allButHidden{}, recordedRows,
		},
		"by table":    {func(c *kafka.Config) { c.PartitionBy = "table" }, allButHidden{}, recordedRows},
		"another key": {route(kafka.Route{Key: []string{"note", "n"}}), allButHidden{}, rowsOfBCD},
		"by columns": {
			route(kafka.Route{Partitioning: kafka.Partitioning{PartitionBy: "columns", PartitionColumns: []string{"note"}}}),
			allButHidden{}, rowsOfBCD,
		},
		"Maxwell's hash": {func(c *kafka.Config) { c.Partitioner = "maxwell" }, allButHidden{}, 0},
		"another format": {func(c *kafka.Config) { c.Format = "maxwell" }, allButHidden{}, 0},
		"masks":          {func(*kafka.Config) {}, maskingNotes{}, 1002},
	} {
		t.Run(name, func(t *testing.T) {
			files, topics := filedump.NewConfig(), kafka.NewConfig()
			files.Name, files.Dir = "files", t.TempDir()
			topics.Name, topics.Brokers = "topics", []string{"127.0.0.1:1"} // it is never started
			test.edit(topics)
			run := func(declines func(*change.Event) bool) (records []string, taken int64) {
				config := configFor(t, play(recording(t)), &memorySink{}, &memorySink{})
				config.Filter = test.filter
				both := []*formatSink{{declines: func(*change.Event) bool { return false }}, {declines: declines}}
				for i, sink := range []sinks.Config{files, topics} {
					var err error
					if both[i].sender, err = sink.NewSender(sinks.Env{Stream: "s", StateDir: t.TempDir()}); err != nil {
						t.Fatal(err)
					}
					defer func() {
						if err := both[i].sender.Stop(); err != nil {
							t.Error(err)
						}
					}()
					both[i].extras = sinks.ExtrasOf(sink)
					config.Destinations[i].Sink = both[i]
				}
				if err := Run(t.Context(), config); err != nil {
					t.Fatal(err)
				}
				return slices.Concat(both[0].records, both[1].records), both[1].taken.Load()
			}
			want, _ := run(nil)
			got, taken := run(func(*change.Event) bool { return false })
			if taken != test.taken {
				t.Errorf("%d rows went the direct way, want %d", taken, test.taken)
			}
			mixed, _ := run(func(e *change.Event) bool { return e.Row%37 == 5 })
			if len(want) < 2*recordedRows || len(got) != len(want) || len(mixed) != len(want) {
				t.Fatalf("records: %d direct, %d mixed, %d general", len(got), len(mixed), len(want))
			}
			for i := range want {
				if got[i] != want[i] || mixed[i] != want[i] {
					t.Fatalf("direct: %s\nmixed: %s\ngeneral: %s", got[i], mixed[i], want[i])
				}
			}
		})
	}
}
