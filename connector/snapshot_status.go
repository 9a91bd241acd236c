package connector

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// SnapshotStatus describes the snapshots in a stream's stored state.
type SnapshotStatus struct {
	// Jobs are in the order in which they will be done.
	Jobs []SnapshotJob `json:"jobs"`
	// Failed holds the latest jobs that were abandoned.
	Failed []SnapshotJob `json:"failed"`
	// Gaps holds the latest binlog ranges that `position set snapshot` skipped.
	Gaps []SnapshotGap `json:"gaps"`
}

// SnapshotJob is one request, or the initial snapshot.
type SnapshotJob struct {
	ID string `json:"id"`
	// Shard is empty unless the stream is a shard.
	Shard string `json:"shard,omitempty"`
	// What describes the request in words.
	What string `json:"what,omitempty"`
	// Waiting is true if the stream has not accepted the request yet.
	Waiting bool `json:"waiting,omitempty"`
	// Table is the current table. Rows of about Estimate rows are delivered.
	Table    change.TableName `json:"table,omitzero"`
	Rows     uint64           `json:"rows"`
	Estimate uint64           `json:"estimate"`
	Error    string           `json:"error,omitempty"`
	// Waits, if set, says why the job cannot continue yet.
	Waits string `json:"waits,omitempty"`
}

// SnapshotGap is a range of the binlog whose changes were never sent. Rows that were deleted in it
// stay at the destinations until they are repaired.
type SnapshotGap struct {
	From    string    `json:"from"`
	To      string    `json:"to"`
	GivenUp time.Time `json:"given_up"`
	Shard   string    `json:"shard,omitempty"`
}

// Snapshots reports on the sink that is furthest behind, without disturbing a running stream. It
// fails for a stream that has no checkpoint.
func Snapshots(ctx context.Context, config Config) (status SnapshotStatus, err error) {
	status = SnapshotStatus{Jobs: []SnapshotJob{}, Failed: []SnapshotJob{}, Gaps: []SnapshotGap{}}
	all, err := besideEach(ctx, config, func(ctx context.Context, spec *stream.Spec) ([]SnapshotStatus, error) {
		stored, err := admin.Snapshots(ctx, spec)
		if err != nil {
			return nil, err
		}
		return []SnapshotStatus{describeSnapshots(spec.Shard.Name, stored)}, nil
	})
	for _, its := range all {
		status.Jobs, status.Failed = append(status.Jobs, its.Jobs...), append(status.Failed, its.Failed...)
		status.Gaps = append(status.Gaps, its.Gaps...)
	}
	return status, err
}

func describeSnapshots(shard string, stored admin.StoredSnapshots) (status SnapshotStatus) {
	state, requests := stored.State, stored.Requests
	for _, job := range state.Jobs {
		status.Jobs = append(status.Jobs, SnapshotJob{
			ID: job.ID, Shard: shard, What: describeJob(job), Table: job.Table, Rows: job.Rows, Estimate: job.Estimate, Waits: job.Waits,
		})
	}
	for _, sweep := range state.Sweeps {
		status.Jobs = append(status.Jobs, SnapshotJob{
			ID: snapshot.ResyncID, Shard: shard, What: describeSweep(sweep.Table),
			Table: sweep.Table, Rows: sweep.Deleted, Waits: sweep.Waits,
		})
	}
	for _, id := range slices.Sorted(maps.Keys(requests)) {
		if slices.Contains(state.Handled, id) {
			continue
		}
		request, err := snapshot.ParseRequest(requests[id])
		job := SnapshotJob{ID: id, Shard: shard, Waiting: true, What: describeJob(request.Job(id))}
		if err != nil {
			job.What = "unreadable: " + err.Error()
		} else if request.Cancel {
			job.What = "cancel all earlier snapshots"
		} else if request.Sweep != "" {
			job.What = describeSweep(request.Only)
		}
		status.Jobs = append(status.Jobs, job)
	}
	for _, failure := range state.Failures {
		status.Failed = append(status.Failed, SnapshotJob{ID: failure.ID, Shard: shard, Table: failure.Table, Error: failure.Error})
	}
	for _, gap := range state.Gaps {
		status.Gaps = append(status.Gaps, SnapshotGap{gap.From, gap.To, gap.GivenUp, shard})
	}
	return status
}

func describeSweep(table change.TableName) string {
	return "deletes for the rows gone from " + table.String()
}

func describeJob(job snapshot.Job) string {
	what := cmp.Or(job.Only.String(), strings.Join(job.Scope.Tables, ", "), "all tables")
	switch {
	case job.Keys != nil:
		return fmt.Sprintf("%d keys of %s", len(job.Keys), what)
	case job.Except != nil:
		return "tables added to " + what
	case job.Where != "":
		return what + " where " + job.Where
	}
	return what
}
