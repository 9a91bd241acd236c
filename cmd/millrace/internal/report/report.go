// Package report prints the positions of a stream's sinks.
package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Text prints a block for each sink.
func Text(w io.Writer, progress []connector.SinkProgress) error {
	var b block
	for i, sink := range progress {
		if i > 0 {
			b.WriteByte('\n')
		}
		fmt.Fprintf(&b, "sink %s\n", sink.Name)
		if sink.Checkpoint != nil || sink.Fallback == nil {
			b.checkpoint(sink.Checkpoint)
		}
		b.offsets(sink.Offsets)
		if held := sink.Fallback; held != nil {
			b.line("fallback", "holds changes up to %s that are not in Kafka yet", held.Position)
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

type block struct{ strings.Builder }

func (b *block) line(label, format string, args ...any) {
	fmt.Fprintf(b, "  %-10s %s\n", label, Printable(fmt.Sprintf(format, args...)))
}

func (b *block) checkpoint(c *change.Checkpoint) {
	if c == nil {
		b.line("position", "none: the sink has no checkpoint")
		return
	}
	b.line("position", "%s", c.Position)
	if !c.GTIDs.IsZero() {
		b.line("GTID set", "%s", c.GTIDs)
	}
	if !c.Time.IsZero() {
		b.line("committed", "%s", c.Time.UTC().Format(time.RFC3339))
	}
	if c.Server != "" {
		b.line("server", "%s", c.Server)
	}
	if c.Partial != nil {
		var rows uint64
		for _, table := range c.Partial.Tables {
			rows += table.Rows
		}
		b.line("partial", "%d rows into the transaction at %s", rows, c.Partial.Position)
	}
	for _, prepared := range c.Prepared {
		b.line("prepared", "XA %s at %s", prepared.XID, prepared.Position)
	}
}

func (b *block) offsets(offsets map[string]map[int32]int64) {
	topics, width := slices.Sorted(maps.Keys(offsets)), 0
	for _, topic := range topics {
		width = max(width, len(topic))
	}
	label := "offsets"
	for _, topic := range topics {
		var partitions string
		for _, partition := range slices.Sorted(maps.Keys(offsets[topic])) {
			partitions += fmt.Sprintf("  [%d]@%d", partition, offsets[topic][partition])
		}
		b.line(label, "%-*s%s", width, topic, partitions)
		label = ""
	}
}

// Document is like Text, for encoding/json. It omits table definitions, which may be many, and
// snapshot progress, whose keys are row values.
func Document(stream string, progress []connector.SinkProgress) any {
	type sink struct {
		Name       string                     `json:"name"`
		Checkpoint *change.Checkpoint         `json:"checkpoint"`
		Offsets    map[string]map[int32]int64 `json:"offsets,omitempty"`
		Fallback   *change.Checkpoint         `json:"fallback,omitempty"`
	}
	all := make([]sink, len(progress))
	for i, p := range progress {
		all[i] = sink{p.Name, printable(p.Checkpoint), p.Offsets, printable(p.Fallback)}
	}
	return struct {
		Name  string `json:"name"`
		Sinks []sink `json:"sinks"`
	}{stream, all}
}

func printable(c *change.Checkpoint) *change.Checkpoint {
	if c == nil {
		return nil
	}
	bare := *c
	bare.Definitions, bare.Snapshot = nil, nil
	return &bare
}

// Printable escapes control characters, so that users' text cannot control a terminal.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
