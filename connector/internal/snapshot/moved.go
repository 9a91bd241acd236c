package snapshot

import (
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

var _ pipeline.MoveKeeper = (*Copier)(nil)

// MovedRows implements pipeline.MoveKeeper. The result lives until the job leaves
// the table or starts it again.
func (c *Copier) MovedRows(destination int, table change.TableName) *pipeline.MovedRows {
	c.mu.Lock()
	defer c.mu.Unlock()
	jobs := c.states[destination].Jobs
	if len(jobs) == 0 || jobs[0].Table != table || jobs[0].Keys != nil {
		return nil
	}
	if jobs[0].moved == nil {
		jobs[0].moved = new(pipeline.MovedRows)
	}
	return jobs[0].moved
}

// noteOwed brings each Job.Owes up to date.
func (c *Copier) noteOwed() {
	for _, state := range c.states {
		if len(state.Jobs) == 0 {
			continue
		}
		if job := &state.Jobs[0]; job.moved != nil && job.Owes != job.moved.Owes() {
			job.Owes, c.stored = !job.Owes, nil
		}
	}
}

// repeatIfLost restarts the table for the destinations that would lack a moved row.
func (c *Copier) repeatIfLost() {
	for _, state := range c.states {
		if len(state.Jobs) > 0 && state.Jobs[0].moved != nil && state.Jobs[0].moved.Lost() {
			c.repeat(&state.Jobs[0])
		}
	}
}

func (c *Copier) repeat(job *Job) {
	if job.After != nil {
		c.Log.Warn("restarting the table's snapshot for a sink that takes no updates, "+
			"because keys changed during the snapshot",
			"table", job.Table)
	}
	job.begin(job.Table)
	c.epoch, c.stored = c.epoch+1, nil
}
