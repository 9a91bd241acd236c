// Package delivery decides what the Kafka sink does next: where a stream resumes,
// whether a process may claim it, and whether a batch is skipped, committed or
// spooled. It has no I/O, clock or lock, so a test can search every order of
// crashes, outages and takeovers.
//
// The test also disables each condition in this package in turn, and the search
// must then fail. A new guard therefore needs a history that shows why.
package delivery

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Mode says which way batches take.
//
//	Starting  Kafka answers and the fallback is empty           Direct
//	Starting  Kafka answers and the fallback holds batches      Draining
//	Starting  Kafka does not answer, and the disk says enough   Spooling
//	Direct    an attempt fails                                  Direct, with a commit in doubt
//	Direct    a batch is diverted                               Spooling
//	Spooling  Kafka answers                                     Draining
//	Draining  an attempt fails                                  Spooling
//	Draining  the fallback is empty                             Direct
//	any       one of this package's errors                      Stopped
type Mode string

// The modes.
const (
	// Starting has not decided yet where the stream resumes.
	Starting Mode = "starting"
	// Direct commits each batch to Kafka. The fallback is empty.
	Direct Mode = "direct"
	// Spooling appends each batch to the fallback, because Kafka is unavailable.
	Spooling Mode = "spooling"
	// Draining appends each batch to the fallback, and commits the oldest from there.
	Draining Mode = "draining"
	// Stopped does nothing more.
	Stopped Mode = "stopped"
)

// Options describe the process.
type Options struct {
	// Claim is the process's id in the state topic. No other process has it.
	Claim string
	// StartsOffline allows a start from the local checkpoint while Kafka is unavailable.
	StartsOffline bool
	// Spools says that the fallback is on.
	Spools bool
	// Unfenced says that there are no transactions, so a write can land after its
	// client has given up on it.
	Unfenced bool
}

// Disk is what a process finds on its machine.
type Disk struct {
	Local Local
	// Tail is the checkpoint of the fallback's newest batch, or nil if it is empty.
	// Base is the one that its oldest batch continues.
	Base, Tail *change.Checkpoint
}

// Core is one process's knowledge of a stream. Its invariants are:
//
//  1. Committed records are the source's, in order, once.
//  2. Seq rises, and stays under 2^53.
//  3. A checkpoint never passes a record that is not durable.
//  4. No snapshot or repair row follows a newer change of its key.
//  5. A replaced process commits nothing.
//  6. With no further failure, the stream drains, or stops with a reason.
//
// Resume, Admit, Route, Divert and Plan decide. The caller carries a decision out and
// reports the outcome. What the core believes of Kafka or the disk changes only
// on an outcome: a commit or a save that has begun may or may not have happened.
//
// Safety rests on Kafka's checkpoint alone, as read after fencing. The local
// checkpoint can be lost or stale, so it serves only to start without Kafka, and
// to notice that Kafka has lost the state. A rule that trusted it to tell this
// machine's commits from another's would fail as soon as the file was removed.
//
// A Core is not safe for concurrent use.
type Core struct {
	options   Options
	mode      Mode
	stopped   bool // overrides mode for good
	connected bool
	// fenced is true once local.Checkpoint has come from Kafka itself.
	fenced bool

	claimed bool
	// offline is true once the process has gone on without Kafka. By the time that
	// it connects, the stream may be another's.
	offline bool

	// local is what the next save writes. saved is what the file is sure to say.
	local, saved Local

	// from is the checkpoint that the next batch for Kafka continues, and tail the
	// one that the next batch for the fallback continues. Either is nil on a first start.
	from, tail *change.Checkpoint
	// doubt is the last commit that was begun, until its outcome is known.
	doubt commit
}

// commit moves Kafka to stored and the stream to sent. The two differ only after
// a failover to a server that committed in another order.
type commit struct{ sent, stored *change.Checkpoint }

// Action is the kind of a Step.
type Action uint8

// The actions.
const (
	// Wait means that nothing can be decided until Kafka answers.
	Wait Action = iota
	// Start resumes the stream from Step.From. Report Resumed.
	Start
	// Discard empties the fallback, all of which Kafka has. Report Emptied and ask again.
	Discard
	// Claim writes this process's claim and then fences. Report Claimed and Fenced.
	Claim
	// Fence fences earlier clients and reads Kafka's checkpoint. Report Fenced.
	Fence
	// Send takes the batch to Kafka: connect and ask Plan.
	Send
	// Spool appends the batch to the fallback, after Step.From. Report Spooled.
	Spool
	// Skip means that the batch needs no more work.
	Skip
	// Commit writes Step.Batch to Kafka. Report Committed or Failed.
	Commit
)

// Step is a decision.
type Step struct {
	Action Action
	// Save says that the local checkpoint must be saved first. A Claim may go ahead
	// if that fails, and a Commit may not.
	Save bool
	From *change.Checkpoint
	// Batch is what Kafka lacks. If records were left out, Indexes says where the others stood.
	Batch   *change.Batch
	Indexes []int
}

// New returns a core in the mode Starting.
func New(options Options, disk Disk) *Core {
	return &Core{options: options, mode: Starting, local: disk.Local, saved: disk.Local, from: disk.Base, tail: disk.Tail}
}

// Mode returns the current mode.
func (c *Core) Mode() Mode {
	if c.stopped {
		return Stopped
	}
	return c.mode
}

// Connected is true from a successful attempt at Kafka until one fails.
func (c *Core) Connected() bool { return c.connected }

// Stop enters the mode Stopped, for a reason that the caller has found.
func (c *Core) Stop() { c.stopped = true }

// Failed reports an attempt at Kafka that failed. Its commit, if any, stays in doubt.
func (c *Core) Failed() {
	c.connected = false
	if c.tail != nil {
		c.offline = true
	}
	if c.mode == Draining {
		c.mode = Spooling
	}
}

// succeeded follows every attempt that Kafka has answered.
func (c *Core) succeeded() {
	c.connected = true
	if c.mode == Spooling {
		c.mode = Draining
	}
}

// Route decides where a new batch goes.
func (c *Core) Route() Step {
	if c.mode == Direct {
		return Step{Action: Send}
	}
	return Step{Action: Spool, From: c.tail}
}

// Divert decides about a batch that Route sent to Kafka and that Kafka did not take.
func (c *Core) Divert(next *change.Checkpoint) Step {
	// An append that failed had reached the disk all the same, and has been drained.
	if same(c.from, next) {
		return Step{Action: Skip}
	}
	return Step{Action: Spool, From: c.from}
}

// Spooled reports that the fallback holds the batch with this checkpoint.
func (c *Core) Spooled(next *change.Checkpoint) {
	c.tail = next
	if c.mode == Direct {
		c.mode = Spooling
	}
}

// Emptied reports that the fallback is empty, with no append under way.
func (c *Core) Emptied() {
	c.tail = nil
	if c.mode != Starting {
		c.mode = Direct
	}
}
