package admin

import (
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestARaisedSeqIsNoMove(t *testing.T) {
	planned := change.Checkpoint{Position: change.Position{File: "binlog.000002", Offset: 400}, Seq: 7}
	for name, c := range map[string]struct {
		edit func(*change.Checkpoint)
		same bool
	}{
		"a raised seq":        {func(c *change.Checkpoint) { c.Seq += 1 << 34 }, true},
		"a later position":    {func(c *change.Checkpoint) { c.Position.Offset++ }, false},
		"an earlier position": {func(c *change.Checkpoint) { c.Position.Offset-- }, false},
		"a snapshot":          {func(c *change.Checkpoint) { c.Snapshot = []byte("{}") }, false},
	} {
		held := planned
		c.edit(&held)
		if samePlace(&planned, &held) != c.same {
			t.Errorf("after %s, samePlace is %t", name, !c.same)
		}
	}
	if samePlace(nil, &planned) || !samePlace(nil, nil) {
		t.Error("a first checkpoint is a move, and its absence is none")
	}
}
