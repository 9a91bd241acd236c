package harness

import (
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var racedTests sync.Map // names of top-level tests

// DetectRaces makes a top-level test and its subtests run a millrace that has the race
// detector, even without go test -race. That takes several times the CPU, so it is for
// a few tests that set much going at once. Without a C compiler it does nothing.
func DetectRaces(t *testing.T) {
	if builtWith("CGO_ENABLED", "1") {
		racedTests.Store(t.Name(), nil)
	}
}

// raceDetector reports whether a test's millrace has the race detector.
func raceDetector(t testing.TB) bool {
	top, _, _ := strings.Cut(t.Name(), "/")
	_, asked := racedTests.Load(top)
	return asked || builtWith("-race", "true")
}

func builtWith(key, value string) bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: key, Value: value})
}
