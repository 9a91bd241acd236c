package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/sinktest"
)

var deliveries = []string{exactlyOnce, atLeastOnce}

func TestConformance(t *testing.T) {
	for _, delivery := range deliveries {
		t.Run(delivery, func(t *testing.T) {
			sinktest.Run(t, func(t *testing.T) sinktest.Destination {
				r := newRig(t)
				r.config.Delivery, r.config.Partitions = delivery, 3
				return sinktest.Destination{
					NewSender: func() sinks.Sender { return r.newProcess().KafkaSender },
					Values: func() (values [][]byte) {
						for _, record := range r.read(ordersTopic) {
							values = append(values, record.Value)
						}
						return values
					},
				}
			})
		})
	}
}

func TestUnconfirmedCommitIsNoFailureAndRepeatsNothing(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"Kafka 3.7": kversion.V3_7_0(), "newest": nil} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newRig(t, kfake.MaxVersions(versions))
				r.env.SemiSync = true // the first failure would start the fallback
				p := r.start().upTo(2).send()
				producer, log := p.Producer(), r.watch()
				r.loseCommitReply(func() {})
				p.upTo(5).sendDirectly().upTo(6).sendDirectly()
				if fenced := len(log.take(kmsg.InitProducerID)) > 0; fenced != (versions != nil || producer == standardProducer) {
					t.Errorf("a new epoch was asked for: %t", fenced)
				}

				r.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
					return nil, errors.New("the connection is cut before the commit"), true
				})
				p.upTo(8).sendDirectly()
				moved := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.NotCoordinator})
				p.upTo(9).sendDirectly().upTo(10).sendDirectly()
				if p.Counts().Failures > 0 || p.Err() != nil || p.Producer() != producer || moved.Hits() != 1 {
					t.Errorf("%d attempts failed (%v), the producer is %s, and the coordinator moved %d times",
						p.Counts().Failures, p.Err(), p.Producer(), moved.Hits())
				}
				r.expectUpTo(10)
			})
		})
	}
}

func TestFencingErrorWithoutSuccessorIsRetried(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		p := r.start().upTo(2).send()
		fault := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.ProducerFenced})
		p.upTo(4).send()
		if fault.Hits() != 1 {
			t.Error("the commit did not fail")
		}
		r.expectUpTo(4)
	})
}

func TestReplacedProcessStopsAndLeavesItsSuccessorAlone(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		old := r.start().upTo(2).send()
		successor := r.startElsewhere().upTo(3).send()
		if err := old.upTo(4).trySend(t.Context()); !errors.Is(err, ErrReplaced) {
			t.Fatalf("the old process got %v", err)
		}
		successor.upTo(5).send()
		if successor.Counts().Failures > 0 {
			t.Error("the successor was fenced")
		}
		r.expectUpTo(5)
	})
}

func TestReplacedProcessStopsWithoutTransactions(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.Delivery = atLeastOnce
		old := r.start().upTo(2).send()
		successor := r.startElsewhere().upTo(3).send()
		if err := old.upTo(4).trySend(t.Context()); !errors.Is(err, ErrReplaced) {
			t.Fatalf("the old process got %v", err)
		}
		successor.upTo(5).send().stop()
		if next := r.startElsewhere().next; next != 6 {
			t.Errorf("the stream resumes at %d, want 6", next)
		}
	})
}

func TestLostRecordsStopTheStream(t *testing.T) {
	recreate := func(r *rig) {
		must(r.t, r.DeleteTopic(ordersTopic))
		must(r.t, r.CreateTopic(ordersTopic, 1, nil))
	}
	for _, c := range []struct {
		name, says string
		versions   *kversion.Versions
		lose       func(*rig)
	}{
		{"deleted", "has been deleted", nil, func(r *rig) { must(r.t, r.DeleteTopic(ordersTopic)) }},
		{"shorter", "before the checkpoint's 2", kversion.V2_7_0(), recreate},
		{"filled again", "recreated", nil, func(r *rig) {
			recreate(r)
			r.put(ordersTopic, entry{"a", nil}, entry{"b", nil}, entry{"c", nil})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newRig(t, kfake.MaxVersions(c.versions))
				r.start().upTo(2).send().stop()
				c.lose(r)
				p := r.newProcess()
				expectStop(t, p.start(), ErrRecordsLost, ordersTopic, c.says, "accept_lost_topics")
				p.stop()

				r.config.AcceptLostTopics = []string{ordersTopic}
				r.start().upTo(3).send().stop()
				r.config.AcceptLostTopics = nil
				r.start().upTo(4).send()
			})
		})
	}
	t.Run("while running", func(t *testing.T) {
		simulated(t, func(t *testing.T) {
			r := newRig(t)
			r.config.Fallback.MaxSize = 0
			p := r.start().upTo(2).send()
			recreate(r)
			expectStop(t, p.upTo(3).trySend(t.Context()), ErrRecordsLost, ordersTopic)
		})
	})
}

