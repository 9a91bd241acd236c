package delivery

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// This file holds the state of the model and the invariants. A world is copied for
// each move, so none of its slices is ever changed in place.

type world struct {
	*scenario
	kafka    kafka
	machines [2]machine
	// home is the machine that ran the stream last, where a supervisor keeps it running.
	home int
	// started counts processes, and faults what may still go wrong.
	started, faults int
	// end holds the rows that some process has read, and missed those kept as missed.
	end, missed, missedStages set
	// rivals is set once two machines have run the stream, and sloppy once a write
	// that may fail without consequence has failed. Either can justify a stop.
	rivals, sloppy bool
	// retried is set once a supervisor has restarted a process that was replaced.
	retried bool

	violation string
}

type kafka struct {
	down                 bool
	claim                string
	fence                int // the machine whose client may commit, plus one
	checkpoint, previous *change.Checkpoint
	// These sum up the committed records.
	rows, stages set
	seq          uint64
	// wiped is set once the state topic has lost something.
	wiped bool
}

type machine struct {
	file  Local
	queue queue // as on disk
	process
}

type queue struct {
	base, tail *change.Checkpoint
	batches    []*change.Batch
}

// process is zero on a machine where nothing has started, or after a crash.
type process struct {
	running bool
	stopped error
	core    Core

	session bool
	// connecting is the step that Admit has given, and committing the one of Plan.
	connecting, committing Step
	// asked is set once the start has waited for Kafka.
	asked bool

	// at is how far the pipeline has read, and sent what Send has last acknowledged.
	at      point
	sent    *change.Checkpoint
	sending *change.Batch
	failed  bool // an attempt at sending has failed

	// view is the fallback as the process sees it. Draining frees the disk later.
	view queue
	// draining is the oldest so many batches as one. Once it is delivered it must be freed.
	draining  *change.Batch
	merged    int
	delivered bool
	stale     bool // an append has failed

	saving *Local // a periodic save in progress

	// These are the test's knowledge, not the process's.
	staked, offline, replaced bool
}

func (w *world) violate(format string, args ...any) {
	if w.violation == "" {
		w.violation = fmt.Sprintf(format, args...)
	}
}

// store applies a commit to Kafka.
func (w *world) store(m *machine, batch *change.Batch) {
	k := &w.kafka
	if m.replaced {
		w.violate("invariant 5: a replaced process commits")
	}
	for i := range batch.Records {
		r := w.record(&batch.Records[i])
		if !w.unfenced && (r.seq <= k.seq || r.seq < w.point(k.checkpoint).seq) {
			w.violate("invariant 2: a record's seq does not rise")
		}
		k.seq = r.seq
		if r.row >= 0 {
			earlier := w.ofKey(w.rows[r.row].key) & below(r.row)
			if k.rows.has(r.row) && !w.unfenced || !(k.rows | w.missed).containsAll(earlier) {
				w.violate("invariant 1: row %d is repeated or out of order", r.row)
			}
			k.rows |= 1 << r.row
			continue
		}
		if k.stages.has(r.stage) && !w.unfenced {
			w.violate("invariant 1: the copy of stage %d is repeated", r.stage)
		}
		if key := strings.ToUpper(w.stages)[r.stage]; !r.after.containsAll(k.rows & w.ofKey(key)) {
			w.violate("invariant 4: a copy of %c follows a newer change", key)
		}
		k.stages |= 1 << r.stage
	}
	old, next := w.point(k.checkpoint), w.point(batch.Checkpoint)
	if next.seq <= max(old.seq, k.seq) || next.seq >= 1<<53 {
		w.violate("invariant 2: the checkpoint's seq is %d", next.seq)
	}
	if w.isRewind(batch.Checkpoint) {
		k.rows = 0
	} else if !next.rows.containsAll(old.rows) || next.progress < old.progress {
		w.violate("invariant 1: Kafka's checkpoint goes back, so what lies between is repeated")
	}
	k.checkpoint = batch.Checkpoint
	if w.unfenced {
		k.previous = w.checkpoints[old]
	}
}

