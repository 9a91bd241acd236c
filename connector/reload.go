package connector

import (
	"crypto/sha256"
	"fmt"
	"os"
	"reflect"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/stream"
)

// Reload says how [Streams.Run] learns of changes to its streams. Run starts new streams, stops
// removed ones, and restarts those whose Config has changed. The others keep running. If the new
// streams have any error, nothing changes.
type Reload struct {
	// Load returns all streams that should run, as [Streams.Load] does.
	Load func() ([]Config, error)
	// Signal, if set, triggers a Load for each value received.
	Signal <-chan os.Signal
	// Watch lists files and directories, as for [Streams.Load]. A change to their
	// contents causes a Load within a few seconds.
	Watch []string
}

// specLoader turns Configs into Specs. For an unchanged Config it returns the same Spec as before.
type specLoader struct {
	cluster string
	options RunOptions
	configs map[*stream.Spec]Config
}

func (l *specLoader) reload(current []*stream.Spec) ([]*stream.Spec, error) {
	configs, err := l.options.Reload.Load()
	if err != nil {
		return nil, err
	}
	return l.specs(configs, current)
}

func (l *specLoader) specs(configs []Config, current []*stream.Spec) (specs []*stream.Spec, err error) {
	if err := (&Streams{Cluster: l.cluster, Configs: configs}).validate(l.options); err != nil {
		return nil, err
	}
	known := map[*stream.Spec]Config{} // includes the current specs, because the new ones may still be rejected
	for _, spec := range current {
		known[spec] = l.configs[spec]
	}
	for _, config := range splitAll(configs) {
		unchanged := func(spec *stream.Spec) bool {
			return spec.Name == config.Name && reflect.DeepEqual(known[spec], config)
		}
		if i := slices.IndexFunc(current, unchanged); i >= 0 {
			specs = append(specs, current[i])
			continue
		}
		spec, err := config.spec(l.options.Log)
		if err != nil {
			return nil, err
		}
		specs, known[spec] = append(specs, spec), config
	}
	l.configs = known
	return specs, nil
}

// fingerprint digests the names and contents of the files that Streams.Load would read.
func fingerprint(paths []string) string {
	digest := sha256.New()
	for _, path := range paths {
		files, err := configFiles(path)
		fmt.Fprintln(digest, err)
		for _, file := range files {
			data, err := readConfigFile(file)
			fmt.Fprintf(digest, "%q %v %d %s", file, err, len(data), data)
		}
	}
	return string(digest.Sum(nil))
}
