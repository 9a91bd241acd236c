package harness

import (
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"
)

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// CatchUpWithin is CatchUp, and fails if millrace's resident memory passes so many MiB.
// That is not checked with the race detector, which multiplies it.
func (s *Stream) CatchUpWithin(mib int) {
	s.t.Helper()
	process := s.Start("--until", "caught-up")
	peak := process.peakMiB(s.t)
	if code := process.Wait(); code != 0 {
		s.t.Fatalf("millrace run --until caught-up: exit code %d", code)
	}
	s.t.Logf("millrace took %d MiB", peak)
	if peak > mib && !raceDetector(s.t) {
		s.t.Errorf("millrace took %d MiB, want at most %d", peak, mib)
	}
}

// peakMiB watches the process to its end. The peak that wait4 reports would not do: it
// starts at that of the test, from which the process was forked.
func (p *Process) peakMiB(t testing.TB) (peak int) {
	t.Helper()
	deadline := time.Now().Add(5 * time.Minute)
	for ; p.Running() && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		status, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID()) + "/status") // gone once it has exited
		if match := highWaterMark.FindSubmatch(status); match != nil {
			kib, err := strconv.Atoi(string(match[1]))
			must(t, err)
			peak = max(peak, kib>>10)
		}
	}
	if peak == 0 {
		t.Log("this system does not show a process's peak memory")
	}
	return peak
}
