package canal

import (
	"bytes"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// Hasher partitions rows as a rule of canal.mq.partitionHash does. It is not safe for
// concurrent use. Canal sends DDL, and tables that no rule matches, to partition 0.
type Hasher struct {
	// ByTable is a rule with no column list: it hashes the table's bare name.
	ByTable bool
	// Database is canal.mq.database.hash, which Canal has on by default.
	Database bool
	// Zone is the time zone of TIMESTAMP values, from LoadZone. Nil is UTC.
	Zone *time.Location
	// ShortDecimals is as in Options.
	ShortDecimals bool

	text []byte
}

// Hash returns the number whose remainder by the partition count is Canal's partition.
// The image is the row after the change, or before a delete. For $pk$, columns is the
// key if table.KeyIsPrimary, and empty otherwise.
func (h *Hasher) Hash(table *change.Table, columns []int, image []change.Value) uint32 {
	if h.ByTable {
		return format.Magnitude(h.hashName(table.Name))
	}
	var hash int32
	if h.Database {
		hash = h.hashName(table.Database)
	}
	for _, i := range columns {
		column, v := &table.Columns[i], image[i]
		if v.State != change.Present {
			continue
		}
		if column.Type == change.Binary { // Canal sees it without its padding
			v.Data = bytes.TrimRight(v.Data, "\x00")
		}
		h.text = appendText(h.text[:0], column.Type, column.Unsigned, &v, style{h.Zone, h.ShortDecimals})
		hash ^= format.JavaHash(h.text)
	}
	return format.Magnitude(hash)
}

func (h *Hasher) hashName(name string) int32 {
	h.text = append(h.text[:0], name...)
	return format.JavaHash(h.text)
}
