package kafka

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func (p *process) hasRequests(ids ...string) bool {
	return slices.Equal(slices.Sorted(maps.Keys(p.Requests())), ids)
}

func TestRequestWaitsForTheFirstStart(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		visitor := r.newProcess()
		must(t, visitor.Post(t.Context(), "none", nil))
		must(t, visitor.Post(t.Context(), "a", []byte("body")))
		must(t, visitor.Post(t.Context(), "b", []byte("gone")))
		must(t, visitor.Post(t.Context(), "b", nil))
		progress, err := visitor.Inspect(t.Context())
		must(t, err)
		if progress.Checkpoint != nil || !visitor.hasRequests("a") {
			t.Errorf("Inspect found %+v and %q", progress, visitor.Requests())
		}
		if p := r.start(); !p.hasRequests("a") || string(p.Requests()["a"]) != "body" {
			t.Errorf("Start found %q", p.Requests())
		}
	})
}

func TestRequestReachesARunningStream(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		p := r.start().upTo(1).send()
		must(t, r.newProcess().Post(t.Context(), "a", []byte("body")))
		p.upTo(2).send()
		eventually(t, "the request", func() bool { return p.hasRequests("a") })
		must(t, p.Post(t.Context(), "a", nil))
		eventually(t, "its removal", func() bool { return p.hasRequests() })
		p.upTo(3).send()
		if p.Counts().Failures > 0 {
			t.Error("the requests disturbed the stream")
		}
		r.expectUpTo(3)
	})
}

func TestRequestIsSeenBehindAnOpenTransaction(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.start().upTo(1).send().stop()
		crashed := r.client(kgo.TransactionalID("millrace.s.kafka"))
		defer crashed.Close()
		must(t, crashed.BeginTransaction())
		must(t, crashed.ProduceSync(t.Context(), &kgo.Record{Topic: stateTopic, Key: []byte("checkpoint"), Value: []byte("torn")}).FirstErr())

		visitor := r.newProcess()
		must(t, visitor.Post(t.Context(), "a", []byte("body")))
		_, err := visitor.Inspect(t.Context())
		must(t, err)
		if !visitor.hasRequests("a") || !r.start().hasRequests("a") {
			t.Error("the request is hidden")
		}
	})
}

func TestRequestArrivesAfterAStartWithoutKafka(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		r.start().upTo(1).send().stop()
		must(t, r.newProcess().Post(t.Context(), "a", []byte("body")))
		r.freeze()
		p := r.start()
		expectError(t, p.Post(t.Context(), "b", nil), "send_timeout")
		r.thaw()
		eventually(t, "the request", func() bool { return p.hasRequests("a") })
	})
}
