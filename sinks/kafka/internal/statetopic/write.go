package statetopic

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// entriesPerWrite keeps each write short enough for the watchdog.
const entriesPerWrite = 200

// write adds records outside any transaction. Each group is stored before the next is sent.
func (s *Log) write(groups ...[]Entry) error {
	limit := min(recordLimit, s.link.Options().RequestRoom())
	client, err := s.link.NewClient(kgo.DisableIdempotentWrite(), kgo.ProducerBatchMaxBytes(int32(limit)))
	if err != nil {
		return err
	}
	defer client.Close()
	for _, group := range groups {
		for entries := range slices.Chunk(group, entriesPerWrite) {
			if err := s.produce(client, entries); err != nil {
				return fmt.Errorf("writing to state topic %s: %w", s.topic.Name, err)
			}
			s.link.Progress()
		}
	}
	return nil
}

// produce is like ProduceSync, but returns when the link closes. The client may never
// report on a record that is in flight when its context ends.
func (s *Log) produce(client *kgo.Client, entries []Entry) error {
	ctx, results := s.link.Context(), make(chan error, len(entries))
	for _, e := range entries {
		record := &kgo.Record{Topic: s.topic.Name, Key: []byte(e.Key), Value: e.Value}
		client.Produce(ctx, record, func(_ *kgo.Record, err error) { results <- err })
	}
	for range entries {
		select {
		case err := <-results:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
