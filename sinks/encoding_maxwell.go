package sinks

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// MaxwellOptions tunes its formats.
type MaxwellOptions struct{}

func defaultMaxwell() MaxwellOptions { return MaxwellOptions{} }

func (e *Encoding) validateMaxwell() error { return nil }

func (e *Encoding) newMaxwell(Env) change.Encoder { return invalidEncoder{errors.ErrUnsupported} }
