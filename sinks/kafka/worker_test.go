package kafka

import (
	"context"
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func alwaysOwner(ctx context.Context, claim func(context.Context) error) error { return claim(ctx) }

func (r *rig) newWorker(dir string, whileOwner func(context.Context, func(context.Context) error) error) *workerSender {
	env := r.env
	env.StateDir = dir
	sender, err := r.config.InCluster("test", whileOwner).NewSender(env)
	must(r.t, err)
	r.t.Cleanup(func() { must(r.t, sender.Stop()) })
	return sender.(*workerSender)
}

func (r *rig) startWorker(dir string) (*workerSender, *change.Checkpoint) {
	w := r.newWorker(dir, alwaysOwner)
	held, err := w.Start(r.t.Context())
	must(r.t, err)
	return w, held
}

func onlyCheckpoint(n int) *change.Batch {
	return &change.Batch{Checkpoint: &change.Checkpoint{Position: position(n), Seq: uint64(n)}}
}

func TestWorkerIsReplacedOnlyByAnOutsider(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		first, _ := r.startWorker(t.TempDir())
		second, _ := r.startWorker(t.TempDir())
		if err := first.Send(t.Context(), onlyCheckpoint(1)); err == nil || errors.Is(err, ErrReplaced) {
			t.Errorf("after another worker's claim: %v", err)
		}
		must(t, second.Send(t.Context(), onlyCheckpoint(1)))
		r.start()
		if err := second.Send(t.Context(), onlyCheckpoint(2)); !errors.Is(err, ErrReplaced) {
			t.Errorf("after an outsider's claim: %v", err)
		}
	})
}

func TestWorkerThatIsNoOwnerLeavesTheOwnerAlone(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t)
		owner, _ := r.startWorker(t.TempDir())
		ctx, cancel := context.WithCancel(t.Context())
		evicted := r.newWorker(t.TempDir(), func(context.Context, func(context.Context) error) error {
			cancel()
			return kerr.UnknownMemberID
		})
		if _, err := evicted.Start(ctx); err == nil {
			t.Error("the evicted worker started")
		}
		must(t, owner.Send(t.Context(), onlyCheckpoint(1)))
		if owner.Counts().Failures > 0 {
			t.Error("the owner was fenced")
		}
	})
}

func TestWorkerNeverStartsFromItsLocalCopy(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r, dir := newRig(t), t.TempDir()
		r.config.CanMissEvent = true // which outside a cluster allows such a start
		for n, dir := range []string{dir, t.TempDir()} {
			w, _ := r.startWorker(dir)
			must(t, w.Send(t.Context(), onlyCheckpoint(n+1)))
			must(t, w.Stop())
		}
		fault := r.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.UnknownServerError})
		if _, held := r.startWorker(dir); held.Position != position(2) || fault.Hits() != 1 {
			t.Errorf("after %d failures it resumes at %v", fault.Hits(), held.Position)
		}
	})
}
