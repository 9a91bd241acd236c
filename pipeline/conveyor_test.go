package pipeline

import "testing"

// While a sink stalls, a position that moves makes an empty run every second.
func TestSpareRunsAreBoundedInBytes(t *testing.T) {
	limits := newLimits(1 << 20)
	c := newConveyor(limits, 1, 1, new(Stats))
	var stalled []*run
	for range 1000 {
		stalled = append(stalled, c.newRun())
	}
	for _, r := range stalled {
		c.recycle(r)
	}
	for range 2000 {
		r := c.newRun()
		r.raw = append(r.raw, make([]byte, 16<<10)...)
		c.recharge(r)
		c.recycle(r)
	}
	var kept int64
	for r := c.spare.get(); r != nil; r = c.spare.get() {
		kept += r.footprint()
	}
	if kept == 0 || kept > limits.runs+c.largest {
		t.Errorf("%d bytes are kept for reuse, with a share of %d", kept, limits.runs)
	}
}
