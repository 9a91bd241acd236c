package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

func TestRejectedSettingIsNoOutage(t *testing.T) {
	for _, answer := range []*kerr.Error{kerr.InvalidConfig, kerr.InvalidPartitions, kerr.PolicyViolation, kerr.InvalidRequest} {
		t.Run(answer.Message, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newOutageRig(t)
				r.config.CanMissEvent = true
				p := r.start().send()
				fault := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: answer, Count: -1})
				expectStop(t, p.upTo(2).trySend(t.Context()), ErrRejected, ordersTopic, "topic_config")
				if p.Mode() != "stopped" || p.FallbackSize() > 0 || len(r.missed) > 0 {
					t.Errorf("the mode is %s, the fallback has %d bytes, and %d records were missed", p.Mode(), p.FallbackSize(), len(r.missed))
				}
				p.stop()
				fault.Remove()
				r.start().upTo(2).send()
				r.expectUpTo(2)
			})
		})
	}
}

func TestTooFewBrokersHoldTheStreamUp(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		r.config.CanMissEvent = true
		p := r.start().send()
		fault := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.InvalidReplicationFactor, Count: -1})
		cause, wait := p.upTo(2).blocked()
		expectError(t, cause, "replication_factor")
		fault.Remove()
		wait()
		p.sendDirectly()
		r.expectUpTo(2)
	})
}

func TestTopicMayBeDeletedOnceItsTableIsGone(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r, old := newRig(t), table("shop", "old")
		tables := []change.TableName{orders.TableName, old.TableName}
		r.env.Tables = func(context.Context, *change.Checkpoint) ([]change.TableName, error) { return tables, nil }
		r.start().upTo(1).insert(old, "").send().stop()
		must(t, r.DeleteTopic("s.shop.old"))
		expectStop(t, r.startAndDrain(), ErrRecordsLost, "s.shop.old")

		tables = tables[:1]
		if found := r.newProcess().Check(t.Context(), []*change.Table{orders}); slices.ContainsFunc(found, func(f sinks.Finding) bool { return f.Check == "checkpoint" }) {
			t.Errorf("check found %v", found)
		}
		r.start().upTo(3).send().stop()
		tables = tables[:2] // a new table of that name is independent of the old topic
		r.start().insert(old, "").send()
		r.expectRows(ordersTopic, 1, 3)
		r.expectRows("s.shop.old", 4)
	})
}

func (r *rig) restore() {
	r.t.Helper()
	p := r.newProcess()
	defer p.stop()
	checkpoint, err := p.Restorable(r.t.Context())
	must(r.t, err)
	must(r.t, p.Restore(r.t.Context(), checkpoint))
}

func TestLostStateTopicIsRestoredAsTheErrorAdvises(t *testing.T) {
	deleted := func(r *rig) { must(r.t, r.DeleteTopic(stateTopic)) }
	spooled := func(r *rig, p *process) {
		r.freeze()
		p.upTo(4).send().stop()
		r.thaw()
	}
	for name, test := range map[string]struct {
		reason error
		lose   func(*rig, *process)
	}{
		"deleted":         {ErrStateLost, func(r *rig, p *process) { p.stop(); deleted(r) }},
		"with a fallback": {ErrStateLost, func(r *rig, p *process) { spooled(r, p); deleted(r) }},
		"with only a fallback": {ErrKafkaBehind, func(r *rig, p *process) {
			spooled(r, p)
			deleted(r)
			must(r.t, os.Remove(p.sink.localPath()))
		}},
		"damaged": {ErrStateUnusable, func(r *rig, p *process) { p.stop(); r.put(stateTopic, entry{"checkpoint", []byte("{")}) }},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newOutageRig(t)
				p := r.start()
				p.definitions = p.definitions.With(map[string]string{"shop.orders": "as it was"})
				test.lose(r, p.upTo(1).send().upTo(2).send())
				expectStop(t, r.startAndDrain(), test.reason, "millrace position restore")
				if errors.Is(test.reason, ErrStateUnusable) {
					deleted(r)
				}
				r.restore()
				r.start().flush().upTo(5).send().stop()
				r.expectUpTo(5)
				if got := r.startElsewhere().definitions.Get("shop.orders"); got != "as it was" {
					t.Errorf("the definition is %q", got)
				}
			})
		})
	}
}

