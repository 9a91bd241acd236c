package faults_test

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestKillAtRandomMoments(t *testing.T) {
	t.Parallel()
	for name, addSinks := range map[string]func(*rig){
		"kafka": func(r *rig) { r.toKafka(harness.SharedKafka(r.t)) },
		"file":  func(r *rig) { r.toFile() },
		"both":  func(r *rig) { r.toKafka(harness.SharedKafka(r.t)).toFile() },
	} {
		t.Run(name, func(t *testing.T) {
			eachShared(t, func(t *testing.T, server *harness.MySQL) {
				r := newRig(t, server)
				addSinks(r)
				r.withSmallBatches()
				r.CatchUp()
				load, dice := r.startLoad(1), rand.New(rand.NewPCG(1, 1))
				for kill := range 6 {
					process := r.run()
					time.Sleep(time.Duration(dice.IntN(300)) * time.Millisecond) // any moment will do
					process.Kill()
					if kill%3 == 2 {
						r.wipeState()
					}
				}
				load.stop()
				r.finish()
			})
		})
	}
}

// largeTransaction inserts many batches' worth of rows, alternating into both tables.
func largeTransaction() string {
	statements := []string{"BEGIN"}
	for first := 0; first < 1500; first += 250 {
		statements = append(statements, inserts("accounts", first, first+250), inserts("orders", first, first+250))
	}
	return strings.Join(append(statements, "COMMIT"), "; ")
}

// Whatever its size, a transaction is delivered without a later one to push it out.
func TestLargeTransactionIsDeliveredOnAQuietSource(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyPrivate.start(t).MySQL).toFile()
	process := r.run()
	for first := 1; first < 5000; first *= 3 {
		r.sql.Exec(inserts("orders", first, 3*first))
		r.await(process, noteOf("orders", 3*first-1))
	}
	r.audit()
}

// killAt kills the stream as it tries to send Kafka a note of the large
// transaction, of which Kafka then has a part.
func (r *rig) killAt(kafka *link, note string) {
	r.t.Helper()
	kafka.cutAt(note)
	process := r.Start()
	kafka.awaitCut(process)
	process.Kill()
	kafka.mend()
	if r.checkpoint().Partial == nil {
		r.t.Fatal("the checkpoint is not inside a transaction")
	}
}

// newSplittingRig returns a stream that splits largeTransaction on its way to Kafka.
func newSplittingRig(t *testing.T, server *harness.MySQL) (*rig, *link) {
	t.Helper()
	r := newRig(t, server)
	kafka := r.toKafkaByLink()
	r.withoutFallback()
	r.withSmallBatches()
	return r, kafka
}

func TestKillInsideALargeTransaction(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		server := harness.SharedMySQL(t, f.version)
		if !f.gtids {
			server = f.start(t).MySQL
		}
		r, kafka := newSplittingRig(t, server)
		r.toFile().CatchUp()
		r.sql.Exec(largeTransaction())
		r.mark()
		r.killAt(kafka, noteOf("accounts", 600))
		r.wipeState()
		r.Pipeline["buffer"] = "384KiB" // batches now end elsewhere
		r.killAt(kafka, noteOf("orders", 1200))
		r.finish()
	})
}

func TestKillInsideTheCommitOfALargeXA(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r, kafka := newSplittingRig(t, server)
		r.toFile().CatchUp()
		xid := r.prepareXA(inserts("orders", 0, 1500))
		r.CatchUp()
		r.sql.Exec("XA COMMIT " + xid)
		r.killAt(kafka, noteOf("orders", 1000))
		r.finish()
	})
}

