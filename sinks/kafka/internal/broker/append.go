package broker

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Append writes one record outside any transaction, in a single request. A producer
// would need its own client and four round trips to set up.
func (p *PartitionLog) Append(key, value []byte) error {
	const allReplicas = -1
	leader := p.topic.Leaders[p.number]
	if leader < 0 {
		return kerr.LeaderNotAvailable
	}
	to := kmsg.ProduceRequestTopicPartition{Partition: p.number, Records: loneRecord(key, value)}
	request := &kmsg.ProduceRequest{
		Acks: allReplicas, TimeoutMillis: 10_000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: p.topic.Name, TopicID: p.topic.ID, Partitions: []kmsg.ProduceRequestTopicPartition{to}}},
	}
	response, err := request.RequestWith(p.link.ctx, p.link.client.Broker(int(leader)))
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return errors.New("the topic is missing from the broker's response")
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// loneRecord returns a record batch that has no producer id.
func loneRecord(key, value []byte) []byte {
	const lengthStart, lengthEnd, crcStart, crcEnd = 8, 12, 17, 21
	record := kmsg.Record{Key: key, Value: value}
	record.Length = int32(len(record.AppendTo(nil)) - 1) // a length of 0 takes one byte
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[lengthStart:], uint32(len(batch)-lengthEnd))
	binary.BigEndian.PutUint32(batch[crcStart:], crc32.Checksum(batch[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}
