package delivery

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Resume decides where the stream resumes. Call it once Kafka has responded or failed.
// With a non-empty fallback, also call it if Kafka is slow to respond.
func (c *Core) Resume() Step {
	held := c.local.Checkpoint
	switch {
	case c.fenced && c.tail == nil:
		return Step{Action: Start, From: held}
	case c.fenced && covers(held, c.tail): // the binlog at the tail may have been purged
		return Step{Action: Discard}
	case c.fenced:
		return startAt(c.tail, max(c.tail.Seq, seqOf(held)))
	case c.tail != nil:
		return c.jump(c.tail)
	case c.options.StartsOffline && held != nil && !c.local.Copying:
		return c.jump(held)
	}
	return Step{Action: Wait}
}

// jump resumes from a checkpoint that Kafka may have passed, with a Seq above any
// that this machine can have committed.
func (c *Core) jump(from *change.Checkpoint) Step {
	seq := max(from.Seq, c.local.seq()) + SeqJump
	if seq > lastJump {
		return Step{Action: Wait}
	}
	return startAt(from, seq)
}

func startAt(from *change.Checkpoint, seq uint64) Step {
	raised := *from
	raised.Seq = seq
	return Step{Action: Start, From: &raised}
}

// Resumed reports that the stream has resumed as Resume decided.
func (c *Core) Resumed() {
	switch {
	case c.tail != nil:
	case c.fenced:
		c.from = c.local.Checkpoint
	default:
		c.from, c.offline = c.local.Checkpoint, true
		if c.options.Spools {
			c.tail = c.from
		}
	}
	switch {
	case c.tail == nil:
		c.mode = Direct
	case c.connected:
		c.mode = Draining
	default:
		c.mode = Spooling
	}
}

// Admit decides whether the process may take over the stream. last is the current
// claim, or empty if there is none. Admit must be called before fencing. Being fenced
// proves nothing, because a transaction timeout looks the same. Fencing back without
// checking the claim would stop a legitimate successor.
func (c *Core) Admit(last string) (Step, error) {
	switch {
	case last == c.options.Claim:
		return Step{Action: Fence}, nil
	case last == "" && c.local.Checkpoint != nil:
		return Step{}, c.stop(ErrStateLost, nil, c.local.Checkpoint)
	case c.claimed, c.offline && !c.local.allows(last):
		return Step{}, c.stop(ErrReplaced, nil, nil)
	}
	if c.local.allows(c.options.Claim) {
		return Step{Action: Claim}, nil
	}
	// Save first, or after a crash this machine's claim would look like another machine's.
	c.local.Claims = append(slices.Clip(c.local.Claims), c.options.Claim)
	return Step{Action: Claim, Save: true}, nil
}

// Claimed reports that Kafka has acknowledged the claim.
func (c *Core) Claimed() { c.claimed = true }

// Fenced reports what a new session read once no earlier commit could still complete:
// the current claim, and Kafka's checkpoint, which is nil if there is none.
func (c *Core) Fenced(claim string, held *change.Checkpoint) error {
	known := c.local.Checkpoint
	switch {
	case claim != c.options.Claim:
		return c.stop(ErrReplaced, nil, nil)
	case c.doubt.stored != nil && same(held, c.doubt.stored):
		c.from = c.doubt.sent
	case seqOf(held) < seqOf(known):
		if !c.fenced || !c.options.Unfenced {
			return c.stop(ErrStateLost, held, known)
		}
		// A delayed write has put an older checkpoint last in the topic. No record is missing,
		// and the next commit replaces that checkpoint.
		held = known
	case !reached(held, c.from) && !same(held, c.tail): // the tail may be a rewind
		return c.stop(ErrKafkaBehind, held, c.from)
	}
	c.local.Claims = []string{c.options.Claim}
	c.fenced, c.claimed = true, true
	c.confirm(held)
	return nil
}
