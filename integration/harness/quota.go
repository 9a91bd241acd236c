package harness

import (
	"context"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Quota is one of Kafka's client quotas.
type Quota string

// The quotas on bytes a second.
const (
	ProduceQuota Quota = "producer_byte_rate"
	FetchQuota   Quota = "consumer_byte_rate"
)

// clientID names the harness's own Kafka clients, which no quota slows down.
const clientID = "harness"

// SetQuota limits every client id except the harness's own, on each broker.
//
// A broker averages over eleven seconds, so it lets about ten seconds' worth of
// bytes through before it first throttles.
func (k *PrivateKafka) SetQuota(t testing.TB, quota Quota, bytesPerSecond int) {
	t.Helper()
	k.alterQuota(t, new(clientID), kadm.AlterClientQuotaOp{Key: string(quota), Value: math.MaxInt32})
	k.alterQuota(t, nil, kadm.AlterClientQuotaOp{Key: string(quota), Value: float64(bytesPerSecond)})
}

// RemoveQuota undoes SetQuota. A connection that is being throttled still waits out its delay.
func (k *PrivateKafka) RemoveQuota(t testing.TB, quota Quota) {
	t.Helper()
	k.alterQuota(t, nil, kadm.AlterClientQuotaOp{Key: string(quota), Remove: true})
}

// alterQuota returns once a broker describes the change. A nil client is the default for all.
func (k *PrivateKafka) alterQuota(t testing.TB, client *string, op kadm.AlterClientQuotaOp) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	connection, err := k.newClient()
	must(t, err)
	defer connection.Close()
	admin := kadm.NewClient(connection)

	const entityType = "client-id"
	altered, err := admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: entityType, Name: client}},
		Ops:    []kadm.AlterClientQuotaOp{op},
	}})
	must(t, err)
	must(t, altered[0].Err)

	filter := kadm.DescribeClientQuotaComponent{Type: entityType, MatchName: client}
	if client == nil {
		filter.MatchType = kmsg.QuotasMatchTypeDefault
	}
	Eventually(t, "the quota to change", func() bool {
		described, err := admin.DescribeClientQuotas(ctx, true, []kadm.DescribeClientQuotaComponent{filter})
		var inForce float64 // zero without a quota, as in an op that removes one
		for _, entity := range described {
			for _, value := range entity.Values {
				if value.Key == op.Key {
					inForce = value.Value
				}
			}
		}
		return err == nil && inForce == op.Value
	})
}
