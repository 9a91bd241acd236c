package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/cuts"
)

const cutsTopic = "s.cuts"

var items = table("shop", "items")

func (r *rig) withCuts() *rig {
	r.config.Cuts = &CutsConfig{}
	r.env.TablesAt = func(*change.Checkpoint) []change.TableName {
		return []change.TableName{orders.TableName, items.TableName}
	}
	return r
}

// sendDue lets a cut fall due, and sends a batch whose last commit is of that moment.
func (p *process) sendDue(edits ...func(*change.Checkpoint)) *process {
	p.t.Helper()
	time.Sleep(time.Second)
	p.edit = func(c *change.Checkpoint) {
		c.Time = time.Now().Add(-time.Millisecond)
		for _, edit := range edits {
			edit(c)
		}
	}
	return p.send()
}

func inside(c *change.Checkpoint)   { c.Partial = &change.Partial{Position: c.Position} }
func caughtUp(c *change.Checkpoint) { c.CaughtUp = time.Now() }

func (r *rig) cuts() (all []*cuts.Cut) {
	r.t.Helper()
	for _, record := range r.read(cutsTopic) {
		cut, err := cuts.Parse(record.Value)
		must(r.t, err)
		all = append(all, cut)
	}
	return all
}

// expectCuts checks each cut as POSITION:RECORDS, where those are all that precede its offsets.
func (r *rig) expectCuts(want string) {
	r.t.Helper()
	var got []string
	for _, cut := range r.cuts() {
		count := 0
		for topic, ends := range cut.Offsets {
			count += len(slices.DeleteFunc(r.read(topic), func(r *kgo.Record) bool { return r.Offset >= ends[r.Partition] }))
		}
		got = append(got, fmt.Sprintf("%d:%d", cut.Pos, count))
	}
	if strings.Join(got, " ") != want {
		r.t.Fatalf("the cuts are %v, want %s", got, want)
	}
}

func TestCutsLieBetweenTransactions(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t).withCuts()
		r.config.Partitions = 3
		p := r.start().insert(items, "").sendDue()
		p.upTo(3).send() // too soon
		p.upTo(200).sendDue(inside).upTo(400).sendDue()
		r.expectCuts("2:1 401:400")

		r.loseCommitReply(func() {})
		p.upTo(401).sendDue().flush().stop()
		p = r.startElsewhere().upTo(402).sendDue()
		r.expectCuts("2:1 401:400 402:401 403:402")

		r.freeze()
		p.upTo(403).sendDue().upTo(404).sendDue(inside).upTo(405).sendDue()
		r.thaw()
		p.flush()
		all := r.cuts()
		if last := all[len(all)-1]; last.Pos != 406 || slices.ContainsFunc(all, func(c *cuts.Cut) bool { return c.Pos == 405 }) {
			t.Errorf("the fallback has ended with the cut %+v", last)
		}
	})
}

func TestCutThatNoBatchFollows(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t).withCuts()
		p := r.start().upTo(1).sendDue().upTo(2).send()
		time.Sleep(time.Minute)
		r.expectCuts("2:1 3:2")
		p.upTo(3).sendDue().upTo(4).send().flush().flush()
		r.expectCuts("2:1 3:2 4:3 5:4")

		// A process that has been replaced writes none.
		p.upTo(5).send()
		r.startElsewhere()
		time.Sleep(time.Minute)
		r.expectCuts("2:1 3:2 4:3 5:4")
	})
}

func TestNoCutsWhileChangesAreRepeated(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t).withCuts()
		r.start().upTo(3).sendDue(caughtUp).stop()
		rewind := func() *process {
			r.config.Cuts = nil // as for a command that is given flags
			p := r.start()
			p.next = 2
			p.sendDue().stop()
			return r.withCuts().start()
		}
		rewind().upTo(2).sendDue().upTo(3).sendDue().stop()
		r.expectCuts("4:3 4:5")

		// After a reset the binlog ends earlier.
		rewind().sendDue().upTo(2).sendDue(caughtUp)
		r.expectCuts("4:3 4:5 3:6")
	})
}

