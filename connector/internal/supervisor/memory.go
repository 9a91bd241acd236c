package supervisor

import (
	"log/slog"
	"math"
	"runtime/debug"
	"sync/atomic"

	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/sinks"
)

const (
	// limitPerPool leaves most of the process's memory to the streams' connections,
	// to the copies that sinks make, and to the garbage collector.
	limitPerPool = 4
	// unlimitedPool is the minimum pool size of a process that has no memory limit.
	unlimitedPool = 256 * sinks.MiB
	// buffersPerPool lets any one stream of such a process fill its buffer.
	buffersPerPool = 4
)

// memory is the budget that the streams' buffers share, unless they all fit within it.
type memory struct {
	pool atomic.Pointer[pipeline.Pool]
	size int64
}

// divide keeps the existing pool if it can, because running streams keep borrowing from it.
func (m *memory) divide(specs []*stream.Spec, log *slog.Logger) {
	size, needed := poolSize(specs, debug.SetMemoryLimit(-1))
	switch pool := m.pool.Load(); {
	case pool != nil && size <= m.size:
		pool.Divide(len(specs))
	case needed:
		m.size = size
		m.pool.Store(pipeline.NewPool(size, len(specs)))
		log.Info("the streams share memory for their buffers", "streams", len(specs), "bytes", size)
	}
}

func poolSize(specs []*stream.Spec, memoryLimit int64) (size int64, needed bool) {
	var total, largest int64
	for _, spec := range specs {
		total, largest = total+spec.Buffer, max(largest, spec.Buffer)
	}
	size = memoryLimit / limitPerPool
	if memoryLimit == math.MaxInt64 {
		size = max(int64(unlimitedPool), largest*buffersPerPool)
	}
	return size, len(specs) > 1 && total > size
}
