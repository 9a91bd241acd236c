package demo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// readUpTo returns, in commit order, the messages before a checkpoint's offsets.
func readUpTo(ctx context.Context, address string, offsets map[string]map[int32]int64) ([]*message, error) {
	unfinished, starts := 0, map[string]map[int32]kgo.Offset{}
	for topic, ends := range offsets {
		starts[topic] = map[int32]kgo.Offset{}
		for partition, end := range ends {
			if end > 0 {
				starts[topic][partition] = kgo.NewOffset().AtStart()
				unfinished++
			}
		}
	}
	if unfinished == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var messages []*message
	err := consume(ctx, address, func(m *message) (more bool) {
		messages = append(messages, m)
		if m.record.Offset+1 == offsets[m.record.Topic][m.record.Partition] {
			unfinished--
		}
		return unfinished > 0
	}, kgo.ConsumePartitions(starts))
	slices.SortStableFunc(messages, inCommitOrder)
	return messages, err
}

// watch shows the messages of the stream's topics, as they appear, until ctx is done.
func watch(ctx context.Context, address string, show func(*message)) error {
	const discovery = 200 * time.Millisecond
	err := consume(ctx, address, func(m *message) (more bool) {
		show(m)
		return true
	}, kgo.ConsumeRegex(), kgo.ConsumeTopics(`^`+streamName+`\.`), kgo.MetadataMinAge(discovery), kgo.MetadataMaxAge(discovery))
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// consume passes committed messages to take until it returns false.
func consume(ctx context.Context, address string, take func(*message) (more bool), what ...kgo.Opt) error {
	client, err := kgo.NewClient(append(what,
		kgo.SeedBrokers(address), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read the topics back: %w", err)
		}
		var messages []*message
		for record := range fetches.RecordsAll() {
			m, err := parseMessage(record)
			if err != nil {
				return err
			}
			messages = append(messages, m)
		}
		slices.SortStableFunc(messages, inCommitOrder)
		for _, m := range messages {
			if !take(m) {
				return nil
			}
		}
	}
}

func inCommitOrder(a, b *message) int { return cmp.Compare(a.Source.Seq, b.Source.Seq) }
