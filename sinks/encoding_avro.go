package sinks

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// AvroOptions tunes its formats.
type AvroOptions struct{}

func defaultAvro() AvroOptions { return AvroOptions{} }

func (e *Encoding) validateAvro() error { return nil }

func (e *Encoding) newAvro(Env) change.Encoder { return invalidEncoder{errors.ErrUnsupported} }
