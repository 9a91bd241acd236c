// Package timetext reads durations, times and ages as people type them, the same way for every key
// and flag.
package timetext

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var (
	durationTerm  = regexp.MustCompile(`^(\d+(?:\.\d*)?|\.\d+)\s*([a-zµμ]+)\s*`)
	durationUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
		"ms": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
		"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day, "w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

// ParseDuration accepts what time.ParseDuration does, except for signs. It also accepts "5 S", "10
// minutes" and "7d".
func ParseDuration(text string) (time.Duration, error) {
	var total float64
	for rest := strings.ToLower(strings.TrimSpace(text)); rest != "0"; {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil || durationUnits[term[2]] == 0 {
			return 0, errors.New("must be a duration with its unit, such as 500ms, 5s, 10m, 12h or 7d")
		}
		count, _ := strconv.ParseFloat(term[1], 64) // at worst infinite
		total += count * float64(durationUnits[term[2]])
		if total >= math.MaxInt64 {
			return 0, errors.New("the duration is too long")
		}
		rest = rest[len(term[0]):]
		if rest == "" {
			break
		}
	}
	return time.Duration(math.Round(total)), nil
}

// ErrNoTime means that a text does not look like a time or an age at all.
var ErrNoTime = errors.New("write a time with its zone, such as 2026-03-01T12:00:00Z or 2026-03-01T14:00+02:00, or an age such as 15m, 1h or 7d")

// ParseTime reads a time with its zone, or an age, which counts back from now whatever its sign.
func ParseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if age, err := ParseDuration(strings.TrimSuffix(strings.TrimLeft(strings.ToLower(text), "+-"), "ago")); err == nil {
		return now.Add(-age), nil
	}
	moment := strings.ReplaceAll(strings.Replace(strings.ToUpper(text), " ", "T", 1), " ", "")
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05UTC"} {
		if at, err := time.Parse(layout, moment); err == nil {
			return at, nil
		}
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.Parse(layout, moment); err == nil {
			return time.Time{}, fmt.Errorf("the time %q lacks a zone: write %s for UTC, or end it in an offset such as +02:00", text, at.Format(time.RFC3339))
		}
	}
	return time.Time{}, ErrNoTime
}