func TestAtLeastOnceRepeatsButLosesNothing(t *testing.T) {
	t.Parallel()
	r, kafka := newSplittingRig(t, anyShared(t))
	r.sink["delivery"] = "at-least-once"
	r.CatchUp()
	r.sql.Exec(largeTransaction())
	r.killAt(kafka, noteOf("orders", 1000))
	r.wipeState()
	r.CatchUp()
	seen := map[rowKey]bool{}
	firsts := slices.DeleteFunc(r.inKafka(), func(m message) (repeat bool) {
		repeat, seen[m.key()] = seen[m.key()], true
		return repeat
	})
	for i := range firsts { // a duplicate gets a new seq, and the first message of another row may follow it
		firsts[i].Source.Seq = uint64(i + 1)
	}
	must(t, audit(firsts, r.selected()))
}

func TestFilterChangedInsideALargeTransaction(t *testing.T) {
	t.Parallel()
	r, kafka := newSplittingRig(t, anyShared(t))
	r.Source["tables"] = []string{r.database + ".orders"}
	r.CatchUp()
	r.sql.Exec(largeTransaction())
	r.killAt(kafka, noteOf("orders", 1000))
	r.Source["tables"] = []string{r.database + ".*"}
	r.finish()
}

func TestSinkAddedLaterJoinsAtTheCheckpoint(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.CatchUp()
	early := r.mark()
	r.CatchUp()
	r.mark()
	r.toFile().CatchUp()
	want := r.selected()
	must(t, audit(r.inKafka(), want))
	delete(want, rowKey{"accounts", -1})
	if err := audit(r.inDump(r.DumpDir), want); err != nil {
		t.Errorf("the new sink should have all but %s: %v", early, err)
	}
}

func TestSinkThatWasLeftOutCatchesUpAlone(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r := newRig(t, server).toKafka(harness.SharedKafka(t)).toFile()
		r.withSmallBatches()
		r.CatchUp()
		both := r.Config["sinks"].([]harness.Keys)
		for _, alone := range both {
			r.Config["sinks"] = []harness.Keys{alone}
			r.sql.Exec("DELETE FROM accounts; DELETE FROM orders")
			r.sql.Exec(largeTransaction())
			r.CatchUp()
			r.Config["sinks"] = both
			r.mark()
			r.finish()
		}
	})
}

func TestCommitWhoseReplyIsLost(t *testing.T) {
	t.Parallel()
	for name, goOn := range map[string]func(*rig, *link, *harness.Process){
		"the next attempt finds it": func(r *rig, kafka *link, process *harness.Process) {
			process.AwaitLog(r.t, "send failed")
			kafka.mend()
			r.await(process, r.mark())
		},
		"the next process finds it": func(r *rig, _ *link, process *harness.Process) {
			process.Kill()
			r.wipeState()
		},
		"it goes to the fallback too": func(r *rig, _ *link, process *harness.Process) {
			r.awaitInDump(process, r.fallbackDir(), r.mark())
		},
		"the next process starts without Kafka": func(r *rig, _ *link, process *harness.Process) {
			process.Kill()
			process = r.Start()
			r.awaitInDump(process, r.fallbackDir(), r.mark())
			process.Kill()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, anyShared(t))
			kafka := r.toKafkaByLink()
			r.CatchUp()
			process := r.run()
			note, insert := r.nextMark()
			kafka.cutAfterCommitOf(note)
			r.sql.Exec(insert)
			kafka.awaitCut(process)
			r.awaitInKafka(process, note)
			goOn(r, kafka, process)
			process.Kill()
			kafka.mend()
			r.finish()
		})
	}
}

func TestFrozenProcessWakesAfterItsSuccessor(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.CatchUp()
	load := r.startLoad(1)
	old := r.run()
	r.await(old, r.mark())
	old.Pause()

	r.Config["state_dir"] = filepath.Join(r.Dir, "another-machine")
	successor := r.run()
	r.await(successor, r.mark())
	old.Resume()
	fails(t, old, "another process has taken over the stream")

	load.stop()
	r.await(successor, r.mark())
	r.audit()
}

func TestSecondProcessOnOneStateFolderIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	first := r.run()
	r.refuses("another process is using")
	r.await(first, r.mark())
	r.audit()
}
