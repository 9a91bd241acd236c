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
	// Cluster, if set, makes the process a worker: Kafka's group coordinator distributes Configs
	// among all workers with this cluster name. Streams must then have only exactly-once Kafka
	// sinks, and run with no fallback.
	Cluster string
	Configs []Config
	// Shards, if set, makes Load keep only the shards with these names.
	Shards []string

	// loaded holds every Config that Load has read, before Shards narrowed the list.
	loaded []Config
}

// Load sets Configs from files, and from the .yaml, .yml and .json files in directories. Each file
// is read as by [LoadConfig]. Load reports the errors of all files at once, including conflicts
// between files and with the Cluster.
//
// A file that has shards gives one Config per shard, as by [Config.Split].
func (s *Streams) Load(paths []string, overrides ...func(*Config)) error {
	var files []string
	var problems problem.List
	for _, path := range paths {
		found, err := configFiles(path)
		files = append(files, found...)
		if err != nil {
			problems = append(problems, &problem.ConfigError{File: path, Err: err})
		}
	}
	var configs []Config
	var origins []string
	for _, file := range files {
		// As an override, keep also sees invalid configurations.
		keep := func(config *Config) {
			for _, own := range config.Split() {
				configs, origins = append(configs, own), append(origins, file)
			}
		}
		_, its := loadConfig(file, append(slices.Clip(overrides), keep))
		if len(files) > 1 {
			its = its.In(file)
		}
		problems = append(problems, its...)
	}
	chosen, err := chooseShards(configs, s.Shards)
	if !slices.ContainsFunc(problems, func(configErr *problem.ConfigError) bool { return configErr.Key == "" }) { // otherwise a file could not be read
		problems.Add("shards", err)
	}
	problems = append(problems, jointProblems(s.Cluster, configs, origins)...)
	if problems != nil {
		return configErrors(problems)
	}
	s.Configs, s.loaded = chosen, configs
	return nil
}

// configFiles lists the configuration files at a path. It skips what editors and Kubernetes keep in
// such directories: hidden files and the JSON Schema.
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

// Run runs each stream as [Run] does. A stream that fails is logged, and restarted after a wait
// while the others keep running. Run returns when ctx ends or when no stream is up, with the errors
// of the streams that are down. With Reload.Watch, it keeps running even if no stream is up.
//
// A stream is never restarted if another process has taken it over, if it runs until caught up, if
// it reads binlog files, or if it keeps no checkpoint.
//
// The streams' buffers share one budget: a quarter of the runtime's memory limit, if there is one.
// See [runtime/debug.SetMemoryLimit].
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
	var problems problem.List
	if len(s.Configs) == 0 {
		problems.Addf("", "there is no stream to run")
	}
	if s.Cluster != "" && options.UntilCaughtUp {
		problems.Addf("cluster", "a cluster worker runs until it is stopped, and cannot exit when it has caught up")
	}
	var origins []string
	for _, config := range s.Configs {
		origin := ""
		if len(s.Configs) > 1 {
			origin = "stream " + config.Name
		}
		problems = append(problems, config.problems().In(origin)...)
		origins = append(origins, slices.Repeat([]string{origin}, max(len(config.Shards), 1))...)
	}
	return configErrors(append(problems, jointProblems(s.Cluster, splitAll(s.Configs), origins)...))
}
