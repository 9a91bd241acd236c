package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
)

// saveFiles returns a function that puts the machine's files back as they are
// now, which is what a crash at this moment would have left.
func (r *rig) saveFiles(p *process) (restore func()) {
	p.ledger.saving.Lock() // or a temporary file may vanish while it is copied
	defer p.ledger.saving.Unlock()
	saved := filepath.Join(r.t.TempDir(), "saved")
	must(r.t, os.CopyFS(saved, os.DirFS(r.env.StateDir)))
	return func() { r.env.StateDir = saved }
}

func TestOutageWithRestart(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(2).send().flush()
		r.freeze()
		p.definitions = p.definitions.With(map[string]string{"shop.orders": "altered"})
		p.upTo(4).send().upTo(6).send()
		if p.Mode() != "spooling" || p.Err() == nil || p.FallbackSize() == 0 {
			t.Errorf("with Kafka away, the mode is %s, Err is %v and the fallback has %d bytes", p.Mode(), p.Err(), p.FallbackSize())
		}
		if progress, err := r.newProcess().Inspect(t.Context()); err == nil || progress.Fallback.Position != position(7) {
			t.Errorf("Inspect gave %+v, %v", progress, err)
		}
		p.stop()

		p = r.start()
		if p.next != 7 {
			t.Fatalf("the stream resumes at %d, want the fallback's tail, 7", p.next)
		}
		p.upTo(8).send()
		r.thaw()
		p.upTo(9).send().flush().upTo(10).sendDirectly()
		if p.Err() != nil || p.FallbackSize() != 0 {
			t.Errorf("after draining, Err is %v and the fallback has %d bytes", p.Err(), p.FallbackSize())
		}
		r.expectUpTo(10)
		if got := r.startElsewhere().definitions.Get("shop.orders"); got != "altered" {
			t.Errorf("the definition is %q", got)
		}
	})
}

func TestCommitInFlightWhenKafkaFroze(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(map[bool]string{false: "running", true: "restarted"}[restart], func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newOutageRig(t)
				p := r.start().upTo(2).send()
				r.loseCommitReply(r.freeze)
				// Only its batch's checkpoint can tell that Kafka has a snapshot row.
				p.upTo(3).copyRow(4, "").send().upTo(6).send()
				if restart {
					p.stop()
					p = r.start()
				}
				r.thaw()
				p.upTo(7).send().flush()
				r.expectUpTo(7)
			})
		})
	}
}

func TestCrashWhileDraining(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(1).send().flush()
		r.freeze()
		p.upTo(3).send().upTo(5).send()
		restore := r.saveFiles(p)
		r.thaw()
		p.flush().upTo(6).sendDirectly().stop()
		restore()
		r.start().upTo(8).send().flush()
		r.expectUpTo(8)
	})
}

// The pipeline resumes from the highest Seq of all its sinks, which another's outage may have raised.
func TestCrashWhileCommittingALeapOfSeq(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(2).send()
		p.seq += 2 * delivery.SeqJump
		crashed := make(chan func(), 1)
		r.loseCommitReply(func() { crashed <- r.saveFiles(p) })
		p.upTo(4).send().flush().stop()
		restore := <-crashed
		restore()

		r.freeze()
		restarted := r.start().upTo(6).send()
		r.thaw()
		restarted.flush()
		r.expectUpTo(6)
	})
}

func TestStartFromLocalCopyThatTrails(t *testing.T) {
	for name, cuts := range map[string][]int{"Kafka is inside a batch": {4, 9}, "the fallback ends before Kafka": {4}, "nothing is sent": {}} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newOutageRig(t)
				p := r.start().upTo(2).send()
				restore := r.saveFiles(p)
				p.upTo(7).send().stop()
				restore()

				r.freeze()
				p = r.start()
				if p.next != 3 {
					t.Fatalf("the stream resumes at %d, want 3", p.next)
				}
				for _, n := range cuts {
					p.upTo(n).send()
				}
				r.thaw()
				p.flush().upTo(5).sendDirectly()
				if progress, err := r.newProcess().Inspect(t.Context()); err != nil || progress.Checkpoint.Position.Offset < 8 {
					t.Errorf("Kafka's checkpoint went back to %+v (%v)", progress.Checkpoint, err)
				}
				p.upTo(10).sendDirectly()
				r.expectUpTo(10)
			})
		})
	}
}

