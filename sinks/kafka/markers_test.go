package kafka

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestCommitsDoNotDependOnTheCoordinatorsDescription(t *testing.T) {
	for name, answer := range map[string]*kmsg.DescribeTransactionsResponseTransactionState{
		"never complete":  {State: "PrepareCommit"},
		"not allowed":     {ErrorCode: kerr.TransactionalIDAuthorizationFailed.Code},
		"loading":         {ErrorCode: kerr.CoordinatorLoadInProgress.Code},
		"connection lost": nil,
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newRig(t)
				r.ControlKey(kmsg.DescribeTransactions.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
					r.KeepControl()
					if answer == nil {
						return nil, errors.New("dropped"), true
					}
					response, state := request.ResponseKind().(*kmsg.DescribeTransactionsResponse), *answer
					state.TransactionalID = request.(*kmsg.DescribeTransactionsRequest).TransactionalIDs[0]
					response.TransactionStates = append(response.TransactionStates, state)
					return response, nil, true
				})
				p := r.start()
				for n := 1; n <= 10; n++ {
					p.upTo(n).send()
				}
				if failures := p.Counts().Failures; failures > 0 {
					t.Errorf("%d attempts failed", failures)
				}
				r.expectUpTo(10)
			})
		})
	}
}
