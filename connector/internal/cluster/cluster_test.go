package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/sinks/kafka"
)

func newBroker(t *testing.T, options ...kfake.Opt) (*kfake.Cluster, *kafka.Config) {
	t.Parallel()
	broker, err := kfake.NewCluster(append(options, kfake.NumBrokers(1))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	sink := kafka.NewConfig()
	sink.Brokers = broker.ListenAddrs()
	return broker, sink
}

func join(t *testing.T, streams ...Stream) {
	for i := range streams {
		if streams[i].Idle == nil {
			streams[i].Idle = func(error) {}
		}
	}
	done := make(chan error)
	go func() { done <- Run(t.Context(), "test", streams, slog.New(slog.NewTextHandler(t.Output(), nil))) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

// holding returns a Run that hands its guard over, and lasts.
func holding(guards chan<- Guard) func(context.Context, Guard) error {
	return func(ctx context.Context, guard Guard) error {
		guards <- guard
		<-ctx.Done()
		return nil
	}
}

// troubles returns an Idle that passes on the first trouble.
func troubles() (func(error), <-chan error) {
	first := make(chan error, 1)
	return func(err error) {
		if err != nil && len(first) == 0 {
			first <- err
		}
	}, first
}

func TestFailedStreamIsRetriedUnlessReplaced(t *testing.T) {
	_, sink := newBroker(t)
	failures, replacements := make(chan struct{}, 100), make(chan struct{}, 100)
	join(t, Stream{Name: "failing", Sink: sink, Run: func(context.Context, Guard) error {
		failures <- struct{}{}
		return errors.New("access denied")
	}}, Stream{Name: "replaced", Sink: sink, Run: func(context.Context, Guard) error {
		replacements <- struct{}{}
		return fmt.Errorf("sink kafka: %w", kafka.ErrReplaced)
	}})
	receive(t, replacements)
	for range 3 {
		receive(t, failures)
	}
	if runs := 1 + len(replacements); runs != 1 {
		t.Errorf("the replaced stream ran %d times", runs)
	}
}

func TestEvictedWorkerMayNotClaim(t *testing.T) {
	broker, sink := newBroker(t)
	guards := make(chan Guard, 100)
	idle, trouble := troubles()
	join(t, Stream{Name: "shop", Sink: sink, Run: holding(guards), Idle: idle})
	guard := receive(t, guards)

	var evicted atomic.Bool
	broker.ControlKey(kmsg.Heartbeat.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		response := request.ResponseKind().(*kmsg.HeartbeatResponse)
		response.ErrorCode = kerr.UnknownMemberID.Code
		return response, nil, evicted.Load()
	})
	err := guard(t.Context(), func(ctx context.Context) error {
		evicted.Store(true)
		receive(t, ctx.Done())
		return ctx.Err()
	})
	if !errors.Is(err, errLeaseOver) {
		t.Errorf("a claim that was under way ended with %v", err)
	}
	err = guard(t.Context(), func(context.Context) error { return errors.New("claimed") })
	if !errors.Is(err, kerr.UnknownMemberID) {
		t.Errorf("a new claim ended with %v", err)
	}
	if err := receive(t, trouble); !errors.Is(err, kerr.UnknownMemberID) {
		t.Errorf("the status says %v", err)
	}
}

func TestStreamWaitsForItsStateTopic(t *testing.T) {
	_, sink := newBroker(t)
	sink.CreateTopics, sink.StateTopic = false, "state"
	guards := make(chan Guard, 100)
	idle, trouble := troubles()
	join(t, Stream{Name: "shop", Sink: sink, Run: holding(guards), Idle: idle})
	if err := receive(t, trouble); !strings.Contains(err.Error(), "create_topics is off") {
		t.Errorf("the status says %v", err)
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(sink.Brokers...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact")}, "state"); err != nil {
		t.Fatal(err)
	}
	receive(t, guards)
}

func TestWorkerLogsInAsItsSinkDoes(t *testing.T) {
	_, sink := newBroker(t, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "millrace", "secret"))
	sink.SASL = kafka.SASL{Mechanism: "scram-sha-512", Username: "millrace", Password: "secret"}
	guards := make(chan Guard, 100)
	join(t, Stream{Name: "shop", Sink: sink, Run: holding(guards)})
	if err := receive(t, guards)(t.Context(), func(context.Context) error { return nil }); err != nil {
		t.Error(err)
	}
}
