package cli

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// gcPercent is lower than Go's 100. The heap consists mostly of reused buffers, so collections
	// are rare anyway, and doubling the heap would only waste memory.
	gcPercent = 25
	// firstGCPercent delays the first collection until the heap reaches 40 MiB. The buffers are
	// still growing until then, and gcPercent would cause twenty useless collections.
	firstGCPercent = 1000
)

// followContainerLimit sets the runtime's memory limit to nine tenths of the cgroup's, unless
// GOMEMLIMIT has set it. Streams that run together share a part of that limit.
func followContainerLimit() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	// An error means that there is no limit, or none that can be read.
	if limit, err := memlimit.FromCgroup(); err == nil {
		debug.SetMemoryLimit(int64(limit / 10 * 9))
	}
}

// tuneCollector tunes the garbage collector, unless GOGC is set.
func tuneCollector() {
	if _, chosen := os.LookupEnv("GOGC"); chosen {
		return
	}
	debug.SetGCPercent(firstGCPercent)
	garbage := new([64]byte) // too large to share a tiny-allocator block with a live object
	runtime.AddCleanup(garbage, func(percent int) { debug.SetGCPercent(percent) }, gcPercent)
}
