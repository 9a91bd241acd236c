package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// brokerBackoff is the default of add.partitions.to.txn.retry.backoff.ms.
	brokerBackoff = 20 * time.Millisecond
	markerPoll    = 500 * time.Microsecond
	// slowToPrepare records take as long to compress as markers take to be written.
	slowToPrepare = 4000
)

// awaitMarkers spares a transaction the brokers' backoff. A commit returns before
// its markers are written, and Kafka 4 holds records that come meanwhile for
// brokerBackoff, several times as long as the markers need. Only latency depends on it.
func (c *session) awaitMarkers() {
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = []string{c.transactionalID}
	for last := c.committed; !c.undescribed && time.Since(c.committed) < brokerBackoff; last = time.Now() {
		time.Sleep(markerPoll - time.Since(last))
		response, err := request.RequestWith(c.ctx, c.client)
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