func TestUnusableStateTopicIsNoFreshStart(t *testing.T) {
	compact := map[string]string{broker.CleanupPolicy: "compact"}
	after := func(entries ...entry) func(*rig) {
		return func(r *rig) {
			r.startElsewhere().upTo(1).send().stop()
			r.put(stateTopic, entries...)
		}
	}
	for says, prepare := range map[string]func(*rig){
		"set it to compact": func(r *rig) {
			must(r.t, r.CreateTopic(stateTopic, 1, map[string]string{broker.CleanupPolicy: "compact,delete"}))
		},
		"must have one": func(r *rig) { must(r.t, r.CreateTopic(stateTopic, 2, compact)) },
		"did not write it": func(r *rig) {
			must(r.t, r.CreateTopic(stateTopic, 1, compact))
			r.put(stateTopic, entry{"customer-7", []byte("{}")})
		},
		"checkpoint is unreadable": after(entry{"checkpoint", []byte("{")}),
		"has been deleted":         after(entry{"checkpoint", nil}),
		"newer Millrace":           after(entry{"checkpoint", []byte(`{"version":2}`)}),
		"claim has version 2":      after(entry{"claim", []byte(`{"version":2}`)}),
		"claim has no id":          after(entry{"claim", []byte(`{"version":1}`)}),
		"definitions do not match": after(entry{"definition/000000000001/shop", []byte(`"stray"`)}),
		"its own state_topic":      after(entry{"claim", []byte(`{"version":1,"id":"x","stream":"other","sink":"kafka"}`)}),
		"Kafka has lost data": func(r *rig) {
			r.start().upTo(1).send().stop()
			must(r.t, r.DeleteTopic(stateTopic))
		},
	} {
		t.Run(says, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newRig(t)
				prepare(r)
				reason := map[string]error{"newer Millrace": ErrNewerState, "claim has version 2": ErrNewerState, "Kafka has lost data": ErrStateLost}[says]
				expectStop(t, r.newProcess().start(), cmp.Or(reason, ErrStateUnusable), stateTopic, says)
			})
		})
	}
}

func TestInspectCreatesNothingAndTellsOffsets(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		_, err := r.newProcess().Inspect(t.Context())
		must(t, err)
		if r.TopicInfo(stateTopic) != nil {
			t.Error("Inspect created the state topic")
		}
		r.config.Partitions = 3
		p := r.start().upTo(20).send().upTo(30).send()
		progress, err := r.newProcess().Inspect(t.Context())
		must(t, err)
		want := map[int32]int64{}
		for _, record := range r.read(ordersTopic) {
			want[record.Partition] = record.Offset + 1
		}
		if got := progress.Offsets[ordersTopic]; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("offsets are %v, want %v", got, want)
		}
		p.upTo(31).send()
		if p.Counts().Failures > 0 {
			t.Error("Inspect fenced the stream")
		}
	})
}

func TestCommitsStaySmall(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.Partitions = 500
		p := r.start()
		texts := map[string]string{}
		for i := range 10_000 {
			texts[fmt.Sprint("table", i)] = strings.Repeat("column ", 100)
		}
		p.definitions = p.definitions.With(texts)
		p.upTo(20_000).send().upTo(20_001).send()
		before := len(r.read(stateTopic))

		p.definitions = p.definitions.With(map[string]string{"table7": "altered"})
		p.upTo(20_002).send().stop()
		written := r.read(stateTopic)[before:]
		if len(written) != 2 || len(written[1].Value) > 400 {
			t.Errorf("a commit wrote %d state records and a checkpoint of %d bytes", len(written), len(written[len(written)-1].Value))
		}
		r.Compact()
		next := r.startElsewhere()
		for name := range next.definitions.Since(p.definitions) {
			t.Fatalf("the definition of %s did not survive", name)
		}
		progress, err := next.Inspect(t.Context())
		must(t, err)
		if len(progress.Offsets[ordersTopic]) != 500 {
			t.Errorf("%d partitions have offsets", len(progress.Offsets[ordersTopic]))
		}
	})
}

func TestTimeoutNamesWhatTheClientRetried(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.Fallback.MaxSize = 0
		p := r.start().upTo(1).send()
		fault := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: ordersTopic, Err: kerr.NotEnoughReplicas, Count: -1})
		_, wait := p.upTo(2).blocked()
		var cause error
		eventually(t, "an attempt that gets as far as the broker's answer", func() bool {
			cause = p.AbstractSender.Err()
			return strings.Contains(cause.Error(), "NOT_ENOUGH_REPLICAS")
		})
		expectError(t, cause, "send_timeout", "NOT_ENOUGH_REPLICAS")
		fault.Remove()
		wait()
		r.expectUpTo(2)
	})
}
