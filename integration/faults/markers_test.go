package faults_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// Kafka 4.4.0 writes no marker to a partition that has no leader (KAFKA-20734). Each stream's last
// transaction ends while one broker is down, and only that broker hosts its state topic, a
// partition of its rows, or both.
func TestTransactionEndsWhileAPartitionHasNoLeader(t *testing.T) {
	slow(t, "it starts three brokers")
	cluster := harness.StartKafka(t, harness.KafkaOptions{
		Brokers: 3, Properties: []string{"transaction.state.log.num.partitions=1"},
	})
	client, links := cluster.Client(t), linksToKafka(t, cluster.Kafka)
	var coordinator int32
	harness.Eventually(t, "a transaction coordinator", func() bool {
		found := kadm.NewClient(client).FindTxnCoordinators(t.Context(), "any")["any"]
		coordinator = found.NodeID
		return found.Err == nil
	})
	down, up := (coordinator+1)%3, (coordinator+2)%3

	type stream struct {
		*rig
		name    string
		commits bool
		process *harness.Process
	}
	var streams []*stream
	server := withGTIDs()[0].start(t).MySQL // no other writes may move a checkpoint
	for _, commits := range []bool{true, false} {
		for name, brokers := range map[string]struct{ state, rows []int32 }{
			"some rows":      {[]int32{up}, []int32{up, down}},
			"the state":      {[]int32{down}, []int32{up, up}},
			"state and some": {[]int32{down}, []int32{up, down}},
			"everything":     {[]int32{down}, []int32{down, down}},
		} {
			r := newRig(t, server).toKafka(cluster.Kafka)
			r.sink["state_topic"], r.sink["transactional_id"] = r.Name+"-state", r.Name
			r.sink["brokers"], r.sink["send_timeout"] = []string{links[up].addr}, "5m"
			createOn(t, client, r.Name, "delete", brokers.rows)
			createOn(t, client, r.Name+"-state", "compact", brokers.state)
			streams = append(streams, &stream{rig: r, name: fmt.Sprintf("%s, commits=%t", name, commits), commits: commits})
		}
	}
	writeToAll := func(first int) {
		var statements []string
		for _, s := range streams {
			statements = append(statements, "USE "+s.database, inserts("orders", first, first+20))
		}
		server.Connect(t, streams[0].database).Exec("BEGIN; " + strings.Join(statements, "; ") + "; COMMIT")
	}
	for _, s := range streams {
		s.process = s.run()
	}
	writeToAll(0)
	for _, s := range streams {
		s.await(s.process, noteOf("orders", 0))
		harness.Eventually(t, "the checkpoint's marker", func() bool { return !hasOpenTransaction(t, client, s.Name+"-state") })
	}

	links[coordinator].dropCommits(true)
	writeToAll(100)
	for _, s := range streams {
		harness.Eventually(t, "an open checkpoint", func() bool { return hasOpenTransaction(t, client, s.Name+"-state") })
		s.process.Kill()
	}
	links[coordinator].dropCommits(false)
	cluster.Brokers[down].Stop()
	for _, s := range streams {
		end(t, client.Broker(int(coordinator)), s.Name, s.commits)
		s.sink["send_timeout"] = "5s"
		s.process = s.Start()
	}
	cluster.Brokers[down].Restart(t)

	for _, s := range streams {
		t.Log("without a leader:", s.name)
		stops(t, s.process)
		s.finish()
	}
}

func TestAnotherProducersOpenTransactionIsLeftAlone(t *testing.T) {
	t.Parallel()
	kafka := harness.SharedKafka(t)
	r := newRig(t, anyShared(t)).toKafka(kafka)
	r.sink["partitions"] = 1
	r.CatchUp()
	r.mark()
	r.finish()

	other := kafka.Client(t, kgo.TransactionalID(r.Name+"-other"), kgo.TransactionTimeout(10*time.Minute))
	must(t, other.BeginTransaction())
	must(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: r.Name, Value: []byte("theirs")}).FirstErr())
	for range 3 { // it is open after the checkpoint, and then around it
		r.mark()
		r.CatchUp()
	}
	must(t, other.EndTransaction(t.Context(), kgo.TryCommit))

	var values []string
	for _, record := range kafka.ReadTopic(t, r.Name) {
		values = append(values, string(record.Value))
	}
	if len(values) != 5 || values[1] != "theirs" {
		t.Errorf("want one row, the other producer's record and three rows; the topic has %q", values)
	}
}

// createOn creates a topic with one replica of each partition, on the broker given for it.
func createOn(t *testing.T, client *kgo.Client, name, policy string, brokers []int32) {
	t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: &policy}},
	}
	for number, broker := range brokers {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(number), Replicas: []int32{broker}})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(t.Context(), client)
	must(t, err)
	must(t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
}

func hasOpenTransaction(t *testing.T, client *kgo.Client, topic string) bool {
	t.Helper()
	written, err := kadm.NewClient(client).ListEndOffsets(t.Context(), topic)
	must(t, err)
	stable, err := kadm.NewClient(client).ListCommittedOffsets(t.Context(), topic)
	must(t, err)
	return stable[topic][0].Offset < written[topic][0].Offset
}

// end makes the request that a killed producer was about to make. It does not wait for the markers,
// which a broker without the bug holds until the leader is back.
func end(t *testing.T, coordinator *kgo.Broker, id string, commit bool) {
	t.Helper()
	describe := kmsg.NewPtrDescribeTransactionsRequest()
	describe.TransactionalIDs = []string{id}
	described, err := describe.RequestWith(t.Context(), coordinator)
	must(t, err)
	open := described.TransactionStates[0]
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch, request.Commit = id, open.ProducerID, open.ProducerEpoch, commit
	response, err := request.RequestWith(t.Context(), coordinator)
	must(t, err)
	must(t, kerr.ErrorForCode(response.ErrorCode))
}
