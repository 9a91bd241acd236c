package monitor

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// fakeSender has a fallback, which holds what follows backlog.
type fakeSender struct {
	backlog *change.Checkpoint
	mode    string
	err     error
	counts  sinks.Counts
}

func (f *fakeSender) Name() string                        { return "out" }
func (f *fakeSender) Mode() string                        { return f.mode }
func (f *fakeSender) Err() error                          { return f.err }
func (f *fakeSender) Counts() sinks.Counts                { return f.counts }
func (f *fakeSender) FallbackSize() int64                 { return 0 }
func (f *fakeSender) Backlog() (*change.Checkpoint, bool) { return f.backlog, f.backlog != nil }

func configOf(name string, sender *fakeSender) StreamConfig {
	return StreamConfig{Name: name, Stats: &pipeline.Stats{}, Workers: 2, Sinks: []SinkConfig{{Sender: sender}}, Log: slog.New(slog.DiscardHandler)}
}

// rig plays a source and one sink on a simulated clock.
type rig struct {
	*testing.T
	*Stream
	sink   *Sink
	sender fakeSender
	end    *change.Checkpoint
}

// withRig starts on a source whose last commit, a day ago, has been delivered.
func withRig(t *testing.T, name string, test func(r *rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{T: t, end: &change.Checkpoint{Server: "a", Position: change.Position{File: "binlog.000001"}, Time: time.Now().Add(-24 * time.Hour)}}
			r.Stream = newStream(configOf("s", &r.sender))
			r.sink, r.source.Connected, r.facts = r.Sinks[0], true, facts{retention: time.Hour, known: true}
			r.sink.Started(r.end)
			test(r)
		})
	})
}

// commit logs a transaction whose timestamp is off by some time.
func (r *rig) commit(off time.Duration) *change.Batch {
	end := *r.end
	end.Position.Offset, end.Time = end.Position.Offset+100, time.Now().Add(off)
	r.end = &end
	return &change.Batch{Checkpoint: r.end, Records: []change.Record{{Op: change.Insert, Tx: &change.Transaction{Time: end.Time}}}}
}

func (r *rig) wait(seconds int) {
	for range seconds {
		time.Sleep(time.Second)
		r.sight(&sighting{r.end, time.Now()})
	}
}

func (r *rig) send(batch *change.Batch) {
	r.sink.Sending(batch)
	r.sink.Sent(batch)
}

func (r *rig) expect(lag float64, state State) StreamStatus {
	r.Helper()
	status := r.status(false)
	if status.Lag != lag || status.Sinks[0].State != state {
		r.Errorf("the sink is %s and %v s behind, want %s and %v s", status.Sinks[0].State, status.Lag, state, lag)
	}
	return status
}

