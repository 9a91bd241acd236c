// Package envelope is the json format.
package envelope

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

type encoder struct{}

// NewEncoder returns an encoder for one goroutine.
func NewEncoder(format.Options) change.Encoder { return encoder{} }

func (encoder) Encode(*change.Event, *change.Buffer) error { return errors.ErrUnsupported }
