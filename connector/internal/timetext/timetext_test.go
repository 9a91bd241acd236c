package timetext

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	now := noon.AddDate(0, 0, 7)
	for _, text := range []string{
		"2026-03-01T12:00:00Z", "2026-03-01 14:00+02:00", " 2026-03-01 12:00:00 utc",
		"7d", "1w", "168h", "6D 24H", "7 days ago", "-168h", "167h60m",
	} {
		if got, err := ParseTime(text, now); err != nil || !got.Equal(noon) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "7", "d", "ago", "1 month", "0-1-42", "binlog.000001:4", "01/02/2026", "99999999w"} {
		if got, err := ParseTime(text, now); !errors.Is(err, ErrNoTime) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	if _, err := ParseTime("2026-03-01 12:00", now); err == nil || !strings.Contains(err.Error(), "lacks a zone") {
		t.Errorf("a time with no zone gave %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("1h30.5m")
	f.Add("2026-03-01 12:00 +02:00")
	f.Fuzz(func(t *testing.T, text string) {
		now := time.Unix(1<<30, 0)
		at, timeErr := ParseTime(text, now)
		got, err := ParseDuration(text)
		if err == nil && (got < 0 || timeErr != nil || now.Sub(at) != got) {
			t.Errorf("%q is the duration %v, and as an age gives %v, %v", text, got, at, timeErr)
		}
		// Go cuts each term to whole nanoseconds, and a float has 53 bits.
		if want, goErr := time.ParseDuration(text); goErr == nil && want < math.MaxInt64/2 && !strings.ContainsAny(text, "+-") {
			if err != nil || (got-want).Abs() > time.Duration(len(text))*(1+want>>50) {
				t.Errorf("%q gave %v, %v, and Go reads %v", text, got, err, want)
			}
		}
	})
}