func TestLag(t *testing.T) {
	withRig(t, "idle", func(r *rig) {
		r.expect(0, delivering)
		r.wait(100)
		r.send(r.commit(0))
		r.wait(100)
		r.expect(0, delivering)
	})
	withRig(t, "a start does not count the idle day", func(r *rig) {
		r.commit(0)
		r.wait(1)
		r.expect(1, delivering)
	})
	withRig(t, "committed and not yet read", func(r *rig) {
		r.send(r.commit(0))
		r.wait(100)
		r.commit(0)
		r.wait(20)
		if got := r.expect(20, delivering).Bottleneck; got != "receive" {
			r.Errorf("the bottleneck is %q", got)
		}
	})
	withRig(t, "a backlog", func(r *rig) {
		first, second := r.commit(-time.Hour), r.commit(-time.Minute)
		r.wait(1)
		r.sink.Sending(first)
		r.expect(3601, delivering)
		r.sink.Sent(first)
		r.send(&change.Batch{Checkpoint: first.Checkpoint, Records: []change.Record{{Op: change.Read, Tx: &change.Transaction{Time: time.Now()}}}})
		r.sink.Sending(second)
		r.expect(61, delivering)
		r.sink.Sent(second)
		r.expect(0, delivering)
	})
	for _, off := range []time.Duration{0, time.Hour, -1000 * time.Hour} {
		withRig(t, "stuck on a timestamp off by "+off.String(), func(r *rig) {
			r.wait(100)
			r.sink.Sending(r.commit(off))
			r.wait(10)
			r.sender.counts.Failures++
			r.expect(10, retrying)
			r.wait(60)
			if status := r.expect(70, stuck); status.Ready || status.Bottleneck != "store" || *status.Source.Headroom != 3530 {
				r.Errorf("ready %v, bottleneck %q, headroom %v", status.Ready, status.Bottleneck, *status.Source.Headroom)
			}
		})
	}
	withRig(t, "stuck on snapshot rows", func(r *rig) {
		r.wait(100)
		r.sink.Sending(&change.Batch{Records: []change.Record{{Op: change.Read, Tx: &change.Transaction{Time: r.end.Time}}}})
		r.wait(30)
		r.expect(30, delivering)
	})
	withRig(t, "the fallback", func(r *rig) {
		r.wait(100)
		before, first := r.end, r.commit(0)
		r.sink.Sending(first)
		r.sender.backlog, r.sender.err, r.sender.mode = before, errors.New("away"), "spooling"
		r.sink.Sent(first)
		r.wait(30)
		second := r.commit(0)
		r.send(second)
		r.send(r.commit(0))
		r.wait(10)
		status := r.expect(40, diverting)
		if status.Ready || status.Sinks[0].Fallback.Age != 40 || *status.Source.Headroom != 3600 {
			r.Errorf("ready %v, age %v, headroom %v", status.Ready, status.Sinks[0].Fallback.Age, *status.Source.Headroom)
		}
		r.sender.backlog, r.sender.err, r.sender.mode = second.Checkpoint, nil, "draining"
		r.expect(10, draining)
		r.sender.backlog, r.sender.mode = nil, "direct"
		if status := r.expect(0, delivering); !status.Ready || status.LastError.Message != "sink out: away" {
			r.Errorf("ready %v, last error %v", status.Ready, status.LastError)
		}
	})
	withRig(t, "the source is unavailable", func(r *rig) {
		r.wait(100)
		r.Lost(errors.New("gone"))
		r.Lost(errors.New("still gone"))
		time.Sleep(time.Minute)
		if status := r.expect(60, delivering); status.State != sourceAway || status.Source.Outages != 1 {
			r.Errorf("%s after %d outages", status.State, status.Source.Outages)
		}
	})
	withRig(t, "the source's clock is slow", func(r *rig) {
		r.facts.skew = -time.Minute
		batch := r.commit(-time.Minute - 5*time.Second)
		r.sink.Sending(batch)
		r.expect(5, delivering)
	})
}

func TestBottleneck(t *testing.T) {
	for want, stages := range map[string][]StageStatus{
		"":       {{Busy: 0.1}, {Busy: 0.1}, {Busy: 0.2}, {Busy: 1}},
		"parse":  {{Blocked: 0.7}, {Busy: 1}, {Busy: 0.2}, {Busy: 1}},
		"decode": {{Blocked: 0.7}, {Blocked: 0.6}, {Busy: 0.95}, {Busy: 1}},
		"store":  {{Blocked: 0.7}, {Blocked: 0.6}, {Busy: 0.3}, {Busy: 1}},
	} {
		if got := bottleneck(&StreamStatus{Source: SourceStatus{Connected: true}, Stages: stages}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRatesAndHistory(t *testing.T) {
	withRig(t, "a steady load that stops", func(r *rig) {
		for range historySamples + 50 {
			r.config.Stats.Decode.Busy.Add(int64(time.Second))
			r.config.Stats.Bytes.Add(500)
			r.wait(1)
			r.update(r.sample)
		}
		status := r.status(true)
		if status.Source.ByteRate != 500 || status.Stages[decode].Busy != 0.5 || len(status.History.Lag) != historySamples {
			r.Errorf("%v bytes/s, %v busy, %d samples", status.Source.ByteRate, status.Stages[decode].Busy, len(status.History.Lag))
		}
		r.Stream.end(errors.New("broken"))
		if got := r.status(false).Source.ByteRate; got != 0 {
			r.Errorf("%v bytes/s after the end", got)
		}
	})
}
