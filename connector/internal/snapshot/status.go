package snapshot

import (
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
		return Status{}, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	status := Status{Table: t.Table, Rows: t.Rows, Estimate: max(t.Estimate, t.Rows), RowsPerSecond: c.meter.rate()}
	if t.Waits != "" {
		status.Waits, status.RowsPerSecond = t.Waits, 0
	}
	for _, state := range c.states {
		left := 0
		for i := range state.Jobs {
			left += state.Jobs[i].Left(c.tables)
		}
		status.TablesLeft = max(status.TablesLeft, left)
	}
	return status, true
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
