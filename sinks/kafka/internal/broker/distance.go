package broker

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// RoundTrip returns the shortest broker response time seen, or 0 before the first response.
func (l *Link) RoundTrip() time.Duration { return time.Duration(l.roundTrip.Load()) }

type distanceHook struct{ link *Link }

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (h distanceHook) OnBrokerE2E(_ kgo.BrokerMetadata, _ int16, request kgo.BrokerE2E) {
	if took, least := request.DurationE2E(), h.link.RoundTrip(); request.Err() == nil && (least == 0 || took < least) {
		h.link.roundTrip.Store(int64(took))
	}
}
