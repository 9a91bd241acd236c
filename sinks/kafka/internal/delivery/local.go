package delivery

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	// SeqJump is added to a Seq that Kafka has not confirmed. No commit goes more than half
	// of SeqJump beyond the local checkpoint.
	SeqJump = 1 << 34
	// lastJump reserves half of the numbers under 2^53 for events.
	lastJump = 1 << 52
)

// Local is the local checkpoint: what a machine remembers of Kafka, so that it can
// start while Kafka is unavailable.
type Local struct {
	// Claims holds the last claim that is known to be this machine's, and those
	// that it may have written since.
	Claims []string
	// Checkpoint is one that Kafka has committed. Kafka may have later ones.
	Checkpoint *change.Checkpoint
	// Copying is true if a snapshot may have progressed further in Kafka than in
	// Checkpoint. The stream must then not start from Checkpoint.
	Copying bool
	// SeqFloor is the highest Seq that a commit has jumped to.
	SeqFloor uint64
}

func (l *Local) seq() uint64 { return max(seqOf(l.Checkpoint), l.SeqFloor) }

// allows reports whether a claim may be this machine's. If no claims are recorded, any claim may be.
func (l *Local) allows(claim string) bool {
	return len(l.Claims) == 0 || slices.Contains(l.Claims, claim)
}

// prepareLocal updates the local checkpoint so that it is valid whether or not next is
// committed. It reports whether the file may still need that update.
func (c *Core) prepareLocal(next *change.Checkpoint) (save bool) {
	if !sameProgress(next, c.local.Checkpoint) {
		c.local.Copying = true
	}
	if next.Seq > c.saved.seq()+SeqJump/2 {
		c.local.SeqFloor = next.Seq
		return true
	}
	return c.local.Copying && !c.saved.Copying
}

// Saving reports that a save begins, and returns what it writes. A save that fails
// needs no report. Saves must not overlap each other, but may overlap commits.
func (c *Core) Saving() Local {
	// From now on the file may be the old one or the new one.
	c.saved.Copying = c.saved.Copying && c.local.Copying
	return c.local
}

// Saved reports that the file durably holds what Saving returned.
func (c *Core) Saved(local Local) { c.saved = local }
