package snapshot

import (
	"cmp"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Status describes the running snapshot.
type Status struct {
	Table change.TableName
	// Rows is the number of the table's rows copied so far. Estimate is the server's estimate of
	// the total.
	Rows, Estimate uint64
	RowsPerSecond  float64
	// TablesLeft includes Table.
	TablesLeft int
	// Waits, if set, says why Table cannot be copied yet. Then there is no rate.
	Waits string
}

// Status reports false when there is nothing to copy.
func (c *Copier) Status() (Status, bool) {
	t := c.nextTask()
	if t == nil || t.Table.Name == "" {
		return c.sweepStatus()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	status := Status{Table: t.Table, Rows: t.Rows, Estimate: max(t.Estimate, t.Rows), RowsPerSecond: c.meter.rate()}
	if t.Waits != "" {
		status.Waits, status.RowsPerSecond = t.Waits, 0
	}
	for _, state := range c.states {
		left := len(state.Sweeps)
		for i := range state.Jobs {
			left += state.Jobs[i].Left(c.tables)
		}
		status.TablesLeft = max(status.TablesLeft, left)
	}
	return status, true
}

// sweepStatus counts a table's deletions as its rows.
func (c *Copier) sweepStatus() (status Status, sweeping bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, state := range c.states {
		if len(state.Sweeps) == 0 {
			continue
		}
		first := slices.MaxFunc(state.Sweeps, func(a, b Sweep) int { return cmp.Compare(a.Deleted, b.Deleted) })
		if !sweeping || first.Deleted > status.Rows || first.Waits != "" {
			status = Status{Table: first.Table, Rows: first.Deleted, Estimate: first.Deleted, TablesLeft: len(state.Sweeps), Waits: first.Waits}
		}
		sweeping = true
	}
	if sweeping && status.Waits == "" {
		status.RowsPerSecond = c.meter.rate()
	}
	return status, sweeping
}

// meter measures a rate over about the last ten seconds.
type meter struct {
	since time.Time
	rows  float64
}

const meterSpan = 10 * time.Second

func (m *meter) add(rows int) {
	if elapsed := time.Since(m.since); elapsed > meterSpan {
		kept := meterSpan / 2
		if elapsed > 2*meterSpan { // after a pause
			kept = 0
		}
		m.rows, m.since = m.rate()*kept.Seconds(), time.Now().Add(-kept)
	}
	m.rows += float64(rows)
}

func (m *meter) rate() float64 { return m.rows / max(time.Since(m.since).Seconds(), 0.1) }
