package pipelined

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	testRecordSize = 1 << 20
	testSendTime   = 1_700_000_000_000
)

var (
	codecs     = []string{"none", "snappy", "lz4", "zstd", "gzip"}
	testTopics = map[string]*Topic{
		"plain":     {Name: "plain", Partitions: 6, Limit: 64 << 20},
		"tight":     {Name: "tight-1f2e", Partitions: 2, Limit: 100_000},
		"compacted": {Name: "compacted", Partitions: 1, Limit: 1 << 20, Compacted: true},
		"wide":      {Name: "wide", Partitions: 1000, Limit: 1 << 20},
	}
)

func newTestPacker(t testing.TB, name string) *Packer {
	codec := NewCodec(name)
	return NewPacker(codec, testRecordSize, func(route string) *Topic { return testTopics[route] })
}

func randomField(dice *rand.Rand, longest int) []byte {
	switch dice.IntN(12) {
	case 0:
		return nil
	case 1:
		return []byte{}
	case 2: // does not shrink
		field := make([]byte, dice.IntN(longest))
		for i := range field {
			field[i] = byte(dice.Uint32())
		}
		return field
	}
	return []byte(strings.Repeat(fmt.Sprintf("%08x", dice.Uint32()), dice.IntN(longest)/8))
}

// randomRecord returns a record. About one in oddity is of a kind that a Packer must not pack.
func randomRecord(dice *rand.Rand, oddity int) change.Record {
	r := change.Record{
		Key: randomField(dice, 80), Value: randomField(dice, 900), Op: change.Op("cudr"[dice.IntN(4)]),
		Table: change.TableName{Database: "shop", Name: fmt.Sprint("t", dice.IntN(40))}, Tx: &change.Transaction{XID: dice.Uint64()}, Row: dice.Uint64(),
		Route: change.Route{Topic: []string{"plain", "plain", "tight"}[dice.IntN(3)], Hash: dice.Uint32()},
	}
	if dice.IntN(60) == 0 {
		r.Value = randomField(dice, 90_000)
	}
	if dice.IntN(20) == 0 {
		r.Timestamp = testSendTime + dice.Int64N(1<<41) - 1<<40
	}
	for dice.IntN(5) == 0 {
		r.Headers = append(r.Headers, change.Header{Key: string(randomField(dice, 20)), Value: randomField(dice, 200)})
	}
	switch dice.IntN(6 * oddity) {
	case 0:
		r.Op = change.DDL
	case 1:
		r.Route.Broadcast = true
	case 2:
		r.Route.Topic = "unknown"
	case 3:
		r.Route.Topic = "wide"
	case 4:
		r.Route.Topic, r.Key = "compacted", nil
	case 5:
		r.Route.Topic, r.Value = "tight", make([]byte, 100_000)
	}
	return r
}

// encode adds a record as an encoder does, in bytes that the Buffer reuses.
func encode(out *change.Buffer, r change.Record) {
	borrow := func(field []byte) []byte {
		if len(field) == 0 {
			return field
		}
		out.Bytes = append(out.Bytes, field...)
		return out.Bytes[len(out.Bytes)-len(field):]
	}
	r.Key, r.Value = borrow(r.Key), borrow(r.Value)
	out.Records = append(out.Records, r)
}

// checkBatches reads a Pack's batches with franz-go's consumer, which verifies their checksums.
func checkBatches(t *testing.T, pack *Pack, records []change.Record) {
	got, want := map[string][]change.Record{}, map[string][]change.Record{}
	for _, r := range records {
		topic := testTopics[r.Route.Topic]
		place := fmt.Sprint(topic.Name, "/", r.Route.Hash%topic.Partitions)
		if r.Timestamp == 0 {
			r.Timestamp = testSendTime
		}
		want[place] = append(want[place], change.Record{Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp})
	}
	for i, packed := range pack.batches {
		b := pack.batches[i].batch
		if size := max(len(b.data), headerSize+b.size); size > packed.topic.Limit {
			t.Fatalf("a batch of %d bytes exceeds the limit of %s", size, packed.topic.Name)
		}
		b.stamp(7, 3, 0, testSendTime)
		fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: b.data}, kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil || next != int64(b.records) {
			t.Fatalf("read up to offset %d of %d: %v", next, b.records, fetched.Err)
		}
		place := fmt.Sprint(packed.topic.Name, "/", packed.partition)
		for offset, r := range fetched.Records {
			if r.Offset != int64(offset) || r.ProducerID != 7 || r.ProducerEpoch != 3 || !r.Attrs.IsTransactional() {
				t.Fatalf("record %d is %+v", offset, r)
			}
			read := change.Record{Key: r.Key, Value: r.Value, Timestamp: r.Timestamp.UnixMilli()}
			for _, h := range r.Headers {
				read.Headers = append(read.Headers, change.Header(h))
			}
			got[place] = append(got[place], read)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatal("a consumer reads other records than were packed")
	}
}

