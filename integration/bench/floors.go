package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	floorReading   = "Floor: reading"
	floorProducing = "Floor: producing"
)

// floors measures the two things that every connector must do: read the binlog, and produce the records.
func (s *stage) floors(runs int) {
	if !s.contenders.MatchString(floorReading) && !s.contenders.MatchString(floorProducing) {
		return
	}
	var ready readyMade
	s.try("making records", func(s *stage) {
		messages := s.newMessages()
		s.deliver(millraceJSON, job{part: s.Whole}, messages)
		messages.each(ready.add)
	})
	s.repeat(floorReading, runs, func(s *stage) { s.measureHere(floorReading, s.discardBinlog) })
	s.repeat(floorProducing, runs, func(s *stage) { s.measureHere(floorProducing, func() { s.produce(&ready) }) })
}

// measureHere records work that this process does for all of the dataset's rows.
func (s *stage) measureHere(name string, work func()) {
	runtime.GC()
	from := s.readHere()
	work()
	s.record(name, figuresBetween(from, s.readHere(), s.Whole.Rows))
}

// discardBinlog has the server send the binlog, and looks only at the packets' lengths.
func (s *stage) discardBinlog() {
	conn, err := client.Connect(s.server.Addr, "root", "", "")
	must(s.t, err)
	defer conn.Close()
	_, err = conn.Execute("SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32'")
	must(s.t, err)
	const noServerID = 0
	request := binary.LittleEndian.AppendUint32([]byte{0, 0, 0, 0, mysql.COM_BINLOG_DUMP}, uint32(s.Whole.Offset))
	request = binary.LittleEndian.AppendUint16(request, dumpNonBlock)
	request = binary.LittleEndian.AppendUint32(request, noServerID)
	conn.ResetSequence()
	must(s.t, conn.WritePacket(append(request, s.Whole.File...)))

	commits, err := discardEvents(bufio.NewReaderSize(conn.Conn.Conn, 256<<10))
	must(s.t, err)
	if commits != s.Whole.Transactions {
		s.t.Fatalf("read %d of %d transactions", commits, s.Whole.Transactions)
	}
}

const (
	dumpNonBlock = 1
	xidEvent     = 16
)

func discardEvents(packets *bufio.Reader) (commits int, err error) {
	const header, status, eventType = 4, 4, 9
	for {
		start, err := packets.Peek(header + 1)
		if err != nil {
			return 0, err
		}
		size := header + int(binary.LittleEndian.Uint32(start))&mysql.MaxPayloadLen
		switch start[status] {
		case mysql.EOF_HEADER:
			return commits, nil
		case mysql.ERR_HEADER:
			text, _ := io.ReadAll(io.LimitReader(packets, int64(size))) // A partial read is good enough.
			return 0, fmt.Errorf("the server refuses: %q", text)
		}
		if start, err = packets.Peek(eventType + 1); err != nil {
			return 0, err
		}
		if start[eventType] == xidEvent {
			commits++
		}
		if _, err := packets.Discard(size); err != nil {
			return 0, err
		}
	}
}

// readyMade holds records with no pointers, which would cost the collector time.
type readyMade struct {
	bytes   []byte
	records []readyRecord
}

type readyRecord struct{ start, value, end int }

func (r *readyMade) add(record *kgo.Record) {
	start := len(r.bytes)
	r.bytes = append(append(r.bytes, record.Key...), record.Value...)
	r.records = append(r.records, readyRecord{start, start + len(record.Key), len(r.bytes)})
}

// produce sends the records as Millrace's sink would, with snappy and in windows that are reused,
// but with no transactions and no checkpoints.
func (s *stage) produce(ready *readyMade) {
	producer := s.kafka.Client(s.t, kgo.ManualFlushing(), kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(4<<20), kgo.WithCompressor(javaSnappy{}))
	var pending sync.WaitGroup
	promise := func(_ *kgo.Record, err error) {
		if err != nil {
			s.t.Error(err)
		}
		pending.Done()
	}
	window := make([]kgo.Record, 8192)
	for left := ready.records; len(left) > 0 && !s.t.Failed(); {
		count, now := min(len(left), len(window)), time.Now()
		pending.Add(count)
		for i, r := range left[:count] {
			window[i] = kgo.Record{
				Topic: s.topics[0], Partition: int32(i * partitions / count), Timestamp: now,
				Key: ready.bytes[r.start:r.value], Value: ready.bytes[r.value:r.end],
			}
			producer.Produce(s.t.Context(), &window[i], promise)
		}
		must(s.t, producer.Flush(s.t.Context()))
		pending.Wait()
		left = left[count:]
	}
}

// javaSnappy uses the sink's framing, which costs the broker less than the client's own.
type javaSnappy struct{}

func (javaSnappy) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	dst.Grow(2 * len(src))
	return xerial.Encode(dst.AvailableBuffer(), src), kgo.CodecSnappy
}