func TestRestoreAfterACrashRepeatsUnderHigherSeq(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		p := r.start().upTo(1).send()
		crash := r.saveFiles(p)
		p.upTo(3).send().stop()
		crash()
		if checkpoint, err := r.newProcess().Restorable(t.Context()); checkpoint != nil || err != nil {
			t.Errorf("a state topic that has a checkpoint would be restored to %v (%v)", checkpoint, err)
		}
		must(t, r.DeleteTopic(stateTopic))
		r.restore()
		r.start().upTo(4).send()
		r.expectRows(ordersTopic, 1, 2, 3, 2, 3, 4)
	})
}

func TestStateTopicThatMayNotBeCreatedIsStillLost(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.start().upTo(1).send().stop()
		must(t, r.DeleteTopic(stateTopic))
		r.config.CreateTopics = false
		expectStop(t, r.startAndDrain(), ErrStateLost)
	})
}

func TestStateTopicThatWentBackIsFollowedAsTheErrorAdvises(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		p := r.start().upTo(1).send()
		written := r.read(stateTopic)
		p.upTo(3).send().stop()
		r.put(stateTopic, entry{"checkpoint", written[len(written)-1].Value})
		expectStop(t, r.startAndDrain(), ErrStateLost, "move "+p.sink.localPath()+" aside", "duplicated")
		must(t, os.Remove(p.sink.localPath()))
		p = r.start()
		if p.next != 2 {
			t.Errorf("the stream resumes at %d, want Kafka's checkpoint, 2", p.next)
		}
	})
}

func TestDamagedLocalFileIsRemovedAsTheErrorAdvises(t *testing.T) {
	for _, pattern := range []string{"kafka-checkpoint.json", "fallback/checkpoint.json", "fallback/*/*.jsonl"} {
		t.Run(pattern, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newOutageRig(t)
				p := r.start().upTo(2).send()
				r.freeze()
				p.upTo(4).send().stop()
				r.thaw()
				paths, _ := filepath.Glob(filepath.Join(r.env.StateDir, pattern))
				text, err := os.ReadFile(paths[0])
				must(t, err)
				must(t, os.WriteFile(paths[0], bytes.ReplaceAll(text, []byte(":"), []byte(";")), 0o600))

				named := filepath.Join(r.env.StateDir, strings.Split(pattern, "/")[0])
				expectStop(t, r.startAndDrain(), ErrLocalDamaged, named)
				must(t, os.RemoveAll(named))
				r.start().flush().upTo(5).send()
				r.expectUpTo(5)
			})
		})
	}
}

func TestFallbackOfOtherSettingsIsWarnedOf(t *testing.T) {
	for says, edit := range map[string]func(*rig){
		"":                   func(r *rig) { r.config.Avro.Password, r.config.Compression = "rotated", "lz4" },
		"different masks":    func(r *rig) { r.env.ColumnRules = "shop.orders.note" },
		"a different format": func(r *rig) { r.config.Format = "maxwell" },
	} {
		t.Run(says, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newOutageRig(t)
				p := r.start().upTo(1).send()
				r.freeze()
				p.upTo(2).send().stop()
				r.thaw()

				edit(r)
				var log bytes.Buffer
				r.env.Log = slog.New(slog.NewTextHandler(&log, nil))
				checked := fmt.Sprint(r.newProcess().Check(t.Context(), nil).At(sinks.LevelWarning))
				must(t, r.startAndDrain())
				for _, text := range []string{checked, log.String()} {
					if strings.Contains(text, "encoded with "+says) != (says != "") {
						t.Errorf("got %s", text)
					}
				}
				if warning, _ := r.newProcess().sink.outdatedFallback(); warning != "" {
					t.Errorf("once it is drained: %s", warning)
				}
			})
		})
	}
}

// A replica that misses the abort marker treats that commit's records as committed.
func TestDefinitionOfAnAbortedCommitIsOverwritten(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.start().upTo(1).send().stop()
		const key = "definition/000000000002/shop/aborted"
		crashed := r.client(kgo.TransactionalID("millrace.s.kafka"))
		defer crashed.Close()
		must(t, crashed.BeginTransaction())
		must(t, crashed.ProduceSync(t.Context(), &kgo.Record{Topic: stateTopic, Key: []byte(key), Value: []byte(`"text"`)}).FirstErr())

		r.start().upTo(2).send()
		if !slices.ContainsFunc(r.read(stateTopic), func(r *kgo.Record) bool { return string(r.Key) == key && string(r.Value) == `""` }) {
			t.Error("the next commit does not say that there is no such table")
		}
	})
}
