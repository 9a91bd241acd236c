package cuts

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// readAhead is how many bytes may be buffered for a partition before fetching it pauses.
const readAhead = 256 << 10

// recordOverhead is about the size of a kgo.Record.
const recordOverhead = 200

// fetcher lets partitions be read one at a time, while the client fetches all at once.
type fetcher struct {
	client     *kgo.Client
	partitions map[place]*partition
}

type place struct {
	topic  string
	number int32
}

func (p place) alone() map[string][]int32 { return map[string][]int32{p.topic: {p.number}} }

// partition has the records that were fetched and not yet taken.
type partition struct {
	place
	next   int64 // all records before this offset have been taken
	queue  []*kgo.Record
	bytes  int
	paused bool
	// err comes after the queued records and is permanent, because the client may skip past
	// lost records. It is reported only when a cut needs more of the partition.
	err error
}

func (f *fetcher) add(at place, offset int64) *partition {
	f.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{at.topic: {at.number: kgo.NoResetOffset().At(offset)}})
	f.partitions[at] = &partition{place: at, next: offset}
	return f.partitions[at]
}

// read visits a partition's records before the offset end.
func (f *fetcher) read(ctx context.Context, at place, end int64, visit func(*kgo.Record) error) error {
	for p := f.partitions[at]; p.next < end; p.pop() {
		record, err := f.peek(ctx, p)
		if err != nil || record.Offset >= end {
			return err
		}
		if record.Attrs.IsControl() {
			continue
		}
		if err := visit(record); err != nil {
			return err
		}
	}
	return nil
}

// peek waits for a partition's next record.
func (f *fetcher) peek(ctx context.Context, p *partition) (*kgo.Record, error) {
	for len(p.queue) == 0 {
		if p.err != nil {
			return nil, fmt.Errorf("read partition %d of topic %s from offset %d: %w", p.number, p.topic, p.next, p.err)
		}
		if p.paused {
			f.client.ResumeFetchPartitions(p.alone())
			p.paused = false
		}
		if err := f.poll(ctx); err != nil {
			return nil, err
		}
	}
	return p.queue[0], nil
}

func (f *fetcher) poll(ctx context.Context) (err error) {
	f.client.PollFetches(ctx).EachPartition(func(fetched kgo.FetchTopicPartition) {
		p := f.partitions[place{fetched.Topic, fetched.Partition}]
		if p == nil { // the context's error, or the client's
			err = fetched.Err
			return
		}
		if p.err != nil {
			return
		}
		p.queue, p.err = append(p.queue, fetched.Records...), fetched.Err
		for _, record := range fetched.Records {
			p.bytes += size(record)
		}
		if p.bytes > readAhead {
			f.client.PauseFetchPartitions(p.alone())
			p.paused = true
		}
	})
	return err
}

func (p *partition) pop() {
	p.next, p.bytes = p.queue[0].Offset+1, p.bytes-size(p.queue[0])
	p.queue[0] = nil
	p.queue = p.queue[1:]
}

func size(r *kgo.Record) int { return recordOverhead + len(r.Key) + len(r.Value) }