func TestStartWaitsWithoutUsableCopy(t *testing.T) {
	for name, prepare := range map[string]func(*rig){
		"state wiped": func(r *rig) { r.startElsewhere().upTo(2).send().stop() },
		"crash during a snapshot": func(r *rig) {
			p := r.start().upTo(1).send()
			r.loseCommitReply(func() { _ = p.AbstractSender.Stop() })
			_ = p.copyRow(2, "").trySend(r.t.Context())
			p.stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newOutageRig(t)
				r.env.SemiSync = false
				prepare(r)
				r.freeze()
				p, started := r.newProcess(), make(chan error)
				go func() { started <- p.start() }()
				eventually(t, "a failed attempt", func() bool { return p.AbstractSender.Counts().Failures > 0 })
				r.thaw()
				must(t, <-started)
				if p.next != 3 {
					t.Errorf("the stream resumes at %d, want 3", p.next)
				}
			})
		})
	}
}

func TestStartDuringOutageYieldsToLaterClaim(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		r.start().upTo(2).send().stop()
		r.env.SemiSync = false
		successor := r.startElsewhere().upTo(3).send()
		r.freeze()
		late := r.start().upTo(4).send()
		r.thaw()
		if err := <-r.failed; !errors.Is(err, ErrReplaced) {
			t.Fatalf("the late process failed with %v", err)
		}
		successor.send()
		if successor.Counts().Failures > 0 {
			t.Error("the successor was fenced")
		}
		late.stop()
		successor.stop()

		r.start().upTo(5).send().flush() // with Kafka there, a start takes the stream back
		r.expectUpTo(5)
	})
}

func TestKafkaBehindTheFallbackKeepsIt(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(5).send().flush()
		r.freeze()
		p.upTo(7).send().stop()
		r.thaw()
		rewinder := r.startElsewhere()
		rewinder.next = 2
		rewinder.send().stop()

		expectStop(t, r.startAndDrain(), ErrKafkaBehind, "is at binlog.000001:2", "from binlog.000001:6", "Nothing has been discarded")
		if progress, err := r.newProcess().Inspect(t.Context()); err != nil || progress.Fallback == nil {
			t.Errorf("the fallback is gone (%v)", err)
		}

		must(t, os.RemoveAll(p.sink.fallbackDir())) // as the error advises
		r.start().upTo(7).sendDirectly()
		r.expectRows(ordersTopic, 1, 2, 3, 4, 5, 2, 3, 4, 5, 6, 7)
	})
}

func TestBusySourceCannotStarveTheDrainer(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(1).send()
		r.freeze()
		p.upTo(2).send()
		r.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			r.SleepControl(func() { time.Sleep(50 * time.Millisecond) }) // many appends long
			return nil, nil, false
		})
		r.thaw()
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		eventually(t, "sending to be direct", func() bool { return p.upTo(p.next).send().Flush(ended) == nil })
		r.expectUpTo(p.next - 1)
	})
}

func TestFullFallback(t *testing.T) {
	fill := func(r *rig) *process {
		r.config.Fallback.MaxSize = 64 * sinks.KiB
		p := r.start().upTo(1).send().flush()
		r.freeze()
		note := strings.Repeat("x", 40<<10)
		return p.insert(orders, note).send().insert(orders, note)
	}
	t.Run("blocks", func(t *testing.T) {
		simulated(t, func(t *testing.T) {
			r := newOutageRig(t)
			p := fill(r)
			cause, wait := p.blocked()
			expectError(t, cause, "fallback.max_size")
			r.thaw()
			wait()
			p.flush()
			r.expectUpTo(3)
		})
	})
	t.Run("misses", func(t *testing.T) {
		simulated(t, func(t *testing.T) {
			r := newOutageRig(t)
			r.config.CanMissEvent = true
			p := fill(r).send().upTo(4).send()
			r.thaw()
			p.flush()
			if len(r.missed) != 1 || r.missed[0].Tx.Position != position(3) {
				t.Errorf("%d records were missed, want the third", len(r.missed))
			}
			r.expectRows(ordersTopic, 1, 2, 4)
		})
	})
}

