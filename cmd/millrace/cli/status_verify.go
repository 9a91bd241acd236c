package cli

import (
	"strings"
	"time"
)

// verifyStatus is the part of status.json about scheduled verification.
type verifyStatus struct {
	Running bool
	Due     time.Time
	Error   string
	Last    *struct {
		Finished                            time.Time
		Equal, Different, Unproven, Skipped uint64
		Tables                              []struct {
			Table, Verdict                 string
			Missing, Stale, Extra, Repairs uint64
		}
	}
}

func (v *verifyStatus) describe(now time.Time, line func(label, format string, args ...any)) {
	switch {
	case v.Error != "":
		line("verify", "failed: %s", strings.Join(strings.Fields(v.Error), " "))
	case v.Running:
		line("verify", "running")
	default:
		line("verify", "due in %s", roughly(max(v.Due.Sub(now), 0).Seconds()))
	}
	if last := v.Last; last != nil {
		line("  last", "%s ago: %d equal, %d different, %d unproven, %d skipped",
			roughly(now.Sub(last.Finished).Seconds()), last.Equal, last.Different, last.Unproven, last.Skipped)
		for _, t := range last.Tables {
			line("  "+t.Verdict, "%s: %d missing, %d stale, %d extra, %d repairs", t.Table, t.Missing, t.Stale, t.Extra, t.Repairs)
		}
	}
}
