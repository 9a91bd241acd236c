package delivery

import (
	"errors"
	"slices"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// This file lists what can happen next. The moves that are not injected faults carry
// out the core's decisions as the sink does.

type fault uint16

const (
	crash fault = 1 << iota
	lostReply
	failedSave // of the local checkpoint or the fallback
	lostFile
	outage
	takeover
	failover
	// otherSink lifts the stream's seq, as another sink's jump does.
	otherSink
	// lateWrite leaves an older checkpoint last in the topic, if the sink uses no transactions.
	lateWrite
	// lostState takes the state topic back to nothing, or to the stream's beginning.
	lostState
	// rewind is an operator's move back to the stream's beginning.
	rewind
)

// move is done by the machine m of the world w.
type move struct {
	name    string
	fault   fault
	enabled func(w *world, m *machine) bool
	do      func(w *world, m *machine)
}

var moves = slices.Concat(commitMoves, connectMoves, startMoves, sendMoves, drainMoves, readMoves(), saveMoves, outsideMoves)

func (w *world) index(m *machine) int {
	if m == &w.machines[0] {
		return 0
	}
	return 1
}

func (w *world) other(m *machine) *machine { return &w.machines[1-w.index(m)] }

// busy reports whether a process is inside an attempt at Kafka.
func (m *machine) busy() bool { return m.connecting.Action != Wait || m.committing.Action != Wait }

func (m *machine) in(modes ...Mode) bool { return m.running && slices.Contains(modes, m.core.Mode()) }

// work returns the batch that is to go to Kafka now.
func (m *machine) work() *change.Batch {
	switch {
	case m.in(Direct):
		return m.sending
	case m.delivered:
		return nil
	}
	return m.draining
}

func (w *world) fail(m *machine) {
	m.core.Failed()
	m.session, m.connecting, m.committing, m.asked = false, Step{}, Step{}, true
	m.failed = m.failed || m.in(Direct)
	m.offline = m.offline || m.view.tail != nil
	usable := m.view.tail != nil || m.core.options.StartsOffline && m.file.Checkpoint != nil && !m.file.Copying
	if m.in(Starting) && usable && w.firstSeq < lastJump && m.core.Resume().Action == Wait {
		w.violate("invariant 6: a start waits for Kafka although the disk says enough")
	}
}

// done is called after Kafka has committed a batch.
func (m *machine) done() {
	if m.in(Direct) {
		m.acknowledge()
	} else {
		m.delivered = true
	}
}

func (m *machine) acknowledge() { m.sent, m.sending, m.failed = m.sending.Checkpoint, nil, false }

func (m *machine) save() {
	m.file = m.core.Saving()
	m.core.Saved(m.file)
}

func mustSave(_ *world, m *machine) bool { return m.committing.Save && m.saving == nil }

func mayCommit(w *world, m *machine) bool {
	return m.committing.Action == Commit && !m.committing.Save && !w.kafka.down && w.kafka.fence == w.index(m)+1
}

var commitMoves = []move{
	{"plans a batch", 0, func(_ *world, m *machine) bool { return m.session && !m.busy() && m.work() != nil }, func(w *world, m *machine) {
		if m.in(Direct) && m.stale && !w.sloppy {
			m.queue, m.view, m.stale = queue{}, queue{}, false
		}
		batch := m.work()
		switch step, err := m.core.Plan(batch); {
		case err != nil:
			rows, stages := w.including(batch, 0, 0)
			if errors.Is(err, ErrSeqUsed) && stages == 0 && w.point(m.core.local.Checkpoint).rows.containsAll(rows) {
				w.violate("invariant 6: the stream stops over the seq of a batch that has nothing left to send")
			}
			w.stop(m, err)
		case step.Action == Skip:
			m.done()
		default:
			m.committing = step
			w.checkNeeded(m, step)
		}
	}},
	{"saves before the commit", 0, mustSave, func(_ *world, m *machine) {
		m.save()
		m.committing.Save = false
	}},
	{"fails to save before the commit", failedSave, mustSave, func(w *world, m *machine) {
		m.core.Saving()
		w.fail(m)
	}},
	{"commits", 0, mayCommit, func(w *world, m *machine) {
		w.store(m, m.committing.Batch)
		m.core.Committed()
		m.committing = Step{}
		m.done()
	}},
	{"commits and loses the reply", lostReply, mayCommit, func(w *world, m *machine) {
		w.store(m, m.committing.Batch)
		w.fail(m)
	}},
	{"fails to commit", 0, func(w *world, m *machine) bool {
		return m.committing.Action == Commit && !m.committing.Save && !mayCommit(w, m)
	}, (*world).fail},
}

func wantsSession(m *machine) bool {
	return !m.session && !m.busy() && (m.in(Starting, Spooling, Draining) || m.work() != nil)
}

func mayClaim(w *world, m *machine) bool {
	return m.connecting.Action == Claim && !m.connecting.Save && !w.kafka.down
}

var connectMoves = []move{
	{"reads the claim", 0, func(w *world, m *machine) bool { return wantsSession(m) && !w.kafka.down }, func(w *world, m *machine) {
		step, err := m.core.Admit(w.kafka.claim)
		m.connecting = step
		if err != nil {
			w.stop(m, err)
		}
	}},
	{"saves its claim", 0, func(_ *world, m *machine) bool { return m.connecting.Save }, func(_ *world, m *machine) {
		m.save()
		m.connecting.Save = false
	}},
	{"fails to save its claim", failedSave, func(_ *world, m *machine) bool { return m.connecting.Save }, func(w *world, m *machine) {
		m.core.Saving()
		m.connecting.Save, w.sloppy = false, true
	}},
	{"claims", 0, mayClaim, func(w *world, m *machine) {
		w.claim(m)
		m.core.Claimed()
		m.connecting.Action, m.staked = Fence, true
	}},
	{"claims and loses the reply", lostReply, mayClaim, func(w *world, m *machine) {
		w.claim(m)
		w.fail(m)
	}},
	{"fences", 0, func(w *world, m *machine) bool { return m.connecting.Action == Fence && !w.kafka.down }, func(w *world, m *machine) {
		w.kafka.fence = w.index(m) + 1
		if err := m.core.Fenced(w.kafka.claim, w.kafka.checkpoint); err != nil {
			w.stop(m, err)
			return
		}
		if w.kafka.wiped && m.file.Checkpoint != nil && w.point(m.file.Checkpoint).seq > w.point(w.kafka.checkpoint).seq {
			w.violate("invariant 1: the stream goes on although the machine knows that Kafka has lost its checkpoint")
		}
		m.session, m.connecting, m.asked, m.staked, m.failed = true, Step{}, true, true, false
		if m.saving == nil {
			m.save()
		}
		// One that is offline has no say once it has been told to claim, or has lost its file.
		other := w.other(m)
		other.replaced = other.staked || other.offline && len(other.file.Claims) > 0 && other.connecting.Action != Claim
	}},
	{"fails to connect", 0, func(w *world, m *machine) bool {
		return w.kafka.down && (wantsSession(m) || m.connecting.Action != Wait && !m.connecting.Save)
	}, (*world).fail},
}

func (w *world) claim(m *machine) {
	if w.kafka.claim == "" && m.file.Checkpoint != nil {
		w.violate("invariant 1: a state topic that has been lost is claimed as a new one")
	}
	w.kafka.claim = m.core.options.Claim
}

func (w *world) start(m *machine) {
	w.started++
	w.home = w.index(m)
	if w.kafka.fence == w.home+1 {
		w.kafka.fence = 0
	}
	spools := w.spools && (w.home == 0 || !w.plainRival)
	options := Options{Claim: strconv.Itoa(w.started), StartsOffline: spools || w.misses, Spools: spools, Unfenced: w.unfenced}
	m.process = process{running: true, core: *New(options, Disk{m.file, m.queue.base, m.queue.tail}), view: m.queue}
}

func (w *world) resume(m *machine) {
	step := m.core.Resume()
	if step.Action == Discard {
		if !w.point(m.core.local.Checkpoint).rows.containsAll(w.point(m.view.tail).rows) {
			w.violate("invariant 3: the fallback is discarded with changes that Kafka lacks")
		}
		m.queue, m.view = queue{}, queue{}
		m.core.Emptied()
		step = m.core.Resume()
	}
	if !m.core.fenced && m.view.tail == nil {
		m.offline = true
		if !m.core.options.StartsOffline {
			w.violate("mode: a start without Kafka has nowhere to put a batch")
		}
	}
	m.core.Resumed()
	if m.session && m.view.tail == nil && m.core.Mode() != Direct {
		w.violate("mode: a start with Kafka and an empty fallback is not direct")
	}
	m.sent, m.at = step.From, w.point(step.From)
	m.at.firstSeq = 0
	if step.From == nil {
		m.at.seq = w.firstSeq
		m.sending = &change.Batch{Checkpoint: w.checkpoint(m.at)}
	} else if held := w.point(m.core.local.Checkpoint); m.core.fenced && held.seq >= m.at.seq && held.rows != m.at.rows && held.rows.containsAll(m.at.rows) {
		w.violate("invariant 6: the stream resumes before Kafka's checkpoint, where the binlog may be purged")
	}
}

// mayResume lets a start with a filled fallback go on before Kafka has answered.
func mayResume(_ *world, m *machine) bool {
	return m.in(Starting) && (m.asked || m.view.tail != nil) && m.core.Resume().Action != Wait
}

var startMoves = []move{
	{"starts", 0, func(w *world, m *machine) bool { return !m.running && m.stopped == nil && w.index(m) == w.home }, (*world).start},
	{"resumes", 0, mayResume, (*world).resume},
	{"is restarted after it was replaced", 0, func(w *world, m *machine) bool {
		// While the other runs, that is a second takeover, which is free if it brings a fallback.
		return errors.Is(m.stopped, ErrReplaced) && (!w.retried && m.queue.tail != nil || w.index(m) == w.home)
	}, func(w *world, m *machine) {
		w.retried = true
		w.start(m)
	}},
	{"is restarted without its fallback, as the error advises", 0, func(w *world, m *machine) bool {
		return m.stopped != nil && !errors.Is(m.stopped, ErrReplaced) && !w.kafka.wiped && w.index(m) == w.home
	}, func(w *world, m *machine) {
		m.queue = queue{}
		w.start(m)
	}},
}

// appended is the fallback with one more batch. It keeps no line for a batch that
// changes only the position, and a batch that is appended again is there once.
func (q queue) appended(base *change.Checkpoint, batch *change.Batch) queue {
	if q.tail == nil {
		q.base = base
	} else {
		base = q.tail
	}
	if q.tail != batch.Checkpoint && (len(batch.Records) > 0 || string(progressOf(base)) != string(batch.Checkpoint.Snapshot)) {
		q.batches = append(slices.Clip(q.batches), batch)
	}
	q.tail = batch.Checkpoint
	return q
}

// spoolStep is what Send does with its batch, if that involves the fallback.
func (w *world) spoolStep(m *machine) Step {
	if m.sending == nil {
		return Step{}
	}
	step := m.core.Route()
	if step.Action != Send {
		return step
	}
	if m.failed && !m.busy() && m.core.options.Spools {
		return m.core.Divert(m.sending.Checkpoint)
	}
	return Step{}
}

func (w *world) append(m *machine) {
	base := w.spoolStep(m).From
	if m.in(Direct) { // what a failed append has left is cleared first
		m.view = queue{}
	}
	m.view = m.view.appended(base, m.sending)
	m.queue = m.view
}

func maySpool(w *world, m *machine) bool { return w.spoolStep(m).Action == Spool }

var sendMoves = []move{
	{"spools", 0, maySpool, func(w *world, m *machine) {
		w.append(m)
		m.core.Spooled(m.sending.Checkpoint)
		m.stale = false
		m.acknowledge()
	}},
	{"spools and is told that it failed", failedSave, maySpool, func(w *world, m *machine) {
		w.append(m)
		m.stale, m.failed = true, true
	}},
	{"cannot clear what that left", failedSave, func(w *world, m *machine) bool { return m.in(Direct) && m.stale && !w.sloppy },
		func(w *world, _ *machine) { w.sloppy = true }},
	{"finds no need to spool", 0, func(w *world, m *machine) bool { return w.spoolStep(m).Action == Skip },
		func(_ *world, m *machine) { m.acknowledge() }},
	{"misses a batch", 0, func(w *world, m *machine) bool {
		return w.misses && m.failed && !m.busy() && !m.session && w.missed == 0
	}, func(w *world, m *machine) {
		w.missed, w.missedStages = w.including(m.sending, w.missed|1<<7, w.missedStages)
		m.acknowledge()
	}},
}

// free drops the batches that have been drained. The disk follows only when the fallback is empty, or a segment is.
func (m *machine) free(onDisk bool) {
	m.view.base, m.view.batches = m.draining.Checkpoint, m.view.batches[m.merged:]
	if len(m.view.batches) == 0 && m.view.base.Seq == m.view.tail.Seq {
		m.view, onDisk = queue{}, true
	}
	if onDisk {
		m.queue = m.view
	}
	m.draining, m.merged, m.delivered = nil, 0, false
}

func mayDrain(m *machine) bool { return m.in(Spooling, Draining) && m.session && m.draining == nil }

func (m *machine) take(count int, checkpoint *change.Checkpoint) {
	m.draining, m.merged = &change.Batch{Checkpoint: checkpoint}, count
	for _, batch := range m.view.batches[:count] {
		m.draining.Records = append(m.draining.Records, batch.Records...)
	}
}

var drainMoves = []move{
	{"takes the fallback's oldest batch", 0, func(_ *world, m *machine) bool { return mayDrain(m) && len(m.view.batches) > 0 },
		func(_ *world, m *machine) { m.take(1, m.view.batches[0].Checkpoint) }},
	{"takes all of the fallback", 0, func(_ *world, m *machine) bool {
		return mayDrain(m) && m.view.tail != nil && (len(m.view.batches) == 0 || m.core.MayMerge(m.view.base))
	}, func(_ *world, m *machine) { m.take(len(m.view.batches), m.view.tail) }},
	{"frees the batch", 0, func(_ *world, m *machine) bool { return m.delivered }, func(_ *world, m *machine) { m.free(false) }},
	{"frees the batch and its segment", 0, func(_ *world, m *machine) bool { return m.delivered }, func(_ *world, m *machine) { m.free(true) }},
	{"finds the fallback empty", 0, func(_ *world, m *machine) bool { return mayDrain(m) && m.view.tail == nil },
		func(_ *world, m *machine) { m.core.Emptied() }},
}

func readMoves() (reads []move) {
	for _, steps := range []string{"c", "s", "cc", "cs", "sc", "ccs"} {
		next := func(w *world, m *machine) *change.Batch { return w.batch(cut{m.at, steps, w.end}) }
		reads = append(reads, move{"reads " + steps, 0, func(w *world, m *machine) bool {
			// What a displaced process would read, it could have read before.
			return m.sending == nil && m.in(Direct, Spooling, Draining) && (w.index(m) == w.home || w.interleaved) &&
				!w.isRewind(m.view.tail) && slices.Contains(w.cuts, steps) && next(w, m) != nil
		}, func(w *world, m *machine) {
			m.sending = next(w, m)
			m.at = w.point(m.sending.Checkpoint)
			w.end |= w.where(func(r binlogRow) bool { return m.at.rows&w.ofTx(r.tx) != 0 })
		}})
	}
	return reads
}

func saveIsDue(m *machine) bool {
	return m.running && m.core.fenced && m.saving == nil && (m.file.Checkpoint != m.core.local.Checkpoint || m.file.Copying != m.core.local.Copying)
}

func isSaving(_ *world, m *machine) bool { return m.saving != nil }

var saveMoves = []move{
	{"saves", 0, func(w *world, m *machine) bool { return w.saves && !w.interleaved && saveIsDue(m) }, func(_ *world, m *machine) { m.save() }},
	{"begins to save", 0, func(w *world, m *machine) bool { return w.saves && w.interleaved && saveIsDue(m) }, func(_ *world, m *machine) {
		m.saving = new(m.core.Saving())
	}},
	{"ends the save", 0, isSaving, func(_ *world, m *machine) {
		m.file, m.saving = *m.saving, nil
		m.core.Saved(m.file)
	}},
	{"fails to save", failedSave, isSaving, func(_ *world, m *machine) { m.saving = nil }},
	{"saves and is told that it failed", failedSave, isSaving, func(_ *world, m *machine) { m.file, m.saving = *m.saving, nil }},
}

func isFirst(w *world, m *machine) bool { return w.index(m) == 0 }

var outsideMoves = []move{
	{"sees Kafka come back", 0, func(w *world, m *machine) bool { return isFirst(w, m) && w.kafka.down },
		func(w *world, _ *machine) { w.kafka.down = false }},
	{"sees Kafka go down", outage, func(w *world, m *machine) bool { return isFirst(w, m) && !w.kafka.down },
		func(w *world, _ *machine) { w.kafka.down = true }},
	{"crashes", crash, func(_ *world, m *machine) bool { return m.running }, func(_ *world, m *machine) { m.process = process{} }},
	{"loses its local checkpoint", lostFile, func(_ *world, m *machine) bool { return !m.running && len(m.file.Claims) > 0 },
		func(_ *world, m *machine) { m.file = Local{} }},
	{"takes the stream over", takeover, func(w *world, m *machine) bool { return !m.running && w.index(m) != w.home }, func(w *world, m *machine) {
		w.rivals = true
		w.start(m)
	}},
	{"fails over to the other server", failover, func(_ *world, m *machine) bool { return m.in(Direct, Spooling, Draining) && m.sending == nil },
		func(_ *world, m *machine) { m.at.server = 1 - m.at.server }},
	{"takes on another sink's seq", otherSink, func(_ *world, m *machine) bool { return m.in(Direct, Spooling, Draining) && m.sending == nil },
		func(_ *world, m *machine) { m.at.seq += 2 * SeqJump }},
	{"sees a late write land", lateWrite, func(w *world, m *machine) bool {
		return m.failed && !m.session && m.sending.Checkpoint != w.kafka.checkpoint && w.kafka.previous != nil
	},
		func(w *world, _ *machine) { w.kafka.checkpoint, w.kafka.previous = w.kafka.previous, nil }},
	{"sees the state topic deleted", lostState, mayLoseState, func(w *world, _ *machine) { w.kafka = kafka{wiped: true} }},
	{"sees Kafka lose its last commits", lostState, mayLoseState, func(w *world, _ *machine) {
		w.kafka = kafka{wiped: true, claim: w.kafka.claim, checkpoint: w.checkpoint(point{seq: w.firstSeq})}
	}},
	{"sees Kafka lose every commit", lostState, mayLoseState, func(w *world, _ *machine) { w.kafka = kafka{wiped: true, claim: w.kafka.claim} }},
	{"is rewound", rewind, func(_ *world, m *machine) bool {
		return m.in(Direct) && m.session && m.sending == nil && m.at.rows != 0
	},
		func(w *world, m *machine) {
			m.at = point{firstSeq: m.at.seq, seq: m.at.seq + 1}
			m.sending = &change.Batch{Checkpoint: w.checkpoint(m.at)}
		}},
}

// Without transactions, a running process cannot tell lost state from a late write.
func mayLoseState(w *world, m *machine) bool {
	return isFirst(w, m) && w.kafka.checkpoint != nil && !m.busy() && (!w.unfenced || !m.running)
}
