package runner

import (
	"context"
	"sync"

	"github.com/millrace-cdc/millrace/connector/internal/schedule"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
)

// startVerifying follows the stream's schedule, if it has one, until stop is called.
func (f *follower) startVerifying(ctx context.Context, copier *snapshot.Copier) (stop func()) {
	if f.spec.Verify.Every == 0 {
		return func() {}
	}
	if f.untilCaughtUp {
		f.spec.Log.Warn("verify.every has no effect on a run that ends once it has caught up: run `millrace verify` afterwards")
		return func() {}
	}
	scheduler := &schedule.Scheduler{Spec: f.spec, Show: f.verifying.Store, Copying: func() bool {
		status, _ := copier.Status()
		return copier.Busy() && status.Waits == ""
	}}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { scheduler.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