func TestCutsAfterARestore(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t).withCuts()
		r.start().insert(items, "").upTo(2).sendDue(caughtUp).stop()
		_, err := r.admin().DeleteTopic(t.Context(), stateTopic)
		must(t, err)
		p := r.newProcess()
		restored, err := p.Restorable(t.Context())
		must(t, err)
		must(t, p.Restore(t.Context(), restored))
		must(t, p.start())
		p.upTo(3).sendDue().upTo(4).sendDue(caughtUp)
		r.expectCuts("3:2 5:4")
	})
}

func TestCutsTopic(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t).withCuts()
		r.config.Partitions = 3
		p := r.start().upTo(1).sendDue()
		if count := len(r.PartitionInfos(cutsTopic)); count != 1 {
			t.Errorf("it has %d partitions", count)
		}
		// No change is lost with it, so the stream goes on.
		_, err := r.admin().DeleteTopic(t.Context(), cutsTopic)
		must(t, err)
		p.upTo(2).sendDue().flush().stop()
		r.expectCuts("3:2")

		r.config.CreateTopics, r.config.Cuts.Topic = false, "other"
		cause, wait := r.start().blocked()
		expectError(t, cause, "cuts topic other does not exist")
		_, err = r.admin().CreateTopic(t.Context(), 1, 1, nil, "other")
		must(t, err)
		wait()
	})
}

func TestCutsConfig(t *testing.T) {
	for words, edit := range map[string]func(*Config){
		"exactly-once":      func(c *Config) { c.Delivery = atLeastOnce },
		"can_miss_event":    func(c *Config) { c.CanMissEvent = true },
		"on_oversize":       func(c *Config) { c.OnOversize = oversizeMiss },
		"cuts.every":        func(c *Config) { c.Cuts.Every = time.Microsecond },
		"covers all tables": func(c *Config) { c.Cuts.Topic = "cuts.{table}" },
		"stream.ddl would":  func(c *Config) { c.Cuts.Topic = "{name}.ddl" },
		"stream.cuts would": func(c *Config) { c.Topic = "{name}_cuts" },
	} {
		config := NewConfig()
		config.Brokers, config.Cuts = []string{"localhost:9092"}, &CutsConfig{}
		must(t, config.Validate())
		edit(config)
		expectError(t, config.Validate(), words)
	}
}

func TestFindingACutByTime(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		r := newRig(t).withCuts()
		reader, err := r.config.NewReader(r.env)
		must(t, err)
		_, err = reader.Cut(t.Context(), time.Time{})
		expectStop(t, err, ErrNoCut)
		p := r.start()
		for range 9 {
			p.insert(orders, "").sendDue()
		}
		for _, want := range r.cuts() {
			for _, at := range []time.Time{want.Time().Add(-999500 * time.Microsecond), want.Time()} {
				if cut, err := reader.Cut(t.Context(), at); err != nil || cut.Pos != want.Pos {
					t.Errorf("at %v: got %+v and %v, want %+v", at, cut, err, want)
				}
			}
		}
		if cut, err := reader.Cut(t.Context(), time.Time{}); err != nil || cut.Pos != 10 {
			t.Errorf("the newest is %+v, with %v", cut, err)
		}
		_, err = reader.Cut(t.Context(), time.Now())
		expectStop(t, err, ErrNoCut)
	})
}

func (r *rig) newCutsReader(options cuts.Options) *cuts.Reader {
	options.Topic = cutsTopic
	reader, err := cuts.NewReader(options, kgo.SeedBrokers(r.ListenAddrs()...), kgo.Dialer(r.DialContext), kgo.DisableClientMetrics())
	must(r.t, err)
	r.t.Cleanup(reader.Close)
	return reader
}

func expectStep(t *testing.T, reader *cuts.Reader, pos uint64, records int) *cuts.Cut {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cut, err := reader.Next(ctx, func(*kgo.Record) error { records--; return nil })
	if err != nil || cut.Pos != pos || records != 0 {
		t.Fatalf("got %+v and %v with %d records missing, want the cut at %d", cut, err, records, pos)
	}
	return cut
}

