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

// LoadConfig reads a YAML or JSON file over the defaults, applies the overrides, and validates the
// result. It reports all errors at once, in the order of their lines; each is a [*ConfigError].
//
// An override may be called on an invalid configuration, in which Sinks may hold nil.
func LoadConfig(path string, overrides ...func(*Config)) (Config, error) {
	config, problems := loadConfig(path, overrides)
	if problems != nil {
		return Config{}, configErrors(problems)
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
	var problems problem.List
	for _, configErr := range document.Problems {
		problems = append(problems, &problem.ConfigError{File: path, Line: configErr.Line, Key: configErr.Path, Err: configErr.Err})
	}

	// Only an error that exists without the overrides has a line in the file.
	inFile := map[string]bool{}
	for _, configErr := range config.problems() {
		inFile[configErr.Error()] = true
	}
	for _, override := range overrides {
		override(&config)
	}
	for _, configErr := range config.problems() {
		if inFile[configErr.Error()] {
			if document.Unread(configErr.Key) {
				continue
			}
			configErr.File, configErr.Line = path, document.Line(configErr.Key)
		}
		problems = append(problems, configErr)
	}
	slices.SortStableFunc(problems, func(a, b *problem.ConfigError) int { return cmp.Compare(a.Line, b.Line) })
	return config, problems
}

// readConfigFile reads at most one byte past the size limit, which is enough to detect an oversized file.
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
