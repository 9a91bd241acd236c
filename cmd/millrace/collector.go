package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

const (
	// gcPercent is lower than Go's 100. The heap is nearly all buffers that are reused,
	// so collections are rare, and room for as much garbage again would only be filled.
	gcPercent = 25
	// firstGCPercent puts the first collection off until the heap has 40 MiB. On
	// its way there the buffers grow, and gcPercent would collect twenty times in vain.
	firstGCPercent = 1000
)

// tuneCollector gives way to GOGC.
func tuneCollector() {
	if _, chosen := os.LookupEnv("GOGC"); chosen {
		return
	}
	debug.SetGCPercent(firstGCPercent)
	garbage := new([64]byte) // too large to share a block with something that lives on
	runtime.AddCleanup(garbage, func(percent int) { debug.SetGCPercent(percent) }, gcPercent)
}
