package faults_test

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// purgeBehindFallback purges all that a running stream has put in its fallback.
func (r *rig) purgeBehindFallback(process *harness.Process) {
	r.t.Helper()
	file := r.rotate()
	r.awaitInDump(process, r.fallbackDir(), r.mark())
	r.purgeTo(file)
}

func TestFallbackOutlastsTheBinlog(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL)
		kafka := r.toKafkaByLink()
		r.CatchUp()
		load, process := r.startLoad(1), r.run()
		kafka.cut()
		r.purgeBehindFallback(process)
		process.Kill()
		process = r.run()
		r.purgeBehindFallback(process)

		kafka.mend()
		process.AwaitLog(t, "the fallback is empty") // while the load continues
		load.stop()
		r.await(process, r.mark())
		r.audit()
	})
}

func TestKillWhileTheFallbackDrains(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.withSmallBatches()
	r.CatchUp()
	kafka.cut()
	r.sql.Exec(largeTransaction())
	process, note := r.run(), r.mark()
	r.awaitInDump(process, r.fallbackDir(), note)

	kafka.cutAfterCommitOf(note)
	kafka.mend()
	kafka.awaitCut(process)
	process.Kill()
	kafka.mend()
	r.mark()
	r.finish()
}

func TestStateWipedWhileKafkaIsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.CatchUp()
	kafka.cut()
	process := r.run()
	r.awaitInDump(process, r.fallbackDir(), r.mark())
	process.Kill()
	r.wipeState()

	r.mark()
	process = r.Start()
	process.AwaitLog(t, "retrying until the attempt succeeds")
	if strings.Contains(process.Log(), "streaming") {
		t.Fatal("the stream took a Kafka that it could not reach for one with no checkpoint")
	}
	kafka.mend()
	r.await(process, r.mark())
	r.audit()
}

func TestFallbackWipedAfterAPurgeIsAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyPrivate.start(t).MySQL)
	kafka := r.toKafkaByLink()
	r.CatchUp()
	kafka.cut()
	r.mark()
	process := r.run()
	r.purgeBehindFallback(process)
	process.Kill()
	r.wipeState()
	kafka.mend()
	r.refuses("has purged binlog")
}

func TestFallbackIsDrainedThoughTheSourceStopsTheStream(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyPrivate.start(t).MySQL)
	kafka := r.toKafkaByLink()
	r.CatchUp()
	kafka.cut()
	process := r.run()
	r.awaitInDump(process, r.fallbackDir(), r.mark())
	process.Kill()
	lost := r.mark()
	r.purgeTo(r.rotate())

	process = r.Start()
	process.AwaitLog(t, "has purged binlog")
	kafka.mend()
	fails(t, process, "has purged binlog")
	r.audit(lost)
	r.command("position", "set", "earliest", "--yes")
	r.mark()
	r.finish(lost)
}

func TestWithNoRoomInTheFallbackTheStreamWaits(t *testing.T) {
	t.Parallel()
	for size, reason := range map[string]string{"0": "", "256KiB": "raise fallback.max_size"} {
		t.Run(size, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, anyShared(t))
			kafka := r.toKafkaByLink()
			r.sink["fallback"] = harness.Keys{"max_size": size}
			r.withSmallBatches()
			process := r.run()
			kafka.cut()
			r.sql.Exec(largeTransaction())
			process.AwaitLog(t, "may not be skipped")
			mentions(t, process.Log(), reason, "next_position=binlog.")
			kafka.mend()
			r.await(process, r.mark())
			r.audit()
		})
	}
}

func TestMissedEventsAreKeptAndReplayed(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.withoutFallback()
	r.sink["can_miss_event"] = true
	process := r.run()
	kafka.cut()
	missed := r.mark()
	r.awaitInDump(process, r.stateFolder("missed"), missed)
	process.AwaitLog(t, "miss: skipped")
	kafka.mend()
	// What is sent while the link comes back may be missed too, so try until something passes.
	for passed := false; !passed; {
		note := r.mark()
		whileRunning(t, process, note+" anywhere", func() bool {
			passed = countOf(r.inKafka(), note) > 0
			return passed || segmentWith(r.stateFolder("missed"), note) != ""
		})
	}
	stops(t, process)
	r.delivers(missed, 0)
	r.command("dump", "replay", r.stateFolder("missed"))
	r.delivers(missed, 1)
	// A busy broker can still commit a later batch that the stream has given up on.
	once := slices.CompactFunc(bySeq(r.inKafka()), func(a, b message) bool { return a.text == b.text })
	must(t, audit(once, r.selected()))
}

func TestReplayOfACommitInDoubtSaysThatItMayRepeat(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.withoutFallback()
	r.sink["send_timeout"], r.sink["can_miss_event"] = "10s", true
	process := r.run()
	r.await(process, r.mark())
	note, insert := r.nextMark()
	kafka.cutAfterCommitOf(note)
	r.sql.Exec(insert)
	r.awaitInDump(process, r.stateFolder("missed"), note)
	process.Kill()
	kafka.mend()
	r.awaitInKafka(r.run(), note)

	replayed := harness.Run(t, r.Dir, "dump", "replay", r.stateFolder("missed"), "-c", r.patientConfig())
	r.delivers(note, 2)
	mentions(t, replayed.Stderr, "may already be in Kafka")
}

