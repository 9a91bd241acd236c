package faults_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// edit rewrites a file, and returns a function that puts it back.
func edit(t *testing.T, path string, change func([]byte) []byte) (undo func()) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(bytes.Clone(data)), 0o600))
	return func() { must(t, os.WriteFile(path, data, 0o600)) }
}

func halve(data []byte) []byte { return data[:len(data)/2] }

// rot changes a letter of a note.
func rot(note string) func([]byte) []byte {
	return func(data []byte) []byte { return bytes.Replace(data, []byte(note), []byte("N"+note[1:]), 1) }
}

func TestDamagedDumpIsNoFreshStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toFile()
	r.CatchUp()
	note := r.mark()
	r.CatchUp()
	r.mark()
	head, segment := filepath.Join(r.DumpDir, "checkpoint.json"), segmentWith(r.DumpDir, note)

	for _, damage := range []func([]byte) []byte{halve, func([]byte) []byte { return nil }} {
		undo := edit(t, head, damage)
		r.refuses("checkpoint.json")
		undo()
	}
	must(t, os.Rename(head, filepath.Join(r.Dir, "aside")))
	r.refuses("checkpoint.json")
	must(t, os.Rename(filepath.Join(r.Dir, "aside"), head))

	undo := edit(t, segment, halve)
	r.refuses(filepath.Base(segment))
	undo()

	undo = edit(t, segment, rot(note))
	if result := harness.Run(t, r.Dir, "dump", "cat", r.DumpDir); result.Code != 1 {
		t.Errorf("dump cat of a rotten line: exit code %d", result.Code)
	} else {
		mentions(t, result.Stderr, filepath.Base(segment), "line")
	}
	undo()

	edit(t, segment, func(data []byte) []byte { return append(data, halve(data)...) }) // a torn tail is not corruption
	r.finish()
}

func TestDamagedFallbackIsNotSkipped(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	kafka := r.toKafkaByLink()
	r.CatchUp()
	kafka.cut()
	process, note := r.run(), r.mark()
	r.awaitInDump(process, r.fallbackDir(), note)
	stops(t, process)
	kafka.mend()

	segment := segmentWith(r.fallbackDir(), note)
	edit(t, segment, rot(note))
	r.refuses(filepath.Base(segment))

	must(t, os.RemoveAll(r.fallbackDir())) // the binlog still has it all
	r.finish()
}

func TestDamagedLocalCheckpointIsNoFreshStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.CatchUp()
	r.mark()
	path := r.stateFolder("sinks", "kafka", "kafka-checkpoint.json")
	edit(t, path, halve)
	r.refuses(path, "safe to remove")
	must(t, os.Remove(path))
	r.finish()
}

func TestDamageInKafkaIsNoFreshStart(t *testing.T) {
	t.Parallel()
	overwrite := func(value []byte) func(*rig, string) {
		return func(r *rig, state string) {
			record := &kgo.Record{Topic: state, Key: []byte("checkpoint"), Value: value}
			must(r.t, r.kafka.Client(r.t).ProduceSync(r.t.Context(), record).FirstErr())
			r.wipeState()
		}
	}
	for name, test := range map[string]struct {
		damage func(r *rig, stateTopic string)
		want   string
	}{
		"unreadable checkpoint": {overwrite([]byte("{")), "unreadable"},
		"newer checkpoint":      {overwrite([]byte(`{"version":99}`)), "run the newer Millrace"},
		"deleted checkpoint":    {overwrite(nil), "has been deleted"},
		"deleted state topic":   {(*rig).deleteTopic, "Kafka has lost data"},
		"deleted topic":         {func(r *rig, _ string) { r.deleteTopic(r.Name) }, "accept_lost_topics"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
			r.sink["state_topic"], r.sink["send_timeout"] = r.Name+"-state", "1m" // a slow answer would start the fallback
			r.CatchUp()
			r.mark()
			r.CatchUp()
			test.damage(r, r.Name+"-state")
			r.mark()
			r.refuses(test.want)
		})
	}
}

func (r *rig) deleteTopic(topic string) {
	r.t.Helper()
	admin := kadm.NewClient(r.kafka.Client(r.t))
	_, err := admin.DeleteTopic(r.t.Context(), topic)
	must(r.t, err)
	harness.Eventually(r.t, topic+" to be gone", func() bool {
		topics, err := admin.ListTopicsWithInternal(r.t.Context(), topic)
		return err == nil && !topics.Has(topic)
	})
}
