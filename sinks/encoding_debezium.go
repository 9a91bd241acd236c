package sinks

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// DebeziumOptions tunes its formats.
type DebeziumOptions struct{}

func defaultDebezium() DebeziumOptions { return DebeziumOptions{} }

func (e *Encoding) validateDebezium() error { return nil }

func (e *Encoding) newDebeziumJSON(Env) change.Encoder { return invalidEncoder{errors.ErrUnsupported} }