func bySeq(messages []message) []message {
	slices.SortFunc(messages, func(a, b message) int { return cmp.Compare(a.Source.Seq, b.Source.Seq) })
	return messages
}

// auditBySeq is the audit for a consumer that orders by source.seq, as one must after a replay.
func (r *rig) auditBySeq() {
	r.t.Helper()
	must(r.t, audit(bySeq(r.inKafka()), r.selected()))
}

// startBroker starts a broker that comes back quickly after kill -9, when it must wait for its
// previous session to expire.
func startBroker(t *testing.T) *harness.PrivateKafka {
	t.Helper()
	return harness.StartKafka(t, harness.KafkaOptions{Properties: []string{"broker.session.timeout.ms=4000"}})
}

func TestRealBrokerPausedKilledAndRestarted(t *testing.T) {
	t.Parallel()
	cluster := startBroker(t)
	broker, r := cluster.Brokers[0], newRig(t, anyShared(t)).toKafka(cluster.Kafka).impatient()
	r.CatchUp()
	load, process := r.startLoad(1), r.run()
	r.await(process, r.mark())

	broker.Pause()
	r.awaitInDump(process, r.fallbackDir(), r.mark())
	broker.Resume()
	process.AwaitLog(t, "the fallback is empty")

	broker.Kill()
	r.awaitInDump(process, r.fallbackDir(), r.mark())
	broker.Restart(t)
	load.stop()
	r.await(process, r.mark())
	r.audit()
}

func TestLeadersChangeInACluster(t *testing.T) {
	slow(t, "it starts three brokers")
	cluster := harness.StartKafka(t, harness.KafkaOptions{Brokers: 3})
	r := newRig(t, anyShared(t)).toKafka(cluster.Kafka).impatient()
	r.CatchUp()
	load, process := r.startLoad(1), r.run()
	// Each broker leaves in another way, and so every partition and coordinator moves.
	for i, leave := range []func(*harness.Process){(*harness.Process).Kill, (*harness.Process).Pause, func(p *harness.Process) { p.Stop() }} {
		r.await(process, r.mark())
		leave(cluster.Brokers[i].Process)
		r.await(process, r.mark())
		cluster.Brokers[i].Resume()
		cluster.Brokers[i].Restart(t)
	}
	load.stop()
	stops(t, process)
	r.finish()
}

func TestPreparedXAOutlivesKillsWipesAndAnOutage(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL)
		kafka := r.toKafkaByLink()
		r.toFile().withSmallBatches()
		process := r.run()
		committed, undone := r.prepareXA(inserts("orders", 0, 1000)), r.prepareXA(inserts("orders", 1000, 1001))
		r.rotate()
		r.await(process, r.mark())
		process.Kill()
		r.wipeState()
		r.finish() // SELECT does not see them yet, and neither may a sink

		kafka.cut()
		process = r.run()
		late := r.prepareXA(inserts("orders", 2000, 2001))
		r.sql.Exec("XA ROLLBACK " + undone)
		r.awaitInDump(process, r.fallbackDir(), r.mark())
		process.Kill()
		r.sql.Exec("XA COMMIT " + late + "; XA COMMIT " + committed)
		process = r.run()
		r.awaitInDump(process, r.fallbackDir(), r.mark())
		process.Kill()
		r.wipeState()

		kafka.mend()
		r.finish()
		if prepared := r.checkpoint().Prepared; len(prepared) > 0 {
			t.Errorf("the checkpoint still has %s", prepared)
		}
	})
}

func TestPurgeOfAPreparedXAIsAGap(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL).toFile()
		r.CatchUp()
		xid := r.prepareXA(inserts("orders", 0, 1))
		file := r.rotate()
		r.mark()
		r.CatchUp()
		r.sql.Exec("XA COMMIT " + xid)
		r.purgeTo(file)
		r.refuses("has purged binlog")
	})
}

// The other machine captures more, and so its numbers run ahead of those in the fallback.
func TestSeqDoesNotStepBackAfterTheStreamRanElsewhere(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.Source["tables"] = []string{r.database + ".accounts"}
	r.CatchUp()
	process := r.run()
	r.await(process, r.mark())
	kafka.cut()
	r.sql.Exec(inserts("orders", 0, 2000))
	r.awaitInDump(process, r.fallbackDir(), r.mark())

	elsewhere := harness.NewStream(t, r.server, r.database+".*")
	elsewhere.Config["name"] = r.Name
	elsewhere.AddSink(maps.Clone(r.sink))["brokers"] = r.kafka.Addrs
	elsewhere.CatchUp()

	r.awaitInDump(process, r.fallbackDir(), r.mark())
	stops(t, process)
	kafka.mend()
	r.sink["send_timeout"] = "1m" // after a slow answer it would yield to the other's claim
	r.refuses("seq would decrease", r.fallbackDir())
	must(t, os.RemoveAll(r.fallbackDir()))
	r.finish()
}
