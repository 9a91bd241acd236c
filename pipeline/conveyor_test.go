package pipeline

import "testing"

// While a sink stalls, a position that moves makes an empty run every second.
func TestSpareRunsAreBoundedInBytes(t *testing.T) {
	limits := newLimits(1<<20, nil)
	c := newConveyor(limits, 1, 1, new(Stats))
	recycle := func(r *run) { c.recycle(c.newPart(r)) }
	var stalled []*run
	for range 1000 {
		stalled = append(stalled, c.newRun())
	}
	for _, r := range stalled {
		recycle(r)
	}
	for range 2000 {
		r := c.newRun()
		r.raw = append(r.raw, make([]byte, 16<<10)...)
		recycle(r)
	}
	var kept int64
	for r := c.spareRuns.get(); r != nil; r = c.spareRuns.get() {
		kept += r.footprint()
	}
	if kept == 0 || kept > limits.runs+c.largest {
		t.Errorf("%d bytes are kept for reuse, with a share of %d", kept, limits.runs)
	}
}
