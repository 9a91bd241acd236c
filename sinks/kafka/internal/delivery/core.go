// Package delivery decides what the Kafka sink does next: where a stream resumes,
// whether a process may claim it, and whether a batch is skipped, committed or spooled.
// It has no I/O, clock or lock, so a test can search every order of crashes, outages
// and takeovers.
//
// The test also disables each condition in this package in turn, and the search must
// then fail. So a new guard needs a history that fails without it.
package delivery

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Mode says where batches go.
//
//	Starting  Kafka answers and the fallback is empty           Direct
//	Starting  Kafka answers and the fallback holds batches      Draining
//	Starting  Kafka is down, and the disk has a resume point    Spooling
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
	// StartsOffline allows starting from the local checkpoint while Kafka is unavailable.
	StartsOffline bool
	// Spools is true if the fallback is on.
	Spools bool
	// Unfenced is true if the sink uses no transactions. A write can then land after its
	// client has given up on it.
	Unfenced bool
}

// Disk is the state that a process finds on its local disk.
type Disk struct {
	Local Local
	// Tail is the checkpoint of the fallback's newest batch, or nil if it is empty. Base is
	// the checkpoint before its oldest batch.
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
// Resume, Admit, Route, Divert and Plan make decisions. The caller carries out each
// decision and reports the outcome. The core updates its view of Kafka and the disk
// only on an outcome, because a commit or save that has begun may or may not have taken
// effect.
//
// Safety depends only on Kafka's checkpoint, as read after fencing. The local
// checkpoint can be lost or stale, so it is used only to start without Kafka, and to
// detect that Kafka has lost the state. A rule that trusted it to tell this machine's
// commits from another's would fail as soon as the file was removed.
//
// A Core is not safe for concurrent use.
type Core struct {
	options   Options
	mode      Mode
	stopped   bool // overrides mode permanently
	connected bool
	// fenced is true once local.Checkpoint has come from Kafka itself.
	fenced bool

	claimed bool
	// offline is true once the process has continued without Kafka. By the time it
	// connects, another process may own the stream.
	offline bool

	// local is what the next save writes. saved is what the file is known to contain.
	local, saved Local

	// from is the checkpoint before the next batch for Kafka. tail is the checkpoint before
	// the next batch for the fallback. Each is nil on a first start.
	from, tail *change.Checkpoint
	// doubt is the last commit that was begun, until its outcome is known.
	doubt commit
}

// commit advances Kafka's checkpoint to stored and the stream's to sent. The two differ
// only after a failover to a server that committed in a different order.
type commit struct{ sent, stored *change.Checkpoint }

// Action is the kind of a Step.
type Action uint8

// The actions.
const (
	// Wait means that nothing can be decided until Kafka answers.
	Wait Action = iota
	// Start resumes the stream from Step.From. Report Resumed.
	Start
	// Discard empties the fallback, because Kafka has committed all of it. Report Emptied
	// and ask again.
	Discard
	// Claim writes this process's claim and then fences. Report Claimed and Fenced.
	Claim
	// Fence fences earlier clients and reads Kafka's checkpoint. Report Fenced.
	Fence
	// Send sends the batch to Kafka: connect, then call Plan.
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
	// Save means that the local checkpoint must be saved first. If saving fails, a Claim
	// may go ahead, but a Commit may not.
	Save bool
	From *change.Checkpoint
	// Batch holds the records that Kafka does not have yet. If some were left out, Indexes has
	// the original index of each remaining record.
	Batch   *change.Batch
	Indexes []int
}

// New returns a core in Starting mode.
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

// Connected is true after a successful attempt to reach Kafka, until an attempt fails.
func (c *Core) Connected() bool { return c.connected }

// Stop enters Stopped mode, for a reason that the caller has found.
func (c *Core) Stop() { c.stopped = true }

// Failed reports a failed attempt to reach or write to Kafka. Its commit, if any, stays in doubt.
func (c *Core) Failed() {
	c.connected = false
	if c.tail != nil {
		c.offline = true
	}
	if c.mode == Draining {
		c.mode = Spooling
	}
}

// succeeded is called after every successful attempt.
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

// Divert decides what to do with a batch that Route sent to Kafka, but Kafka did not accept.
func (c *Core) Divert(next *change.Checkpoint) Step {
	// An append that reported failure did reach the disk, and its batch has been drained.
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

// Emptied reports that the fallback is empty, with no append in progress.
func (c *Core) Emptied() {
	c.tail = nil
	if c.mode != Starting {
		c.mode = Direct
	}
}