func TestFallbackThatIsTurnedOffIsStillDrained(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(1).send()
		r.freeze()
		p.upTo(3).send().stop()
		r.thaw()
		r.config.Fallback.MaxSize = 0
		r.start().upTo(4).send().flush()
		r.expectUpTo(4)
	})
}

func TestDeniedAccessIsAnOutage(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		r.config.CanMissEvent = true
		p := r.start().upTo(1).send()
		fault := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: ordersTopic, Err: kerr.TopicAuthorizationFailed, Count: -1})
		p.upTo(3).send()
		eventually(t, "the drainer's tries to be used up", func() bool { return p.fallback.retry.Err() != nil })
		fault.Remove()
		p.flush()
		r.expectUpTo(3)
	})
}

func TestOversizeRecordInTheFallbackIsMissedAlone(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		r.config.OnOversize, r.config.MaxRecordSize = oversizeMiss, sinks.KiB
		p := r.start().upTo(1).send()
		r.loseCommitReply(r.freeze)
		p.upTo(2).send().upTo(3).insert(orders, strings.Repeat("x", 2000)).upTo(5).send()
		r.thaw()
		p.flush()
		if p.Counts().Missed != 1 {
			t.Errorf("%d records were missed", p.Counts().Missed)
		}
		r.expectRows(ordersTopic, 1, 2, 3, 5)
	})
}

func TestStopEndsASendToAFrozenBroker(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		r.config.SendTimeout = time.Hour
		p := r.start().upTo(1).send().upTo(2)
		r.freeze()
		time.AfterFunc(50*time.Millisecond, func() { _ = p.Stop() })
		if err := p.trySend(t.Context()); !errors.Is(err, sinks.ErrStopped) {
			t.Errorf("Send returned %v", err)
		}
	})
}

func TestSnapshotRowInDoubtIsNotRepeatedByAnIdleStream(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(2).send()
		r.loseCommitReply(r.freeze)
		p.copyRow(3, "").send().send()
		r.thaw()
		p.flush()
		r.expectUpTo(3)
	})
}

func TestFallbackOfAnotherStreamIsRefused(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		r.config.Fallback.Dir = t.TempDir()
		own, other := r.env, r.env
		other.Stream, other.StateDir = "other", t.TempDir()
		r.env = other
		r.start().upTo(2).send().stop()
		r.env = own
		p := r.start().upTo(1).send().flush()
		r.freeze()
		p.upTo(3).send().stop()
		r.thaw()

		r.env = other
		expectError(t, r.newProcess().start(), stateTopic, "its own directory")
		r.env = own
		r.start().flush()
		r.expectUpTo(3)
	})
}

// expectLastNote checks the last message of the row with id 1.
func (r *rig) expectLastNote(want string) {
	r.t.Helper()
	var last struct{ After struct{ Note string } }
	for _, record := range r.read(ordersTopic) {
		if string(record.Key) == `{"id":1}` {
			must(r.t, json.Unmarshal(record.Value, &last))
		}
	}
	if last.After.Note != want {
		r.t.Errorf("the last value of key 1 is %q, want %q", last.After.Note, want)
	}
}

func TestSnapshotRowsThatAnotherProcessOvertookAreNotSent(t *testing.T) {
	for name, removed := range map[string]bool{"with the local checkpoint": false, "without it": true} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newOutageRig(t)
				r.start().upTo(1).send().stop()
				r.freeze()
				p := r.start()
				p.copyRow(1, "stale").send().stop()
				r.thaw()
				newer := update(row(1, "stale"), row(1, "newer"))
				r.startElsewhere().upTo(3).encode(&newer).upTo(5).send().stop()
				if removed {
					must(t, os.Remove(p.sink.localPath()))
				}

				for range 2 { // a supervisor's restart changes nothing
					expectStop(t, r.startAndDrain(), ErrStaleSnapshot, "Nothing has been discarded", p.sink.fallbackDir())
					r.expectLastNote("newer")
				}
				must(t, os.RemoveAll(p.sink.fallbackDir()))
				r.start().upTo(6).sendDirectly()
				r.expectRows(ordersTopic, 1, 2, 3, 1, 5, 6)
			})
		})
	}
}

