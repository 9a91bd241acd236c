package outbox

import (
	"encoding/base64"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

// ownSpeller is used for formats that are not a format.Speller. It writes values as the json format
// does.
type ownSpeller struct{}

func (ownSpeller) Headers() []change.Header { return nil }

func (ownSpeller) Spell(table *change.Table) format.Spelling {
	fields := format.Fields(table, format.Options{})
	return func(dst []byte, column int, v *change.Value, as format.Form) ([]byte, bool) {
		switch field := &fields[column]; {
		case v.State == change.Null:
			return dst, false
		case as == format.AsJSON:
			return field.AppendValue(dst, v), true
		case as == format.AsText && field.Type >= change.Binary:
			return base64.StdEncoding.AppendEncode(dst, v.Data), true
		default:
			return routing.AppendPlain(dst, field, v), true
		}
	}
}
