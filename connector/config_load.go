package connector

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/strictyaml"
	"github.com/millrace-cdc/millrace/sinks"
)

// LoadConfig reads a YAML or JSON file over the defaults, applies the
// overrides, and validates the result. It reports all faults at once, in the
// order of their lines; each is a [*ConfigError].
//
// An override may be called on a configuration that has faults, in which Sinks
// may hold nil.
func LoadConfig(path string, overrides ...func(*Config)) (Config, error) {
	config, faults := loadConfig(path, overrides)
	if faults != nil {
		return Config{}, configErrors(faults)
	}
	return config, nil
}

func loadConfig(path string, overrides []func(*Config)) (Config, problem.List) {
	data, err := readConfigFile(path)
	if err != nil {
		return Config{}, problem.List{{File: path, Err: err}}
	}
	config := DefaultConfig()
	document := strictyaml.Decode(data, &config, decodingOptions())
	config.noteWritten(document)
	var faults problem.List
	for _, fault := range document.Faults {
		faults = append(faults, &problem.ConfigError{File: path, Line: fault.Line, Key: fault.Path, Err: fault.Err})
	}

	// Only a fault that is there without the overrides has a line in the file.
	inFile := map[string]bool{}
	for _, fault := range config.faults() {
		inFile[fault.Error()] = true
	}
	for _, override := range overrides {
		override(&config)
	}
	for _, fault := range config.faults() {
		if inFile[fault.Error()] {
			if document.Unread(fault.Key) {
				continue
			}
			fault.File, fault.Line = path, document.Line(fault.Key)
		}
		faults = append(faults, fault)
	}
	slices.SortStableFunc(faults, func(a, b *problem.ConfigError) int { return cmp.Compare(a.Line, b.Line) })
	return config, faults
}

// readConfigFile reads no more than shows that a file is too large.
func readConfigFile(path string) (data []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, strictyaml.MaxSize+1))
	}
	if errors.Is(err, syscall.EISDIR) {
		err = errors.New("this is a directory: name one stream's file in it")
	} else if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("cannot read the file: %w", withPath.Err)
	}
	return data, err
}

func decodingOptions() strictyaml.Options {
	return strictyaml.Options{
		LookupEnv: os.LookupEnv,
		Types:     sinks.Types(),
		New:       func(sinkType string) any { return sinks.NewConfig(sinkType) },
	}
}
