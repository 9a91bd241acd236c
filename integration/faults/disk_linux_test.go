package faults_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// limitFiles makes a process's writes fail, after a partial write, where a file would exceed a
// size. That is how a full disk behaves, and it needs no mount.
func limitFiles(t *testing.T, process *harness.Process, size uint64) {
	t.Helper()
	var limit unix.Rlimit
	must(t, unix.Prlimit(process.PID(), unix.RLIMIT_FSIZE, nil, &limit))
	limit.Cur = min(size, limit.Max)
	must(t, unix.Prlimit(process.PID(), unix.RLIMIT_FSIZE, &limit, nil))
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	// On a shared server, the definitions of other tests' tables could pass the limit by themselves.
	server := anyPrivate.start(t).MySQL
	fill := func(r *rig, process *harness.Process) {
		limitFiles(r.t, process, 100_000)
		r.sql.Exec(inserts("orders", 0, 1000))
		process.AwaitLog(r.t, "file too large")
	}
	t.Run("under a dump", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, server).toFile()
		process := r.run()
		fill(r, process)
		limitFiles(t, process, unix.RLIM_INFINITY)
		r.await(process, r.mark())
		r.audit()
	})
	t.Run("under the fallback", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, server)
		kafka := r.toKafkaByLink()
		process := r.run()
		kafka.cut()
		r.awaitInDump(process, r.fallbackDir(), r.mark())
		fill(r, process)
		kafka.mend() // the disk stays full
		r.await(process, r.mark())
		r.audit()
	})
	t.Run("under a large transaction", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, server).toKafka(harness.SharedKafka(t))
		r.withSmallBatches()
		process := r.run()
		fill(r, process)
		fails(t, process, "free space in state_dir")
		r.finish()
	})
}
