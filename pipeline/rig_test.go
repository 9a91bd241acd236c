package pipeline

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
)

// The recording needs MySQL 8.4 with GTIDs and binlog_row_event_max_size=1024.
//go:generate go run ../cmd/millrace/internal/demo/record testdata/workload.sql testdata/binlog $MYSQL_URL

const (
	recordedFile = "binlog.000002"
	// recordedRows is the number of rows that testdata/workload.sql commits outside p.hidden.
	recordedRows = 5005
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// recording returns the events that a server sends for the recorded file.
func recording(t testing.TB) [][]byte {
	t.Helper()
	file, err := os.ReadFile("testdata/binlog/" + recordedFile)
	if err != nil {
		t.Fatal(err)
	}
	rotate := append(binary.LittleEndian.AppendUint64(make([]byte, binlog.HeaderSize), 4), recordedFile...)
	rotate[4], rotate[9] = byte(binlog.RotateEvent), byte(len(rotate))
	events := [][]byte{rotate}
	for file = file[4:]; len(file) > 0; {
		size := binary.LittleEndian.Uint32(file[9:])
		events, file = append(events, file[:size:size]), file[size:]
	}
	return events
}

func typeOf(event []byte) binlog.EventType { return binlog.EventType(event[4]) }

// resealed returns an edited copy of an event, with a valid checksum.
func resealed(event []byte, edit func([]byte)) []byte {
	event = slices.Clone(event)
	edit(event)
	end := len(event) - binlog.ChecksumSize
	binary.LittleEndian.PutUint32(event[end:], crc32.ChecksumIEEE(event[:end]))
	return event
}

// playback is a Source that asks for an ack of every XID.
type playback struct {
	events [][]byte
	// idle makes it wait at the end, as a server does.
	idle bool
	// err replaces io.EOF.
	err    error
	onAck  func(change.Position)
	closed chan struct{}
	close  sync.Once
}

func play(events [][]byte) *playback { return &playback{events: events, closed: make(chan struct{})} }

func (p *playback) Next(dst []byte) ([]byte, bool, error) {
	if len(p.events) == 0 && p.idle {
		<-p.closed
		return nil, false, os.ErrClosed
	} else if len(p.events) == 0 {
		return nil, false, cmp.Or(p.err, io.EOF)
	}
	event := p.events[0]
	p.events = p.events[1:]
	return append(dst, event...), p.onAck != nil && typeOf(event) == binlog.XIDEvent, nil
}

func (p *playback) Buffered() bool         { return len(p.events) > 0 }
func (p *playback) Ack(at change.Position) { p.onAck(at) }
func (p *playback) Close()                 { p.close.Do(func() { close(p.closed) }) }

// message is what a memorySink keeps of a row.
type message struct {
	N, Seq uint64
	Table  string
}

// memorySink holds rows by their column n, and a checkpoint as a sender stores it.
type memorySink struct {
	messages   []message
	statements int
	stored     []byte
	// beforeSend may fail or delay a batch.
	beforeSend func(context.Context, *change.Batch) error
	// beforeEncode may do so with an event. All workers call it.
	beforeEncode func(*change.Event) error
}

var errCrash = errors.New("crash")

func (s *memorySink) NewEncoder() change.Encoder { return s }

func numberOf(e *change.Event) uint64 {
	return e.After[slices.IndexFunc(e.Table.Columns, func(c change.Column) bool { return c.Name == "n" })].Num
}

func (s *memorySink) Encode(e *change.Event, out *change.Buffer) error {
	if s.beforeEncode != nil {
		if err := s.beforeEncode(e); err != nil {
			return err
		}
	}
	start := len(out.Bytes)
	if e.Table != nil {
		out.Bytes = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(out.Bytes, numberOf(e)), e.Seq)
	}
	out.Add(e, nil, out.Bytes[start:])
	return nil
}

func (s *memorySink) Send(ctx context.Context, batch *change.Batch) (err error) {
	if s.beforeSend != nil {
		if err := s.beforeSend(ctx, batch); err != nil {
			return err
		}
	}
	if held := s.held(); batch.Checkpoint.Seq <= held.Seq || !batch.Checkpoint.Reached(held) {
		return fmt.Errorf("the checkpoint goes back from %+v to %+v", held, batch.Checkpoint)
	}
	for _, r := range batch.Records {
		switch r.Op {
		case change.Insert:
			s.messages = append(s.messages, message{binary.LittleEndian.Uint64(r.Value), binary.LittleEndian.Uint64(r.Value[8:]), r.Table.Name})
		case change.DDL:
			s.statements++
		}
	}
	s.stored, err = json.Marshal(batch.Checkpoint)
	return err
}

func (s *memorySink) held() *change.Checkpoint {
	held := &change.Checkpoint{Server: "recorded", Position: change.Position{File: recordedFile, Offset: 4}}
	if s.stored != nil {
		if err := json.Unmarshal(s.stored, held); err != nil {
			panic(err)
		}
	}
	return held
}

// check fails unless the sink has exactly the first rows of the workload.
func (s *memorySink) check(t testing.TB, rows int) {
	t.Helper()
	for i, m := range s.messages {
		if m.N != uint64(i) || i > 0 && m.Seq <= s.messages[i-1].Seq {
			t.Fatalf("message %d is %+v, after %+v", i, m, s.messages[max(i-1, 0)])
		}
	}
	if len(s.messages) != rows {
		t.Fatalf("%d rows, want %d", len(s.messages), rows)
	}
}

type allButHidden struct{}

func (allButHidden) Table(name change.TableName) bool           { return name.Name != "hidden" }
func (allButHidden) Column(change.TableName, string, bool) bool { return true }
func (allButHidden) Mask(change.TableName, string) *Mask        { return nil }

// configFor resumes from the sink that is furthest behind.
func configFor(t testing.TB, source Source, sinks ...*memorySink) Config {
	config := Config{
		Source: source, Server: Server{Identity: "recorded", GTIDs: true, Version: 80402}, Filter: allButHidden{},
		Buffer: 64 << 10, SpillDir: t.TempDir(), Log: slog.New(slog.DiscardHandler), Stats: new(Stats),
	}
	var seq uint64
	for _, sink := range sinks {
		config.Destinations = append(config.Destinations, Destination{sink, sink.held()})
		seq = max(seq, sink.held().Seq)
		if config.From == nil || !sink.held().Reached(config.From) {
			config.From = sink.held()
		}
	}
	config.From.Seq = seq
	return config
}
