package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/connector/internal/supervisor"
)

// Streams are the streams of one process.
type Streams struct {
	// Cluster, if set, makes the process a worker: it runs those of Configs that
	// Kafka's coordinator gives it, among all workers that use this name. Streams
	// must then have only exactly-once Kafka sinks, and run with no fallback.
	Cluster string
	Configs []Config
	// Shards, if set, has Load keep only the shards of these names.
	Shards []string

	// loaded has all that Load has read, before Shards narrowed it.
	loaded []Config
}

// Load sets Configs from files, and from the .yaml, .yml and .json files in
// folders, each read as by [LoadConfig]. It reports the faults of all of them at
// once, with those that they have together or in the Cluster. A file that has shards
// gives a Config for each, as by [Config.Split].
func (s *Streams) Load(paths []string, overrides ...func(*Config)) error {
	var files []string
	var faults problem.List
	for _, path := range paths {
		found, err := configFiles(path)
		if files = append(files, found...); err != nil {
			faults = append(faults, &problem.ConfigError{File: path, Err: err})
		}
	}
	var configs []Config
	var origins []string
	for _, file := range files {
		// As an override, this sees also a configuration that has faults.
		keep := func(config *Config) {
			for _, own := range config.Split() {
				configs, origins = append(configs, own), append(origins, file)
			}
		}
		_, its := loadConfig(file, append(slices.Clip(overrides), keep))
		if len(files) > 1 {
			its = its.In(file)
		}
		faults = append(faults, its...)
	}
	chosen, err := chooseShards(configs, s.Shards)
	if !slices.ContainsFunc(faults, func(fault *problem.ConfigError) bool { return fault.Key == "" }) { // else a file is unread
		faults.Add("shards", err)
	}
	if faults = append(faults, jointFaults(s.Cluster, configs, origins)...); faults != nil {
		return configErrors(faults)
	}
	s.Configs, s.loaded = chosen, configs
	return nil
}

// configFiles skips what editors and Kubernetes keep in such folders: hidden files
// and the schema.
func configFiles(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil //nolint:nilerr // LoadConfig says what is wrong with it
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the directory: %w", errors.Unwrap(err))
	}
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		stray := entry.IsDir() || entry.Name()[0] == '.' || strings.HasSuffix(entry.Name(), ".schema.json")
		if !stray && slices.Contains([]string{".yaml", ".yml", ".json"}, extension) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if files == nil {
		return nil, errors.New("the directory holds no .yaml, .yml or .json file")
	}
	return files, nil
}

// Run runs each stream as [Run] does. One that fails is logged, and started again after a
// wait while the others go on. Run returns the errors of the streams that are down: when ctx
// ends, or when none is up. Under Reload.Watch it waits for them instead.
//
// Never started again are a stream that another process has taken over, one that is to
// catch up or reads binlog files, and one that keeps no checkpoint.
//
// Their buffers share one budget: a quarter of the runtime's memory limit, if it has
// one. See [runtime/debug.SetMemoryLimit].
//
// In a cluster, Run returns only when ctx ends, after handing its streams over.
func (s *Streams) Run(ctx context.Context, options RunOptions) error {
	options.Log = cmp.Or(options.Log, slog.Default())
	loader := specLoader{cluster: s.Cluster, options: options}
	specs, err := loader.specs(s.Configs, nil)
	if err != nil {
		return err
	}
	how := supervisor.Options{Cluster: s.Cluster, Runner: options.forRunner(), Log: options.Log}
	var advising sync.WaitGroup
	defer advising.Wait()
	how.OnStart = func(all []*stream.Spec) { advising.Go(func() { warnOfSharedKeys(ctx, all, options.Log) }) }
	if reload := options.Reload; reload != nil {
		how.Load, how.Signal = loader.reload, reload.Signal
		if len(reload.Watch) > 0 {
			how.Fingerprint = func() string { return fingerprint(reload.Watch) }
		}
	}
	return supervisor.Run(ctx, specs, how)
}

func (s *Streams) validate(options RunOptions) error {
	var faults problem.List
	if len(s.Configs) == 0 {
		faults.Addf("", "there is no stream to run")
	}
	if s.Cluster != "" && options.UntilCaughtUp {
		faults.Addf("cluster", "a cluster worker runs until it is stopped, and cannot exit when it has caught up")
	}
	var origins []string
	for _, config := range s.Configs {
		origin := ""
		if len(s.Configs) > 1 {
			origin = "stream " + config.Name
		}
		faults = append(faults, config.faults().In(origin)...)
		origins = append(origins, slices.Repeat([]string{origin}, max(len(config.Shards), 1))...)
	}
	return configErrors(append(faults, jointFaults(s.Cluster, splitAll(s.Configs), origins)...))
}
