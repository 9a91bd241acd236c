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

	"github.com/hashicorp/go-multierror"

	"github.com/millrace-cdc/millrace/connector/internal/monitor"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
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
			faults = append(faults, &ConfigError{File: path, Err: err})
		}
	}
	var configs []Config
	var origins []string
	for _, file := range files {
		// As an override, this sees also a configuration that has faults.
		keep := func(config *Config) {
			for _, stream := range config.Split() {
				configs, origins = append(configs, stream), append(origins, file)
			}
		}
		_, err := LoadConfig(file, append(slices.Clip(overrides), keep)...)
		if joined, ok := errors.AsType[*multierror.Error](err); ok {
			for _, err := range joined.Errors {
				fault, _ := errors.AsType[*ConfigError](err)
				if len(files) > 1 {
					fault.File = file
				}
				faults = append(faults, fault)
			}
		}
	}
	chosen, err := chooseShards(configs, s.Shards)
	if !slices.ContainsFunc(faults, func(fault *ConfigError) bool { return fault.Key == "" }) { // else a file is unread
		faults.Add("shards", err)
	}
	if faults = append(faults, jointFaults(s.Cluster, configs, origins)...); faults != nil {
		return faults.Err()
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
		return nil, fmt.Errorf("cannot read the folder: %w", errors.Unwrap(err))
	}
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		stray := entry.IsDir() || entry.Name()[0] == '.' || strings.HasSuffix(entry.Name(), ".schema.json")
		if !stray && slices.Contains([]string{".yaml", ".yml", ".json"}, extension) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if files == nil {
		return nil, errors.New("the folder holds no .yaml, .yml or .json file")
	}
	return files, nil
}

// Run runs each stream as [Run] does. One that fails is logged and stays in the
// status while the others go on, and its error is returned when all have ended.
//
// Their buffers share one budget: a quarter of the runtime's memory limit, if it has
// one. See [runtime/debug.SetMemoryLimit].
//
// In a cluster, a stream that fails is started again, and Run returns only when
// ctx ends, after handing its streams over.
func (s *Streams) Run(ctx context.Context, options RunOptions) error {
	if err := s.validate(options); err != nil {
		return err
	}
	s = &Streams{Cluster: s.Cluster, Configs: splitAll(s.Configs)}
	options.Log = cmp.Or(options.Log, slog.Default())
	var advising sync.WaitGroup
	defer advising.Wait()
	advising.Go(func() { warnOfSharedKeys(ctx, s.Configs, options.Log) })
	if len(s.Configs) == 1 && s.Cluster == "" {
		return Run(ctx, s.Configs[0], options)
	}
	for _, config := range s.Configs {
		if config.HTTP != "" { // held, so that it outlives the streams that it shows
			server, err := monitor.Open(config.HTTP, options.Log)
			if err != nil {
				return fmt.Errorf("stream %s: http: %w", config.Name, err)
			}
			defer server.Close()
		}
	}
	s.sharePool(&options)
	if s.Cluster != "" {
		return s.runCluster(ctx, options)
	}

	errs := make([]error, len(s.Configs))
	var running sync.WaitGroup
	for i, config := range s.Configs {
		running.Go(func() {
			if err := Run(ctx, config, options); err != nil {
				options.Log.Error("the stream has failed", "stream", config.Name, "error", err)
				errs[i] = fmt.Errorf("stream %s: %w", config.Name, err)
			}
		})
	}
	running.Wait()
	return problem.Join(errs...)
}

func (s *Streams) validate(options RunOptions) error {
	var faults problem.List
	if len(s.Configs) == 0 {
		faults.Addf("", "there is no stream to run")
	}
	if s.Cluster != "" && options.UntilCaughtUp {
		faults.Addf("cluster", "a worker runs until it is stopped, not until it has caught up")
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
	return append(faults, jointFaults(s.Cluster, splitAll(s.Configs), origins)...).Err()
}
