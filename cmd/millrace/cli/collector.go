package cli

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// gcPercent is lower than Go's 100. The heap is nearly all buffers that are reused,
	// so collections are rare, and room for as much garbage again would only be filled.
	gcPercent = 25
	// firstGCPercent puts the first collection off until the heap has 40 MiB. On
	// its way there the buffers grow, and gcPercent would collect twenty times in vain.
	firstGCPercent = 1000
)

// followContainerLimit sets the runtime's memory limit to nine tenths of the control
// group's, unless GOMEMLIMIT has set it. Streams that run together share a part of that.
func followContainerLimit() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	// An error means that there is no limit, or none that can be read.
	if limit, err := memlimit.FromCgroup(); err == nil {
		debug.SetMemoryLimit(int64(limit / 10 * 9))
	}
}

// tuneCollector gives way to GOGC.
func tuneCollector() {
	if _, chosen := os.LookupEnv("GOGC"); chosen {
		return
	}
	debug.SetGCPercent(firstGCPercent)
	garbage := new([64]byte) // too large to share a block with something that lives on
	runtime.AddCleanup(garbage, func(percent int) { debug.SetGCPercent(percent) }, gcPercent)
}
