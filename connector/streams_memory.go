package connector

import (
	"math"
	"runtime/debug"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/sinks"
)

const (
	// limitPerPool leaves most of the process's memory to the streams' connections,
	// to the copies that sinks make, and to the garbage collector.
	limitPerPool = 4
	// unlimitedPool is the least pool of a process that has no memory limit.
	unlimitedPool = 256 * sinks.MiB
	// buffersPerPool lets any one stream of such a process fill its buffer.
	buffersPerPool = 4
)

// sharePool gives the streams one budget, unless their buffers fit it side by side.
func (s *Streams) sharePool(options *RunOptions) {
	if size, needed := poolSize(s.Configs, debug.SetMemoryLimit(-1)); needed {
		options.pool = pipeline.NewPool(size, len(s.Configs))
		options.Log.Info("the streams share memory for their buffers", "streams", len(s.Configs), "bytes", size)
	}
}

func poolSize(configs []Config, memoryLimit int64) (size int64, needed bool) {
	var total, largest int64
	for _, config := range configs {
		total, largest = total+int64(config.Pipeline.Buffer), max(largest, int64(config.Pipeline.Buffer))
	}
	size = memoryLimit / limitPerPool
	if memoryLimit == math.MaxInt64 {
		size = max(int64(unlimitedPool), largest*buffersPerPool)
	}
	return size, len(configs) > 1 && total > size
}
