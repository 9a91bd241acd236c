package faults_test

import (
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// withRegistry adds a sink in Avro, and returns its registry.
func (r *rig) withRegistry(name string) *harness.Registry {
	registry := harness.StartRegistry(r.t)
	r.AddSink(harness.Keys{
		"type": "file", "name": name, "dir": r.t.TempDir(), "format": "avro", "avro": harness.Keys{"registry_url": registry.URL},
	})
	return registry
}

func TestAnErrorIsReportedWhileTheRegistryIsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	registry := r.withRegistry("avro")
	process := r.run()
	registry.SetDown(true)
	r.mark()
	process.AwaitLog(t, "schema registry request failed")
	process.Pause()
	r.misfit("orders", "1, 2, 'wider', 3")
	process.Resume()
	fails(t, process, "the binlog has 4 columns", "earlier transactions have not been delivered yet")
	mentions(t, r.Run("position", "set", "next", "--yes").Stderr, "has not yet received")

	registry.SetDown(false)
	r.refuses("the binlog has 4 columns")
	r.skip("")
	r.finish("wider")
}

func TestALostSourceEndsTheWaitForTheRegistry(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	registry, source := r.withRegistry("avro"), linkToMySQL(t, r.server.Addr)
	r.sourceAt(source.addr)
	process := r.run()
	registry.SetDown(true)
	note := r.mark()
	process.AwaitLog(t, "schema registry request failed")
	source.cut()
	process.AwaitLog(t, "the source is ")

	source.mend()
	registry.SetDown(false)
	r.await(process, note)
	r.audit()
}
