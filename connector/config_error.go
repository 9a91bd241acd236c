package connector

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"
)

// ConfigError is one fault of a configuration. [LoadConfig] and
// [Config.Validate] join all that they find, and errors.As yields the first.
type ConfigError struct {
	// File and Line are set as far as they are known.
	File string
	Line int
	// Key is a path such as "sinks[0].fallback.dir", or empty for the whole.
	Key string
	Err error
}

func (e *ConfigError) Error() string {
	text := e.Err.Error()
	if e.Key != "" {
		text = e.Key + ": " + text
	}
	switch {
	case e.Line > 0:
		return e.File + ":" + strconv.Itoa(e.Line) + ": " + text
	case e.File != "":
		return e.File + ": " + text
	}
	return text
}

func (e *ConfigError) Unwrap() error { return e.Err }

// joinFaults returns nil, or an error that prints one fault on each line.
func joinFaults(faults []*ConfigError) error {
	joined := &multierror.Error{ErrorFormat: listFaults}
	for _, fault := range faults {
		joined = multierror.Append(joined, fault)
	}
	return joined.ErrorOrNil()
}

func listFaults(faults []error) string {
	const most = 100
	var lines []string
	for _, fault := range faults[:min(len(faults), most)] {
		lines = append(lines, fault.Error())
	}
	if len(faults) > most {
		lines = append(lines, fmt.Sprintf("and %d more faults", len(faults)-most))
	}
	return strings.Join(lines, "\n")
}