func TestReadingFromCutToCut(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		r := newRig(t).withCuts()
		r.config.Partitions = 2
		// The second step is more than a partition may read ahead.
		p := r.start().upTo(5).sendDue().upTo(5000).sendDue(inside).insert(items, "").sendDue().upTo(5003).sendDue()
		reader := r.newCutsReader(cuts.Options{})
		expectStep(t, reader, 6, 5)
		refusal := errors.New("not now")
		if _, err := reader.Next(t.Context(), func(*kgo.Record) error { return refusal }); !errors.Is(err, refusal) {
			t.Fatalf("got %v", err)
		}
		second := expectStep(t, reader, 5002, 4996)
		expectStep(t, reader, 5004, 2)
		expectStep(t, r.newCutsReader(cuts.Options{After: second}), 5004, 2)

		// A cut as stored in its topic does not include its own offset.
		resumed := r.newCutsReader(cuts.Options{After: r.cuts()[1], Wanted: func(topic string) bool { return topic != ordersTopic }})
		expectStep(t, resumed, 5002, 0)
		expectStep(t, resumed, 5004, 0)

		ends, err := r.admin().ListEndOffsets(t.Context(), ordersTopic)
		must(t, err)
		_, err = r.admin().DeleteRecords(t.Context(), ends.Offsets())
		must(t, err)
		_, err = r.newCutsReader(cuts.Options{After: second}).Next(t.Context(), nil)
		expectError(t, err, ordersTopic, "OFFSET_OUT_OF_RANGE")
		done := make(chan struct{})
		go func() { defer close(done); p.sendDue() }()
		expectStep(t, r.newCutsReader(cuts.Options{SkipOld: true}), 5004, 1)
		<-done
	})
}

func TestTail(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		r := newRig(t).withCuts()
		r.config.Partitions, r.config.Topic, r.config.Heartbeat.Every = 3, "all", time.Second
		p := r.start().insert(items, "")
		for n := range 10 {
			p.upTo(10 * (n + 1)).sendDue()
		}
		p.encode(&change.Event{Op: change.Heartbeat}).send()
		reader, err := r.config.NewReader(r.env)
		must(t, err)
		tail := func(options TailOptions, then func(ids []int) error) (ids []int) {
			err := reader.Tail(t.Context(), options, func(line *TailLine) error {
				var id int
				_, err := fmt.Sscanf(line.Text, "id=%d ", &id)
				ids = append(ids, id)
				return errors.Join(err, then(ids))
			})
			if !errors.Is(err, errEnough) {
				must(t, err)
			}
			return ids
		}
		goOn := func([]int) error { return nil }
		if got := tail(TailOptions{Last: 12}, goOn); len(got) != 12 || got[0] != 89 || !slices.IsSorted(got) {
			t.Errorf("the last 12 are %v", got)
		}
		if got := tail(TailOptions{Last: -1}, goOn); len(got) != 100 || !slices.IsSorted(got) {
			t.Errorf("all are %v", got)
		}
		ofItems := func(name change.TableName) bool { return name == items.TableName }
		got := tail(TailOptions{Tables: ofItems, Last: 5, Follow: true}, func(ids []int) error {
			if len(ids) > 1 {
				return errEnough
			}
			p.upTo(101).insert(items, "").send()
			return nil
		})
		if !slices.Equal(got, []int{1, 102}) {
			t.Errorf("the items are %v", got)
		}
	})
}

func TestCheckWarnsOfCompactionThatOvertakesCuts(t *testing.T) {
	simulatedOnce(t, func(t *testing.T) {
		r := newRig(t).withCuts()
		r.config.TopicGroups = []TopicGroup{
			{Include: []string{`.*items`}, TopicConfig: map[string]string{"cleanup.policy": "compact", "min.compaction.lag.ms": "60000"}},
			{Include: []string{`.*`}, TopicConfig: map[string]string{"cleanup.policy": "compact"}},
		}
		check := func(when string) {
			warnings := fmt.Sprint(r.newProcess().Check(t.Context(), []*change.Table{orders, items}).At(sinks.LevelWarning))
			if !strings.Contains(warnings, "is written, in "+ordersTopic+" ") {
				t.Errorf("%s: got %s", when, warnings)
			}
		}
		check("before the topics exist")
		r.start().upTo(1).insert(items, "").send().stop()
		r.config.TopicGroups = nil
		check("once they exist")
	})
}
