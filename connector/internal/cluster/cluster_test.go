package cluster

import (
	"context"
	"errors"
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

func join(t *testing.T, streams ...Stream) *Member {
	member := NewMember(t.Context(), "test", slog.New(slog.NewTextHandler(t.Output(), nil)))
	t.Cleanup(member.Leave)
	offer(t, member, streams...)
	return member
}

func offer(t *testing.T, member *Member, streams ...Stream) {
	for i := range streams {
		s := &streams[i]
		if s.Idle == nil {
			s.Idle = func(error) {}
		}
		var err error
		if s.Topic, err = s.Sink.StateTopicOf(s.Name); err != nil {
			t.Fatal(err)
		}
	}
	member.Offer(streams)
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

// holding returns a Run that sends its guard to the channel, and keeps running.
func holding(guards chan<- Guard) func(context.Context, Guard) {
	return func(ctx context.Context, guard Guard) {
		guards <- guard
		<-ctx.Done()
	}
}

// troubles returns an Idle that forwards the first error.
func troubles() (func(error), <-chan error) {
	first := make(chan error, 1)
	return func(err error) {
		if err != nil && len(first) == 0 {
			first <- err
		}
	}, first
}

func TestStreamsAreReplacedWhileOthersRun(t *testing.T) {
	_, sink := newBroker(t)
	events := make(chan string, 100)
	stream := func(name, version string) Stream {
		return Stream{Name: name, Sink: sink, Run: func(ctx context.Context, _ Guard) {
			events <- "start " + name + version
			<-ctx.Done()
			events <- "stop " + name + version
		}}
	}
	expect := func(want ...string) {
		t.Helper()
		for _, event := range want {
			if got := receive(t, events); got != event {
				t.Fatalf("%s, and not %s", got, event)
			}
		}
	}
	a := join(t, stream("old", ""))
	expect("start old")
	a.Withdraw([]string{"old"}) // its only one
	offer(t, a, stream("kept", ""))
	expect("stop old", "start kept")
	offer(t, a, stream("shop", "1"))
	expect("start shop1")
	a.Withdraw([]string{"shop"})
	offer(t, a, stream("shop", "2"))
	expect("stop shop1", "start shop2")

	a.Withdraw([]string{"shop"})
	offer(t, a)
	offer(t, a, stream("shop", "3")) // perhaps before the group has heard
	expect("stop shop2", "start shop3")
}

func TestWithdrawnStreamGoesToAnotherWorker(t *testing.T) {
	_, sink := newBroker(t)
	first, second := make(chan Guard, 100), make(chan Guard, 100)
	a := join(t, Stream{Name: "shop", Sink: sink, Run: holding(first)}, Stream{Name: "kept", Sink: sink, Run: holding(first)})
	receive(t, first)
	receive(t, first)
	a.Withdraw([]string{"shop"})
	offer(t, a)
	join(t, Stream{Name: "shop", Sink: sink, Run: holding(second)})
	receive(t, second)
	if len(first) > 0 {
		t.Error("the stream that stayed was started again")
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
