package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

const (
	ordersTopic = "s.shop.orders"
	stateTopic  = "_millrace.s.kafka"
	seqPerEvent = 2
)

var orders = table("shop", "orders")

func table(database, name string) *change.Table {
	return &change.Table{
		TableName: change.TableName{Database: database, Name: name},
		Columns:   []change.Column{{Name: "id", Type: change.Int}, {Name: "note", Type: change.Text}, {Name: "title", Type: change.Text}},
		Key:       []int{0}, KeyIsPrimary: true,
	}
}

// rig is one stream on one machine. Its binlog has one transaction for each
// number, which inserts the row with that id.
type rig struct {
	*cluster
	config *Config
	env    sinks.Env
	failed chan error

	mu     sync.Mutex
	missed []change.Record
}

func newRig(t testing.TB, options ...kfake.Opt) *rig {
	r := &rig{cluster: newCluster(t, options...), config: NewConfig(), failed: make(chan error, 10)}
	r.config.Brokers, r.config.Partitions, r.config.MaxTryTimes = r.ListenAddrs(), 1, 0
	r.config.network = r.cluster
	if strings.HasSuffix(t.Name(), "/"+standardProducer) {
		r.config.Producer = standardProducer
	}
	r.env = sinks.Env{
		Stream: "s", StateDir: t.TempDir(), Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Fail: func(err error) { r.failed <- err },
		KeepMissed: func(_ context.Context, missed *change.Batch) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.missed = append(r.missed, missed.Records...)
			return nil
		},
	}
	return r
}

// newOutageRig switches to the fallback at the first failure.
func newOutageRig(t *testing.T) *rig {
	r := newRig(t)
	r.env.SemiSync = true
	return r
}

// process is a sender and the pipeline in front of it.
type process struct {
	*KafkaSender
	t           testing.TB
	encoder     change.Encoder
	buffer      change.Buffer
	perBuffer   int
	packed      int // the number of records that have been packed
	seq         uint64
	events      uint64 // in buffer
	next        int    // the transaction to read next
	definitions *change.Definitions
	snapshot    json.RawMessage
	checkpoint  *change.Checkpoint // of the last batch
	edit        func(*change.Checkpoint)
}

func (r *rig) newProcess() *process {
	r.t.Helper()
	sender, err := r.config.NewSender(r.env)
	must(r.t, err)
	r.t.Cleanup(func() { must(r.t, sender.Stop()) })
	return &process{KafkaSender: sender.(*KafkaSender), t: r.t, encoder: sender.NewEncoder(), next: 1}
}

func (p *process) start() error {
	from, err := p.Start(p.t.Context())
	if from != nil {
		p.seq, p.next, p.definitions, p.snapshot = from.Seq, int(from.Position.Offset), from.Definitions, from.Snapshot
	}
	return err
}

func (r *rig) start() *process {
	r.t.Helper()
	p := r.newProcess()
	must(r.t, p.start())
	return p
}

// startElsewhere starts the stream on a machine with no files.
func (r *rig) startElsewhere() *process {
	r.t.Helper()
	defer func(dir string) { r.env.StateDir = dir }(r.env.StateDir)
	r.env.StateDir = r.t.TempDir()
	return r.start()
}

func position(n int) change.Position {
	return change.Position{File: "binlog.000001", Offset: uint64(n)}
}

func (p *process) encode(e *change.Event) *process {
	p.t.Helper()
	e.Seq, e.Tx = p.seq, &change.Transaction{Position: position(p.next)}
	p.seq, p.next, p.events = p.seq+seqPerEvent, p.next+1, p.events+1
	must(p.t, p.encoder.Encode(e, &p.buffer))
	return p
}

func row(id int, note string) []change.Value {
	return []change.Value{
		{State: change.Present, Num: uint64(id)}, {State: change.Present, Data: []byte(note)}, {State: change.Present, Data: []byte("kept")},
	}
}

// copyRow adds a snapshot row, and moves the snapshot's progress past it.
func (p *process) copyRow(id int, note string) *process {
	p.snapshot = fmt.Appendf(nil, `{"after":%d}`, id)
	return p.encode(&change.Event{Op: change.Read, Table: orders, After: row(id, note)})
}

