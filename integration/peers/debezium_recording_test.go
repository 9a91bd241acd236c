package peers_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A recording is a directory with binlog files in binlog/, and with what Debezium made of them in a
// file for each mode.
const debeziumRecording = "testdata/debezium"

const debeziumPartitions = 3

// A captured is a Kafka record. Its texts are nil for null.
type captured struct {
	Topic      string // without the prefix that keeps runs apart
	Partition  int32
	Key, Value *string
	Headers    []capturedHeader
	Time       time.Time
}

type capturedHeader struct {
	Name  string
	Value *string
}

func textOrNull(data []byte) *string {
	if data == nil {
		return nil
	}
	return new(string(data))
}

// captureTopics returns the records of the topics that begin with prefix, by
// topic, partition and offset. Their writers must be done.
func captureTopics(t *testing.T, kafka *harness.Kafka, prefix string) []captured {
	t.Helper()
	client := kafka.Client(t, kgo.KeepControlRecords())
	topics := topicsOf(t, client, prefix)
	ends, err := kadm.NewClient(client).ListEndOffsets(t.Context(), topics...)
	noError(t, err)
	noError(t, ends.Error())
	var left int64
	ends.Each(func(end kadm.ListedOffset) { left += end.Offset })

	client.AddConsumeTopics(topics...)
	var records []captured
	for left > 0 {
		fetches := client.PollFetches(t.Context())
		noError(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			left--
			if r.Attrs.IsControl() {
				continue
			}
			record := captured{Topic: strings.TrimPrefix(r.Topic, prefix), Partition: r.Partition, Key: textOrNull(r.Key), Value: textOrNull(r.Value), Time: r.Timestamp}
			for _, header := range r.Headers {
				record.Headers = append(record.Headers, capturedHeader{header.Key, textOrNull(header.Value)})
			}
			records = append(records, record)
		}
	}
	slices.SortStableFunc(records, func(a, b captured) int {
		return 2*debeziumPartitions*strings.Compare(a.Topic, b.Topic) + int(a.Partition-b.Partition)
	})
	return records
}

func topicsOf(t *testing.T, client *kgo.Client, prefix string) []string {
	t.Helper()
	topics, err := kadm.NewClient(client).ListTopics(context.Background())
	noError(t, err)
	names := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, prefix) })
	if len(names) == 0 {
		t.Fatalf("no topic begins with %s", prefix)
	}
	return names
}

func loadCaptured(t *testing.T, recording, mode string) []captured {
	t.Helper()
	file, err := os.Open(filepath.Join(recording, mode+".jsonl.gz"))
	noError(t, err)
	defer file.Close()
	text, err := gzip.NewReader(file)
	noError(t, err)
	var records []captured
	for decoder := json.NewDecoder(text); decoder.More(); {
		var record captured
		noError(t, decoder.Decode(&record))
		records = append(records, record)
	}
	return records
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