// isRewind reports whether an operator has made c. Every other batch reads a row.
func (w *world) isRewind(c *change.Checkpoint) bool {
	return w.kinds&rewind != 0 && w.point(c).rows == 0 && w.point(c).firstSeq != 0
}

// durable reports whether all that c passes is in Kafka, kept as missed, or in q.
func (w *world) durable(c *change.Checkpoint, q queue) bool {
	rows, stages := w.kafka.rows|w.missed, w.kafka.stages|w.missedStages
	for _, batch := range q.batches {
		rows, stages = w.including(batch, rows, stages)
	}
	p := w.point(c)
	return rows.containsAll(p.rows&w.captured()) && stages.containsAll(w.copies(p.progress))
}

func (w *world) including(batch *change.Batch, rows, stages set) (set, set) {
	for i := range batch.Records {
		if r := w.record(&batch.Records[i]); r.row >= 0 {
			rows |= 1 << r.row
		} else {
			stages |= 1 << r.stage
		}
	}
	return rows, stages
}

// check follows each move from the world before.
func (w *world) check(before *world) {
	if !w.kafka.wiped && !w.durable(w.kafka.checkpoint, queue{}) {
		w.violate("invariant 3: Kafka's checkpoint passes a record that Kafka lacks")
	}
	for i := range w.machines {
		m, was := &w.machines[i], before.machines[i].core.mode
		if !m.running {
			continue
		}
		// With a rival, the copies that count are those of Kafka's own snapshot.
		if !w.kafka.wiped && !w.rivals && !w.isRewind(w.kafka.checkpoint) && !w.durable(m.sent, m.queue) {
			w.violate("invariant 3: Send has acknowledged a record that is not durable")
		}
		switch mode := m.core.Mode(); {
		case mode == Direct && m.view.tail != nil && !m.stale:
			w.violate("mode: Direct overtakes the fallback")
		case mode == Direct && was == Starting && !m.session && m.core.options.Spools && m.offline:
			w.violate("mode: a start without Kafka does not spool")
		case mode == Draining && !m.session && m.connecting.Action == Wait, mode == Spooling && m.session && m.core.connected:
			w.violate("mode: %s does not say whether Kafka answers", mode)
		case mode == Stopped:
			w.violate("mode: a process is stopped without a reason")
		}
	}
}

// checkNeeded checks a planned commit. Guards that only save work must be shown to be needed too.
func (w *world) checkNeeded(m *machine, step Step) {
	local := &m.core.local
	if step.Save && w.kinds&failedSave == 0 && m.file.Copying == local.Copying && m.file.SeqFloor == local.SeqFloor {
		w.violate("waste: a commit waits for a save that tells the disk nothing")
	}
	held, next := w.point(local.Checkpoint), w.point(m.work().Checkpoint)
	if len(step.Batch.Records) == 0 && !w.isRewind(m.work().Checkpoint) && held.progress == next.progress && held.rows != next.rows && held.rows.containsAll(next.rows) {
		w.violate("waste: a commit tells Kafka nothing")
	}
}

// stop ends a process for a reason, which something must have justified.
func (w *world) stop(m *machine, reason error) {
	justified := w.rivals || w.sloppy || w.kafka.wiped
	if errors.Is(reason, ErrStateLost) || errors.Is(reason, ErrKafkaBehind) {
		justified = w.kafka.wiped || w.rivals && m.view.tail != nil
	}
	// A start without Kafka cannot know of a rewind that is not on its disk.
	if errors.Is(reason, ErrKafkaBehind) && w.isRewind(w.kafka.checkpoint) {
		justified = m.offline && m.view.tail != w.kafka.checkpoint && m.core.doubt == commit{}
	}
	if !justified || m.core.Mode() != Stopped {
		w.violate("invariant 6: the stream stops without cause: %v", reason)
	}
	m.process = process{stopped: errors.Unwrap(reason)}
	if other := w.other(m); other.running {
		w.home = w.index(other)
	}
}

