package sinks

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
)

// CanalOptions tunes its formats.
type CanalOptions struct{}

func defaultCanal() CanalOptions { return CanalOptions{} }

func (e *Encoding) validateCanal() error { return nil }

func (e *Encoding) newCanalJSON(Env) change.Encoder { return canal.NewEncoder(e.options()) }

func (e *Encoding) newCanalProtobuf(Env) change.Encoder { return invalidEncoder{errors.ErrUnsupported} }