func (p *process) insert(into *change.Table, note string) *process {
	return p.encode(&change.Event{Op: change.Insert, Table: into, After: row(p.next, note)})
}

// upTo reads the binlog as far as transaction n.
func (p *process) upTo(n int) *process {
	for p.next <= n {
		p.insert(orders, "")
	}
	return p
}

func (p *process) trySend(ctx context.Context) error {
	first := p.seq - seqPerEvent*p.events
	p.seq, p.events = p.seq+1, 0
	p.checkpoint = &change.Checkpoint{
		Server: "one", Position: position(p.next), FirstSeq: first, Seq: p.seq, Definitions: p.definitions, Snapshot: p.snapshot,
	}
	if p.edit != nil {
		p.edit(p.checkpoint)
		p.edit = nil
	}
	err := p.Send(ctx, p.batch())
	p.buffer = change.Buffer{}
	return err
}

// batch returns the records so far, packed as far as a worker would if they were
// large. It makes a Buffer of every perBuffer records.
func (p *process) batch() *change.Batch {
	batch := &change.Batch{Checkpoint: p.checkpoint}
	packer, large := NewPacker(p.KafkaSender), make([]byte, 1<<16)
	for records := range slices.Chunk(p.buffer.Records, cmp.Or(p.perBuffer, 100)) {
		var out change.Buffer
		for _, record := range records {
			out.Records, out.Bytes = append(out.Records, record), large
			if packer != nil {
				packer.Pack(&out)
			}
		}
		if packer != nil {
			packer.Seal(&out)
		}
		p.packed += out.Len() - len(out.Records)
		batch.Append(&out)
	}
	return batch
}

func (p *process) send() *process {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Hour)
	defer cancel()
	must(p.t, p.trySend(ctx))
	return p
}

// sendDirectly expects the batch to bypass the fallback.
func (p *process) sendDirectly() *process {
	p.t.Helper()
	if mode := p.send().Mode(); mode != "direct" {
		p.t.Fatalf("the mode is %s", mode)
	}
	return p
}

// blocked sends in the background, and returns once retries are exhausted.
func (p *process) blocked() (cause error, wait func()) { //nolint:staticcheck // the error is the subject, not a failure
	p.t.Helper()
	done := make(chan error, 1)
	go func() { done <- p.trySend(p.t.Context()) }()
	eventually(p.t, "the sender to be stuck", func() bool { return p.AbstractSender.Err() != nil })
	return p.AbstractSender.Err(), func() { must(p.t, <-done) }
}

func (p *process) flush() *process {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Hour)
	defer cancel()
	must(p.t, p.Flush(ctx))
	return p
}

func (p *process) stop() {
	p.t.Helper()
	must(p.t, p.Stop())
}

type message struct {
	After  struct{ ID int }
	Source struct{ Seq uint64 }
}

// expectRows checks the ids on the one partition of a topic, and that seq rises.
func (r *rig) expectRows(topic string, want ...int) {
	r.t.Helper()
	var got []int
	var seq uint64
	for i, record := range r.read(topic) {
		var m message
		must(r.t, json.Unmarshal(record.Value, &m))
		if i > 0 && m.Source.Seq <= seq {
			r.t.Errorf("row %d has seq %d after %d", m.After.ID, m.Source.Seq, seq)
		}
		got, seq = append(got, m.After.ID), m.Source.Seq
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("%s has rows %v, want %v", topic, got, want)
	}
}

func (r *rig) expectUpTo(n int) {
	r.t.Helper()
	want := make([]int, n)
	for i := range want {
		want[i] = i + 1
	}
	r.expectRows(ordersTopic, want...)
}

func expectError(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got error %v, want one with %q", err, word)
		}
	}
}

// expectStop checks the reason for a stop, and the words that tell the operator about it.
func expectStop(t testing.TB, err, reason error, words ...string) {
	t.Helper()
	if !errors.Is(err, reason) {
		t.Fatalf("got error %v, want %q", err, reason)
	}
	expectError(t, err, words...)
}

// startAndDrain returns why a new process cannot deliver the machine's fallback, if it cannot.
func (r *rig) startAndDrain() error {
	p := r.newProcess()
	defer p.stop()
	if err := p.start(); err != nil {
		return err
	}
	return p.Flush(r.t.Context())
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}
