package broker

import (
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// throttleReminder is the time between two log lines about throttling.
const throttleReminder = time.Minute

// Throttle sums up the time for which brokers have throttled a sink's clients. The
// zero value is ready, and it is safe for concurrent use.
type Throttle struct {
	mu            sync.Mutex
	total         time.Duration
	until, logged time.Time
}

// Total returns the time spent throttled. Overlapping pauses of several connections count once.
func (t *Throttle) Total() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.total
}

// add reports whether it is time for a log line.
func (t *Throttle) add(now time.Time, pause time.Duration) (remind bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := now.Add(pause); until.After(t.until) {
		t.total += min(pause, until.Sub(t.until))
		t.until = until
	}
	if now.Sub(t.logged) < throttleReminder {
		return false
	}
	t.logged = now
	return true
}

type throttleHook struct{ link *Link }

// OnBrokerThrottle implements kgo.HookBrokerThrottle. The client sends nothing on
// that connection until the pause is over.
func (h throttleHook) OnBrokerThrottle(from kgo.BrokerMetadata, pause time.Duration, _ bool) {
	now, options := time.Now(), &h.link.options
	h.link.excuse(now.Add(pause))
	if options.Throttle.add(now, pause) {
		options.Log.Warn("Kafka is throttling this client; delivery continues at the rate of its quota", "broker", from.Host, "pause", pause)
	}
}
