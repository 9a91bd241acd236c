package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Guard runs work, and cancels its context before another worker can own the stream.
type Guard = func(ctx context.Context, work func(context.Context) error) error

// leaseTerm is how long a heartbeat response is trusted, counted from when the request was sent.
const leaseTerm = sessionTimeout - 2*heartbeat

var errLeaseOver = errors.New("the group coordinator has stopped confirming that this worker owns the stream")

// lease protects against a worker that was frozen. On waking, that worker could claim a stream
// before its client learns that the stream was reassigned, which would fence the new owner.
type lease struct {
	client *kgo.Client
	group  string
}

func (l lease) guard(ctx context.Context, work func(context.Context) error) error {
	until, err := l.renew(ctx)
	if err != nil {
		return fmt.Errorf("asking the group coordinator whether this worker still owns the stream: %w", err)
	}
	if !time.Now().Before(until) {
		return errLeaseOver
	}
	var renewer sync.WaitGroup
	defer renewer.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	expiry := time.AfterFunc(time.Until(until), func() { cancel(errLeaseOver) })
	renewer.Go(func() {
		defer expiry.Stop()
		for pause(ctx, heartbeat) {
			if until, err := l.renew(ctx); err == nil {
				expiry.Reset(time.Until(until))
			}
		}
	})
	err = work(ctx)
	if errors.Is(err, context.Canceled) {
		return context.Cause(ctx)
	}
	return err
}

// renew sends its own heartbeat, because the client does not expose the results of its heartbeats.
// In a cooperative group, a member keeps its streams during a rebalance.
func (l lease) renew(ctx context.Context) (until time.Time, err error) {
	until = time.Now().Add(leaseTerm)
	request := kmsg.NewPtrHeartbeatRequest()
	request.Group = l.group
	request.MemberID, request.Generation = l.client.GroupMetadata()
	response, err := request.RequestWith(ctx, l.client)
	if err == nil && response.ErrorCode != kerr.RebalanceInProgress.Code {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	return until, err
}