func FuzzPacking(f *testing.F) {
	for seed := range uint64(2 * len(codecs)) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		dice, packer := rand.New(rand.NewPCG(seed, 0)), newTestPacker(t, codecs[seed%uint64(len(codecs))])
		buffers := make([]change.Buffer, 4)
		for range 2 { // the second time in memory that has been used
			var batch change.Batch
			var want []change.Record
			for i := range buffers {
				out, oddity, first := &buffers[i], []int{1 << 20, 200}[i%2], len(want)
				out.Reset()
				for range []int{600, 600, 5, dice.IntN(600)}[i] {
					packer.Pack(out)
					want = append(want, randomRecord(dice, oddity))
					encode(out, want[len(want)-1])
				}
				packer.Seal(out)
				if packed := out.Len() - len(out.Records); packed > 0 {
					checkBatches(t, out.Pack.(*Pack), want[first:first+packed])
				}
				if i == 3 {
					kept := dice.IntN(out.Len() + 1)
					out.Truncate(kept)
					want = want[:first+kept]
				}
				batch.Append(out)
			}
			if op, tx := batch.First(); op != want[0].Op || tx != want[0].Tx || batch.Len() != len(want) {
				t.Fatalf("the batch has %d records from %c, want %d from %c", batch.Len(), op, len(want), want[0].Op)
			}
			batch.Unpack()
			if !reflect.DeepEqual(batch.Records, want) {
				t.Fatal("unpacking gives other records than were packed")
			}
		}
	})
}

func plainRecord(i int, route string) change.Record {
	return change.Record{
		Key: []byte("key"), Value: []byte(strings.Repeat("value ", 100)), Op: change.Insert,
		Table: change.TableName{Database: "shop", Name: "orders"}, Route: change.Route{Topic: route, Hash: uint32(i)},
	}
}

func fill(packer *Packer, out *change.Buffer, records []change.Record) {
	out.Reset()
	for _, r := range records {
		packer.Pack(out)
		encode(out, r)
	}
	packer.Seal(out)
}

func plainRecords(count int, route string) (records []change.Record) {
	for i := range count {
		records = append(records, plainRecord(i, route))
	}
	return records
}

func TestWhatIsPacked(t *testing.T) {
	for _, c := range []struct {
		route           string
		records, packed int
	}{{"plain", 1000, 1000}, {"compacted", 1000, 1000}, {"plain", 10, 0}, {"wide", 1000, 0}, {"unknown", 1000, 0}} {
		var out change.Buffer
		fill(newTestPacker(t, "snappy"), &out, plainRecords(c.records, c.route))
		if packed := out.Len() - len(out.Records); packed != c.packed || out.Len() != c.records {
			t.Errorf("%d of %d records for %s are packed, want %d of %d", packed, out.Len(), c.route, c.packed, c.records)
		}
	}
}

func TestPackCountsItsRowsAndBoundsItsInflation(t *testing.T) {
	records := plainRecords(1000, "plain")
	records[1].Op, records[2].Op, records[2].Value = change.Delete, change.Delete, nil
	var out change.Buffer
	fill(newTestPacker(t, "zstd"), &out, records)
	want := change.Tally{Table: records[0].Table, Inserts: 998, Deletes: 1, Bytes: 1000*3 + 999*600}
	if got := out.Pack.Tallies(); len(got) != 1 || got[0] != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if filled, held := out.Pack.Size(); held < filled || filled*largestInflation < int(want.Bytes) {
		t.Errorf("a pack of %d bytes counts for %d and holds %d", want.Bytes, filled, held)
	}
}

// A batch may allocate: the race detector makes the compressor's pool drop buffers at random.
func TestPackingAllocatesNothingForARecord(t *testing.T) {
	packer, records := newTestPacker(t, "snappy"), plainRecords(2000, "plain")
	var out change.Buffer
	fill(packer, &out, records)
	if allocations := testing.AllocsPerRun(5, func() { fill(packer, &out, records) }); int(allocations) > len(records)/50 {
		t.Errorf("%d records took %v allocations", len(records), allocations)
	}
}
