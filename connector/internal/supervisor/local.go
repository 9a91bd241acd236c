package supervisor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/runner"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// local is the host that runs every stream in this process.
//
// A failed stream is restarted for as long as the process lives. The process exits once none of its
// streams is up, so that its supervisor gets an exit code. A process that watches its files keeps
// running, because a fix may be on its way.
type local struct {
	options  runner.Options
	watching bool
	forget   func(*stream.Spec)
	done     chan struct{}

	mu        sync.Mutex
	tasks     []*task
	replacing bool
	closeDone func()
}

// task is one stream. Its host's lock guards the last three fields.
type task struct {
	spec *stream.Spec
	stop context.CancelFunc
	done chan struct{}

	// failure lasts until the stream is streaming again, or is paused.
	failure        error
	waiting, ended bool
}

func newLocal(options runner.Options, watching bool, forget func(*stream.Spec)) *local {
	l := &local{options: options, watching: watching, forget: forget, done: make(chan struct{})}
	l.closeDone = sync.OnceFunc(func() { close(l.done) })
	return l
}

func (*local) admit([]*stream.Spec) error { return nil }

func (l *local) exhausted() <-chan struct{} { return l.done }

// update applies a change, and ends the process if no stream is up afterwards.
func (l *local) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	up := func(t *task) bool { return !t.ended && (l.watching || !t.waiting) }
	if !l.replacing && !slices.ContainsFunc(l.tasks, up) {
		l.closeDone()
	}
}

func (l *local) replace(ctx context.Context, gone, added []*stream.Spec) {
	l.update(func() { l.replacing = true })
	isGone := func(t *task) bool { return slices.Contains(gone, t.spec) }
	for _, t := range l.tasks {
		if isGone(t) {
			t.stop()
		}
	}
	for _, t := range l.tasks {
		if isGone(t) {
			<-t.done
			l.forget(t.spec)
		}
	}
	l.update(func() {
		l.tasks, l.replacing = slices.DeleteFunc(l.tasks, isGone), false
		for _, spec := range added {
			running, stop := context.WithCancel(ctx)
			t := &task{spec: spec, stop: stop, done: make(chan struct{})}
			l.tasks = append(l.tasks, t)
			go l.run(running, t)
		}
	})
}

func (l *local) run(ctx context.Context, t *task) {
	defer close(t.done)
	defer t.stop()
	options := l.options
	options.OnPhase = func(phase runner.Phase) {
		l.update(func() {
			t.waiting = false
			if phase != runner.Starting {
				t.failure = nil
			}
		})
	}
	options.Restart = func(failure error, wait time.Duration) bool {
		if l.isAlone() || options.UntilCaughtUp || errors.Is(failure, kafka.ErrReplaced) || !canRestart(t.spec) {
			return false
		}
		t.spec.Log.Error("the stream has failed", "error", failure, "restart_in", wait)
		l.update(func() { t.failure, t.waiting = failure, true })
		return true
	}
	err := runner.Run(ctx, t.spec, options)
	if err != nil && !l.isAlone() {
		t.spec.Log.Error("the stream has failed", "error", err)
	}
	l.update(func() {
		t.ended = true
		if err != nil {
			t.failure = err
		}
	})
}

// isAlone reports whether a stream's failure is also the failure of the process, and is reported as such.
func (l *local) isAlone() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.tasks) == 1 && !l.replacing && !l.watching
}

// canRestart is false for binlog files, because their run is meant to end. It is also false for a
// stream that keeps no checkpoint, which would skip or repeat changes by beginning at source.start again.
func canRestart(spec *stream.Spec) bool {
	isFiles := func(address mysqlconn.Address) bool { return address.Dir != "" }
	keepsCheckpoint := func(sink sinks.Config) bool {
		_, prints := sink.(*stream.StdoutConfig)
		return !prints
	}
	return !slices.ContainsFunc(spec.Addresses, isFiles) && slices.ContainsFunc(spec.Sinks, keepsCheckpoint)
}

func (l *local) close() error {
	var errs []error
	for _, t := range l.tasks {
		<-t.done
		errs = append(errs, named(t.spec, len(l.tasks), t.failure))
	}
	return problem.Join(errs...)
}
