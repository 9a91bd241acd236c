// Package supervisor runs the streams of a process, by itself or as a worker of a
// cluster, and replaces those that a reload has changed.
package supervisor

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/monitor"
	"github.com/millrace-cdc/millrace/connector/internal/runner"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
)

// Options say how streams run together.
type Options struct {
	// Cluster is empty for a process that runs all of its streams itself.
	Cluster string
	Runner  runner.Options
	Log     *slog.Logger
	// OnStart, if set, is called with all streams whenever some are new. It must not block.
	OnStart func([]*stream.Spec)

	// Load returns the streams that should run now. For an unchanged stream it returns the same
	// pointer as before. It is called for each Signal, and when Fingerprint changes.
	Load   func(current []*stream.Spec) ([]*stream.Spec, error)
	Signal <-chan os.Signal
	// Fingerprint, if set, is polled. Its result changes whenever Load's files do.
	Fingerprint func() string
}

// host is where streams run. Only the supervisor's goroutine calls it.
type host interface {
	// admit returns an error if these streams cannot run together. It changes nothing.
	admit([]*stream.Spec) error
	// replace stops the streams that are gone, and then starts the new ones, which may need the
	// resources that the old ones held.
	replace(ctx context.Context, gone, added []*stream.Spec)
	// exhausted is closed when the process has nothing left to do.
	exhausted() <-chan struct{}
	// close waits for all streams. It is called after the context given to replace has ended.
	close() error
}

// supervisor keeps one invariant: a reload does everything that can fail before it touches a stream.
type supervisor struct {
	Options
	host    host
	specs   []*stream.Spec
	memory  memory
	servers map[string]*monitor.Server // held open, so that they outlive the streams that they show
	// refusal is the error that rejected the last reload.
	refusal error
}

// Run returns when ctx ends, or outside a cluster when no stream is left to run.
func Run(ctx context.Context, specs []*stream.Spec, options Options) error {
	s := &supervisor{Options: options, servers: map[string]*monitor.Server{}}
	s.Runner.Pool = s.memory.pool.Load
	if s.Cluster != "" {
		s.host = newWorker(s.Cluster, s.Runner, s.Log)
	} else {
		s.host = newLocal(s.Runner, s.Fingerprint != nil, s.forget)
	}
	defer s.releaseServers(nil)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if _, err := s.apply(ctx, specs); err != nil {
		return err
	}
	s.serve(ctx)
	stop()
	return s.host.close()
}

func (s *supervisor) serve(ctx context.Context) {
	files := newWatcher(s.Fingerprint)
	defer files.stop()
	for {
		select {
		case <-s.Signal:
			s.reload(ctx, true)
		case <-files.ticks:
			if files.due(s.refusal != nil) {
				s.reload(ctx, false)
			}
		case <-s.host.exhausted():
			return
		case <-ctx.Done():
			return
		}
	}
}

// reload does not log the same outcome twice, unless an operator asked for the reload.
func (s *supervisor) reload(ctx context.Context, asked bool) {
	var changed changes
	specs, err := s.Load(s.specs)
	if err == nil {
		changed, err = s.apply(ctx, specs)
	}
	repeated := fmt.Sprint(err) == fmt.Sprint(s.refusal) && len(changed.gone)+len(changed.added) == 0
	if repeated && !asked {
		return
	}
	s.refusal = err
	for _, server := range s.servers {
		server.Reloaded(err)
	}
	if err != nil {
		s.Log.Error("the new configuration was rejected; the streams keep running unchanged", "error", err)
		return
	}
	added, restarted, removed := changed.names()
	s.Log.Info("reloaded", "added", added, "restarted", restarted, "removed", removed, "unchanged", len(specs)-len(changed.added))
}

// apply changes nothing if it fails.
func (s *supervisor) apply(ctx context.Context, specs []*stream.Spec) (changes, error) {
	defer func() { s.releaseServers(s.specs) }()
	if err := s.host.admit(specs); err != nil {
		return changes{}, err
	}
	if err := s.holdServers(specs); err != nil {
		return changes{}, err
	}
	changed := changes{gone: without(s.specs, specs), added: without(specs, s.specs)}
	s.specs = specs
	s.memory.divide(specs, s.Log)
	s.host.replace(ctx, changed.gone, changed.added)
	if s.OnStart != nil && len(changed.added) > 0 {
		s.OnStart(specs)
	}
	return changed, nil
}

func (s *supervisor) holdServers(specs []*stream.Spec) error {
	for _, spec := range specs {
		if spec.HTTP == "" || s.servers[spec.HTTP] != nil {
			continue
		}
		server, err := monitor.Open(spec.HTTP, s.Log)
		if err != nil {
			return named(spec, len(specs), fmt.Errorf("http: %w", err))
		}
		s.servers[spec.HTTP] = server
	}
	return nil
}

// releaseServers closes the servers that none of these streams uses.
func (s *supervisor) releaseServers(specs []*stream.Spec) {
	for address, server := range s.servers {
		if !slices.ContainsFunc(specs, func(spec *stream.Spec) bool { return spec.HTTP == address }) {
			server.Close()
			delete(s.servers, address)
		}
	}
}

func (s *supervisor) forget(spec *stream.Spec) {
	if server := s.servers[spec.HTTP]; server != nil {
		server.Forget(spec.Name)
	}
}

// named adds the stream's name to an error if there are several streams.
func named(spec *stream.Spec, streams int, err error) error {
	if err == nil || streams == 1 {
		return err
	}
	return fmt.Errorf("stream %s: %w", spec.Name, err)
}

// changes lists removed and added streams. A changed stream is in both lists.
type changes struct{ gone, added []*stream.Spec }

func (c changes) names() (added, restarted, removed []string) {
	gone := map[string]bool{}
	for _, spec := range c.gone {
		gone[spec.Name] = true
	}
	added, restarted = []string{}, []string{}
	for _, spec := range c.added {
		if gone[spec.Name] {
			restarted = append(restarted, spec.Name)
			delete(gone, spec.Name)
		} else {
			added = append(added, spec.Name)
		}
	}
	return added, restarted, append([]string{}, slices.Sorted(maps.Keys(gone))...)
}

func without(all, others []*stream.Spec) []*stream.Spec {
	return slices.DeleteFunc(slices.Clone(all), func(spec *stream.Spec) bool { return slices.Contains(others, spec) })
}
