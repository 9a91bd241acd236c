package faults_test

import (
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestPauseOutlastsAKillWhileKafkaIsUnavailable(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	kafka := r.toKafkaByLink()
	r.CatchUp()
	load, process := r.startLoad(1), r.run()
	r.await(process, r.mark())
	r.command("pause", "--timeout", "2m")

	kafka.cut()
	process.Kill()
	process = r.Start()
	process.AwaitLog(t, "the stream stays paused")
	if strings.Contains(process.Log(), "msg=streaming") {
		t.Fatal("the paused stream has started from its local checkpoint")
	}
	kafka.mend()
	r.command("resume")
	load.stop()
	r.await(process, r.mark())
	stops(t, process)
	r.finish()
}

func TestPausedFallbackIsNotLeftBehind(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.CatchUp()
	kafka.dropCommits(true)
	process := r.run()
	r.awaitInDump(process, r.fallbackDir(), r.mark())
	mentions(t, r.command("pause", "--timeout", "2m"), "changes wait in the fallback of sink kafka")
	kafka.dropCommits(false)

	elsewhere := []string{"position", "set", "latest", "--state-dir", t.TempDir()}
	result := harness.Run(t, r.Dir, append(elsewhere, "-c", r.patientConfig())...)
	mentions(t, result.Stderr, "paused with changes in its fallback")
	mentions(t, r.command("position", "set", "latest", "--yes"), "first delivers the changes in its fallback")
	r.command(append(elsewhere, "--yes")...)
	r.command("resume")
	r.await(process, r.mark())
	stops(t, process)
	r.finish()
}