func TestSnapshotRowsWaitUntilTheLocalCheckpointSaysSo(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		p := r.start().upTo(1).send().upTo(2).send() // a periodic save is now due
		dir := r.env.StateDir
		must(t, os.Rename(dir, dir+".away"))
		must(t, os.WriteFile(dir, nil, 0o600)) // saves now fail, as on a full disk
		_, wait := p.copyRow(3, "").blocked()
		r.expectUpTo(2)

		must(t, os.Remove(dir))
		must(t, os.Rename(dir+".away", dir))
		wait()
		p.flush()
		r.expectUpTo(3)
	})
}

func TestFallbackThatKafkaHasPassedIsEmptied(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(1).send()
		r.freeze()
		p.copyRow(1, "stale").send().stop()
		r.thaw()
		r.startElsewhere().upTo(5).send().stop()

		p = r.start()
		if p.next != 6 || p.snapshot != nil {
			t.Errorf("the stream resumes at %d with the progress %s, want Kafka's", p.next, p.snapshot)
		}
		p.upTo(6).sendDirectly()
		r.expectUpTo(6)
	})
}

// The snapshot's progress in Kafka must be one that the fallback knows.
func TestProgressInDoubtSurvivesARestart(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(1).send()
		r.loseCommitReply(r.freeze)
		p.snapshot = []byte(`{"after":0}`)
		p.send().copyRow(2, "").send().stop()
		r.thaw()
		must(t, r.startAndDrain())
		r.expectUpTo(2)
	})
}

// An append that failed may have landed, and have been drained before its retry.
func TestBatchThatKafkaHasIsNotDiverted(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(1).send().flush().upTo(2)
		records := p.buffer.Records
		p.send().flush()
		r.freeze()
		p.writer.drop()
		must(t, p.Send(t.Context(), &change.Batch{Records: records, Checkpoint: p.checkpoint}))
		p.upTo(3).send()
		r.thaw()
		p.flush()
		r.expectUpTo(3)
	})
}

// Each checkpoint takes a number, so two machines number the same changes differently.
func TestFallbackThatAnotherProcessOutnumberedIsNotSent(t *testing.T) {
	for name, test := range map[string]struct{ idleCheckpoints, reaches int }{
		"Kafka's seq is inside the next batch": {4, 3},
		"Kafka's seq is the next checkpoint's": {7, 3},
		"Kafka's seq is above the fallback's":  {20, 3},
		"Kafka is inside a batch":              {4, 4},
	} {
		t.Run(name, func(t *testing.T) {
			simulated(t, func(t *testing.T) {
				r := newOutageRig(t)
				p := r.start().upTo(2).send().flush()
				r.freeze()
				p.upTo(3).send().upTo(6).send().stop()
				r.thaw()
				other := r.startElsewhere()
				other.seq += uint64(test.idleCheckpoints)
				other.upTo(test.reaches).send().stop()

				for range 2 { // a supervisor's restart changes nothing
					expectStop(t, r.startAndDrain(), ErrSeqUsed, "Nothing has been discarded")
					r.expectUpTo(test.reaches)
				}
				must(t, os.RemoveAll(p.sink.fallbackDir()))
				r.start().upTo(7).send().flush()
				r.expectUpTo(7)
			})
		})
	}
}

func TestFallbackWithNothingLeftToSendKeepsKafkasSeq(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(2).send().flush()
		r.freeze()
		p.upTo(3).send().next += 2 // transactions that are not captured
		p.send().stop()
		r.thaw()
		other := r.startElsewhere()
		other.seq += 20
		other.upTo(3).send().stop()

		r.start().flush().stop()
		p = r.startElsewhere()
		if p.seq < other.seq {
			t.Errorf("Kafka's seq went back from %d to %d", other.seq, p.seq)
		}
	})
}

// The queue keeps no line for a batch without records, so Kafka's checkpoint is then inside the
// next one.
func TestCheckpointInDoubtIsNotTakenForAnotherProcess(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newOutageRig(t)
		p := r.start().upTo(2).send()
		r.loseCommitReply(r.freeze)
		p.send().upTo(4).send().stop()
		r.thaw()
		r.startElsewhere().stop()
		r.start().flush()
		r.expectUpTo(4)
	})
}
