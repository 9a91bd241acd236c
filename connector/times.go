package connector

import (
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/timetext"
)

// ParseDuration reads a duration as a configuration does: 500ms, 1h30m, "10 minutes" or 7d.
//
// Deprecated: Exported only for Millrace's own packages.
func ParseDuration(text string) (time.Duration, error) { return timetext.ParseDuration(text) }

// ParseTime reads a time as source.start does: with its zone, or as an age before now.
//
// Deprecated: Exported only for Millrace's own packages.
func ParseTime(text string, now time.Time) (time.Time, error) { return timetext.ParseTime(text, now) }
