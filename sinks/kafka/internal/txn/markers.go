package txn

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

const (
	// brokerBackoff is the default of add.partitions.to.txn.retry.backoff.ms.
	brokerBackoff = 20 * time.Millisecond
	markerPoll    = 500 * time.Microsecond
	// Compressing slowToPrepare records takes about as long as writing markers.
	slowToPrepare = 4000
	// A round trip of farAway also takes that long.
	farAway = 5 * time.Millisecond
)

// mustAwaitMarkers reports whether the next records could reach their leaders before
// the last transaction's markers do. records is the number that still have to be
// compressed.
func (c *Session) mustAwaitMarkers(records int) bool {
	if c.marked || c.fast != nil && c.fast.transactor.AwaitsMarkers() {
		return false
	}
	return records < slowToPrepare && c.link.RoundTrip() < farAway
}

// awaitMarkers avoids the brokers' backoff. A commit returns before its markers are
// written. Kafka 4 delays records that arrive in between by brokerBackoff, which is
// several times as long as the markers take. This affects only latency.
func (c *Session) awaitMarkers() {
	c.marked = true
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = []string{c.options.TransactionalID}
	for last := c.committed; !c.undescribed && time.Since(c.committed) < brokerBackoff; last = time.Now() {
		time.Sleep(markerPoll - time.Since(last))
		response, err := request.RequestWith(c.link.Context(), c.link.Client())
		var state kmsg.DescribeTransactionsResponseTransactionState
		if err == nil && len(response.TransactionStates) == 1 {
			state = response.TransactionStates[0]
			err = kerr.ErrorForCode(state.ErrorCode)
		}
		if state.State != "PrepareCommit" {
			c.undescribed = err != nil && !kerr.IsRetriable(err)
			return
		}
	}
}

// writeMarkers ends a transaction that includes the partitions but has no records. It
// uses the Kafka 3 protocol, in which the client adds its partitions itself and keeps
// its epoch.
func (c *Session) writeMarkers(partitions []broker.Partition, commit bool) error {
	if len(partitions) == 0 {
		return nil
	}
	c.options.Brokers.Log.Info("found an open transaction; ending it if it belongs to this stream",
		"topic", partitions[0].Topic, "partitions", len(partitions), "commit", commit)
	id, epoch, err := c.producer.identity()
	if err != nil {
		return err
	}
	client, err := c.link.NewClient(kgo.MaxVersions(kversion.V3_5_0()))
	if err != nil {
		return err
	}
	defer client.Close()

	add := kmsg.NewPtrAddPartitionsToTxnRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch = c.options.TransactionalID, id, epoch
	for _, p := range partitions {
		if last := len(add.Topics) - 1; last < 0 || add.Topics[last].Topic != p.Topic {
			add.Topics = append(add.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: p.Topic})
		}
		topic := &add.Topics[len(add.Topics)-1]
		topic.Partitions = append(topic.Partitions, p.Number)
	}
	if err := c.addPartitions(client, add); err != nil {
		return fmt.Errorf("joining an open transaction on topic %s: %w", partitions[0].Topic, err)
	}

	end := kmsg.NewPtrEndTxnRequest()
	end.TransactionalID, end.ProducerID, end.ProducerEpoch, end.Commit = c.options.TransactionalID, id, epoch, commit
	response, err := end.RequestWith(c.link.Context(), client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("ending an open transaction on topic %s: %w", partitions[0].Topic, err)
	}
	c.link.Progress()
	return nil
}

// addPartitions retries until the previous transaction's markers are written.
func (c *Session) addPartitions(client *kgo.Client, request *kmsg.AddPartitionsToTxnRequest) error {
	for tries := 0; ; tries++ {
		response, err := request.RequestWith(c.link.Context(), client)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != kerr.OperationNotAttempted.Code {
					err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
				}
			}
		}
		if !errors.Is(err, kerr.ConcurrentTransactions) {
			return err
		}
		if err := c.link.Pause(tries, err); err != nil {
			return err
		}
	}
}
