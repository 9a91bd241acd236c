//go:build peers

package canalmaxwell_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// TestThroughKafka runs each peer whole, with its own producer and a real broker.
func TestThroughKafka(t *testing.T) {
	const rows, partitions = 20, 5
	server, kafka := harness.StartMySQL(t, harness.MySQL57, harness.MySQLOptions{NoGTIDs: true}), harness.SharedKafka(t)
	session := server.Connect(t, "")
	session.Exec("CREATE DATABASE shop; CREATE TABLE shop.orders (id INT PRIMARY KEY, note VARCHAR(9)) CHARSET utf8mb4")
	file, offset := session.BinlogEnd()

	stream := harness.NewStream(t, server.MySQL, "shop.*")
	for _, format := range []string{"canal-json", "maxwell"} {
		stream.AddSink(harness.Keys{
			"type": "kafka", "name": format, "brokers": kafka.Addrs, "topic": stream.Name + format, "partitions": partitions, "format": format,
		})
	}
	stream.CatchUp()
	for id := range rows {
		session.Exec("INSERT INTO shop.orders VALUES (?, 'é😀')", id)
	}
	stream.CatchUp()

	for _, peer := range []struct {
		format     string
		start      func(testing.TB, peers.Feed) *peers.Feeder
		properties map[string]string
		read       func(*kgo.Record) message
	}{
		{
			"canal-json", peers.StartCanal,
			map[string]string{"canal.mq.partitionsNum": "5", "canal.mq.partitionHash": `.*\..*:$pk$`},
			func(r *kgo.Record) message { return readFlat(t, r.Value)[0] },
		},
		{
			"maxwell", peers.StartMaxwell,
			map[string]string{"producer_partition_by": "primary_key"},
			func(r *kgo.Record) message { return readMaxwell(t, "", string(r.Key), r.Value) },
		},
	} {
		topic := harness.Name("peer")
		_, err := kadm.NewClient(kafka.Client(t)).CreateTopic(t.Context(), partitions, 1, nil, topic)
		must(t, err)
		feeder := peer.start(t, peers.Feed{
			Server: server.MySQL, Database: "shop", File: file, Offset: offset, Kafka: kafka, Topic: topic, Properties: peer.properties,
		})
		harness.Eventually(t, peer.format+" from the peer", func() bool { return len(kafka.ReadTopic(t, topic)) >= rows })
		feeder.Kill()

		read := func(topic string) (messages []message) {
			for _, record := range kafka.ReadTopic(t, topic) {
				m := peer.read(record)
				m.kind = m.fields["/data/id"]
				messages = append(messages, m)
			}
			return messages
		}
		compare(t, read(topic), read(stream.Name+peer.format), nil, nil)
	}
}