// checkEnd judges a world in which nothing more happens without a fault.
func (w *world) checkEnd() {
	if w.kafka.wiped {
		return
	}
	// A rival's higher seq can keep the last uncaptured transactions out of the checkpoint.
	end, all := w.point(w.kafka.checkpoint), below(len(w.rows))
	if w.rivals {
		all = w.captured()
	}
	if !(end.rows | w.missed).containsAll(all) || end.progress < len(w.stages) && !w.misses {
		w.violate("invariant 6: the stream stands still at %s", w.describe(w.kafka.checkpoint))
	}
}

// key encodes all that can make two worlds differ.
type key struct {
	*source
	bytes []byte
	live  [3]string // the claims of Kafka and of the two processes
}

func (k *key) numbers(numbers ...int) {
	for _, n := range numbers {
		k.bytes = binary.AppendUvarint(k.bytes, uint64(n))
	}
}

func (k *key) flags(flags ...bool) {
	n := 0
	for i, flag := range flags {
		if flag {
			n |= 1 << i
		}
	}
	k.numbers(n)
}

// claims encodes ids by who has them, because nothing else about an id matters.
func (k *key) claims(ids ...string) {
	k.flags(len(ids) > 0, slices.Contains(ids, k.live[0]), slices.Contains(ids, k.live[1]), slices.Contains(ids, k.live[2]))
}

func (k *key) points(checkpoints ...*change.Checkpoint) {
	for _, c := range checkpoints {
		k.numbers(k.id(c))
	}
}

func (k *key) batch(batches ...*change.Batch) {
	k.numbers(len(batches))
	for _, batch := range batches {
		k.flags(batch != nil)
		if batch != nil {
			k.numbers(len(batch.Records), k.id(batch.Checkpoint))
			for i := range batch.Records {
				k.numbers(int(batch.Records[i].Timestamp))
			}
		}
	}
}

func (k *key) local(l *Local) {
	k.claims(l.Claims...)
	k.flags(l.Copying)
	k.numbers(k.id(l.Checkpoint), int(l.SeqFloor))
}

func (k *key) queue(q *queue) {
	k.points(q.base, q.tail)
	k.batch(q.batches...)
}

// coreFields is the number of fields that key.core knows.
const coreFields = 12

func (k *key) core(c *Core) {
	k.claims(c.options.Claim)
	k.bytes = append(k.bytes, c.mode[:2]...)
	k.flags(c.stopped, c.connected, c.fenced, c.claimed, c.offline)
	k.local(&c.local)
	k.local(&c.saved)
	k.points(c.from, c.tail, c.doubt.sent, c.doubt.stored)
}

var reasons = []error{ErrReplaced, ErrStateLost, ErrKafkaBehind, ErrStaleSnapshot, ErrSeqUsed}

// world omits the number of faults, because a world reached with fewer faults has more
// possible futures.
func (k *key) world(w *world) {
	k.bytes, k.live = k.bytes[:0], [...]string{w.kafka.claim, w.machines[0].core.options.Claim, w.machines[1].core.options.Claim}
	k.flags(w.rivals, w.sloppy, w.retried, w.kafka.down, w.kafka.wiped, w.kafka.claim == "")
	k.numbers(w.home, int(w.end), int(w.missed), int(w.missedStages))
	k.numbers(w.kafka.fence, int(w.kafka.rows), int(w.kafka.stages), int(w.kafka.seq))
	k.points(w.kafka.checkpoint, w.kafka.previous)
	for i := range w.machines {
		m := &w.machines[i]
		k.local(&m.file)
		k.queue(&m.queue)
		k.numbers(slices.Index(reasons, m.stopped) + 1)
		k.flags(m.running, m.session, m.asked, m.failed, m.delivered, m.stale, m.staked, m.offline, m.replaced,
			m.saving != nil, m.connecting.Save, m.committing.Save)
		if !m.running {
			continue
		}
		k.core(&m.core)
		k.numbers(int(m.connecting.Action), int(m.committing.Action), m.merged, m.at.server, int(m.at.rows), m.at.progress, int(m.at.seq))
		k.points(m.sent)
		k.batch(m.sending, m.draining, m.committing.Batch)
		k.queue(&m.view)
		if m.saving != nil {
			k.local(m.saving)
		}
	}
}
