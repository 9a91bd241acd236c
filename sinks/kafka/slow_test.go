package kafka

import (
	"context"
	"encoding/base64"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestSlowProgressIsNoTimeout(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.Compression = "none"
		p := r.start().upTo(1).send()
		r.bytesPerSecond.Store(2 << 20) // three times send_timeout for the record
		p.insert(orders, strings.Repeat("x", 30<<20)).send()
		if p.Counts().Failures > 0 {
			t.Error("an attempt timed out while its bytes were being written")
		}
	})
}

// noise returns text that does not compress.
func noise(size int) string {
	data := make([]byte, size*3/4)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func TestThinLinkDeliversABacklog(t *testing.T) {
	for name, test := range map[string]struct{ rate, rows, rowSize, failures int }{
		"256 KB/s":                          {256_000, 600, 10_000, 0},
		"too thin for the first window":     {20_000, 60, 10_000, 1},
		"one record longer than the window": {100_000, 1, 3_000_000, 1},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newRig(t)
				r.config.Compression, r.config.MaxTryTimes = "none", 3
				r.bytesPerSecond.Store(int64(test.rate))
				p, note := r.start(), noise(test.rowSize)
				for range test.rows {
					p.insert(orders, note)
				}
				if failures := p.sendDirectly().Counts().Failures; failures > uint64(test.failures) {
					t.Errorf("%d attempts failed, want at most %d", failures, test.failures)
				}
				if limit, carried := p.BatchLimit(), int64(test.rate)*5; limit < carried/2 || limit > carried*2 {
					t.Errorf("batches are limited to %d bytes, and the link carries %d in send_timeout", limit, carried)
				}

				reader, err := r.config.NewReader(r.env)
				must(t, err)
				rows := 0
				_, err = reader.Read(t.Context(), ordersTopic, nil, func(*Message) error { rows++; return nil })
				must(t, err)
				if rows != test.rows {
					t.Errorf("%d rows were read back over that link", rows)
				}

				r.bytesPerSecond.Store(0)
				for range 12 {
					p.insert(orders, note).send()
				}
				if limit := p.BatchLimit(); limit != 0 {
					t.Errorf("on a fast link batches are still limited to %d bytes", limit)
				}
			})
		})
	}
}

// The in-process broker keeps the first timeout: TestCommitOutlastsTheTransactionTimeout sees the commit through.
func TestCommitThatTimedOutGetsLongerUpToTheBrokersLimit(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t, kfake.BrokerConfigs(map[string]string{"transaction.max.timeout.ms": "150000"}))
		r.config.Compression, r.config.Fallback.MaxSize = "none", 0
		asked := make(chan int32, 100)
		r.ControlKey(kmsg.InitProducerID.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			r.KeepControl()
			asked <- request.(*kmsg.InitProducerIDRequest).TransactionTimeoutMillis / 1000
			return nil, nil, false
		})
		r.bytesPerSecond.Store(100_000)
		p := r.start()
		for range 700 {
			p.insert(orders, noise(10_000))
		}
		_, wait := p.blocked()
		if got := []int32{<-asked, <-asked, <-asked}; !slices.Equal(got, []int32{60, 240, 120}) {
			t.Errorf("the timeouts were %v seconds", got)
		}
		r.bytesPerSecond.Store(0)
		wait()
		r.expectUpTo(700)
	})
}

func TestLinkThatBecomesThinIsNoOutage(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.Compression, r.config.MaxTryTimes = "none", 3
		p := r.start().insert(orders, noise(1<<20)).send()
		r.bytesPerSecond.Store(256_000)
		for range 600 {
			p.insert(orders, noise(10_000))
		}
		p.sendDirectly()
		r.bytesPerSecond.Store(0)
		r.expectUpTo(601)
	})
}

func TestThrottledFetchIsMadeAgain(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.start().upTo(2).send().stop()
		const pause = 20 * time.Second
		r.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			response := request.ResponseKind().(*kmsg.FetchResponse)
			response.ThrottleMillis = int32(pause.Milliseconds())
			return response, nil, true
		})
		if p := r.startElsewhere(); p.next != 3 || p.Counts().Failures > 0 || p.Throttled() != pause {
			t.Errorf("the stream resumes at %d after %d failures and %v of throttling", p.next, p.Counts().Failures, p.Throttled())
		}
	})
}

func TestASlowStartReadsTheStateTopicOnce(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.start().upTo(2).send().stop()
		var fromStart atomic.Int32
		r.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			r.KeepControl()
			if request.(*kmsg.FetchRequest).Topics[0].Partitions[0].FetchOffset > 0 || fromStart.Add(1) > 1 {
				return nil, nil, false
			}
			response := request.ResponseKind().(*kmsg.FetchResponse)
			response.ThrottleMillis = 20_000
			return response, nil, true
		})
		r.startElsewhere().stop()
		if got := fromStart.Load(); got != 2 {
			t.Errorf("%d fetches began at the topic's start, want the throttled one and its repeat", got)
		}
	})
}

func TestWriteThatABrokerHoldsEndsWithItsContext(t *testing.T) {
	for name, write := range map[string]func(context.Context, *process) error{
		"claim":   func(ctx context.Context, p *process) error { _, err := p.Start(ctx); return err },
		"request": func(ctx context.Context, p *process) error { return p.Post(ctx, "a", []byte("body")) },
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newRig(t)
				ctx, cancel := context.WithCancel(t.Context())
				var cancelled time.Time
				r.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
					cancelled = time.Now()
					cancel()
					return nil, nil, true // no answer
				})
				if err := write(ctx, r.newProcess()); !errors.Is(err, context.Canceled) || time.Since(cancelled) > time.Second {
					t.Errorf("it returned %v after %v", err, time.Since(cancelled))
				}
			})
		})
	}
}
