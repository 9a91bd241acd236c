package segment

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// workload has new channels, new segments, an index, and changing definitions.
func workload() []*change.Batch {
	one := defining(batchOf(1), nil, map[string]string{"a": "1", "b": "1"})
	two := defining(batchOf(2, "a", "b", "a"), one.Checkpoint.Definitions, nil)
	three := defining(batchOf(3, "b", "b"), one.Checkpoint.Definitions, map[string]string{"a": "", "c": "1"})
	three.Records[0].Value = bytes.Repeat([]byte("7"), indexEvery)
	return []*change.Batch{one, two, three, defining(batchOf(4, "a", "b", "c"), three.Checkpoint.Definitions, nil)}
}

// expectNoLeftovers checks that jq would find nothing that is not committed.
func expectNoLeftovers(t *testing.T, dir string) {
	t.Helper()
	summary, err := Summarize(dir)
	must(t, err)
	paths, err := filepath.Glob(filepath.Join(dir, "*", "*"))
	must(t, err)
	var extra int64
	for _, path := range paths {
		info, err := os.Stat(path)
		must(t, err)
		extra += info.Size()
	}
	for _, channel := range summary.Channels {
		extra -= channel.Bytes
	}
	if extra != 0 {
		t.Fatalf("%d bytes are not committed", extra)
	}
}

func TestPowerCutAtEveryStep(t *testing.T) {
	root, batches, random := t.TempDir(), workload(), rand.New(rand.NewPCG(1, 2))
	type cut struct {
		image        string
		acknowledged int
	}
	var cuts []cut
	acknowledged, outcomes := 0, 1
	if !harness.Quick() {
		outcomes = 3
	}
	d := &hookedDisk{model: newModel()}
	d.before = func(string, string) error {
		for range outcomes {
			cuts = append(cuts, cut{d.model.powerCut(t, root, random), acknowledged})
		}
		return nil
	}
	l := newLog(t, d, filepath.Join(root, "new", "dump"), 1<<10)
	for _, b := range batches {
		must(t, l.Append("", b))
		acknowledged++
	}
	must(t, d.before("", ""))

	for _, cut := range cuts {
		dir := filepath.Join(cut.image, "new", "dump")
		l := newLog(t, &hookedDisk{}, dir, 1<<10)
		checkpoint, err := l.Checkpoint()
		must(t, err)
		held := 0
		if checkpoint != nil {
			held = int(checkpoint.Seq)
			expectCheckpoint(t, checkpoint, batches[held-1].Checkpoint)
		}
		if held < cut.acknowledged {
			t.Fatalf("%d batches were acknowledged and %d survived", cut.acknowledged, held)
		}
		expectNoLeftovers(t, dir)
		for _, b := range batches[held:] {
			must(t, l.Append("", b))
		}
		expectValues(t, dir, Filter{}, valuesOf(batches...))
		must(t, errors.Join(l.Close(), os.RemoveAll(dir)))
	}
}

func TestPowerCutWhileDraining(t *testing.T) {
	root, random := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	d := &hookedDisk{model: newModel()}
	q := newQueue(t, d, filepath.Join(root, "queue"), 8<<10)
	batches := []*change.Batch{batchOf(0)}
	for n := 1; n <= 5; n++ {
		batches = append(batches, defining(batchOf(n, "a", "b"), nil, map[string]string{fmt.Sprint(n): "x"}))
		must(t, q.Append(batches[0].Checkpoint, batches[n]))
	}
	drained := 0
	d.before = func(string, string) error {
		found := newQueue(t, &hookedDisk{}, filepath.Join(d.model.powerCut(t, root, random), "queue"), 8<<10)
		from := 5
		if found.Tail() != nil {
			from = int(found.Base().Seq)
		}
		if from > drained {
			t.Fatalf("%d batches were drained and %d are gone", drained, from)
		}
		expectDrain(t, found, batches[from+1:]...)
		return nil
	}
	for q.Tail() != nil {
		_, err := q.Next(1)
		drained++
		must(t, errors.Join(err, q.Drained()))
	}
}

func TestRetryAfterFailureAtEveryStep(t *testing.T) {
	batches := workload()
	for _, kind := range []string{"log", "queue"} {
		for failAt, failed := 1, true; failed; failAt++ {
			dir, d := t.TempDir(), &hookedDisk{}
			var add func(*change.Batch) error
			var q *Queue
			if kind == "log" {
				l := newLog(t, d, dir, 1<<10)
				add = func(b *change.Batch) error { return l.Append("", b) }
			} else {
				q = newQueue(t, d, dir, 16<<20)
				add = func(b *change.Batch) error { return q.Append(nil, b) }
			}
			steps := 0
			d.before = func(_, path string) error {
				if strings.HasSuffix(path, reserveName) {
					return nil
				}
				if steps++; steps == failAt || steps == failAt+3 { // the second hits the recovery
					return syscall.ENOSPC
				}
				return nil
			}
			failed = false
			for _, b := range batches {
				for err := add(b); err != nil; err = add(b) {
					if failed = true; !errors.Is(err, syscall.ENOSPC) {
						t.Fatalf("%s, step %d: %v", kind, failAt, err)
					}
				}
			}
			if failed != (steps >= failAt) {
				t.Fatalf("%s: the failure of step %d was not reported", kind, failAt)
			}
			d.before = nil
			expectValues(t, dir, Filter{}, valuesOf(batches...))
			expectNoLeftovers(t, dir)
			if q != nil {
				expectDrain(t, q, batches...)
			}
			must(t, os.RemoveAll(dir))
		}
	}
}

func TestOtherRecordsWithTheSameCheckpointAreNoRetry(t *testing.T) {
	dir, d := t.TempDir(), &hookedDisk{}
	l := newLog(t, d, dir, 1<<20)
	first, other := batchOf(1, "a"), batchOf(1, "a")
	other.Records[0].Value = []byte("other")
	failAfterRename(t, d, func() error { return l.Append("", first) })
	must(t, l.Append("", other))
	expectValues(t, dir, Filter{}, valuesOf(first, other))
}

func TestQueueDrainsOnADiskThatItFilled(t *testing.T) {
	dir, d := t.TempDir(), &hookedDisk{}
	q := newQueue(t, d, dir, 8<<10)
	batches := []*change.Batch{batchOf(1, "a", "a"), batchOf(2, "a", "a"), batchOf(3, "a", "a")}
	for _, b := range batches {
		must(t, q.Append(nil, b))
	}
	d.before = func(op, path string) error {
		reserve := filepath.Join(dir, reserveName)
		if _, err := os.Stat(reserve); op == "write" && err == nil && path != reserve {
			return syscall.ENOSPC
		}
		return nil
	}
	if err := q.Append(nil, batchOf(4, "a")); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v", err)
	}
	expectDrain(t, q, batches...)
}

func TestDamageIsAnErrorThatNamesThePlace(t *testing.T) {
	const seg = "a/00000000000000000001.jsonl"
	flip := func(line int) func([]byte) []byte {
		return func(text []byte) []byte {
			slices.Collect(bytes.Lines(text))[line-1][20] ^= 1
			return text
		}
	}
	cut := func(text []byte) []byte { return text[:len(text)-1] }
	for _, test := range []struct {
		file string
		edit func([]byte) []byte // nil removes the file
		want string
	}{
		{seg, flip(2), seg + " line 2: the checksum"},
		{seg, func(text []byte) []byte { return append(cut(text), ' ') }, seg + " line 3: the checksum"},
		{seg, cut, seg + " line 3: the file ends"},
		{seg, nil, seg + ": the file is missing"},
		{headName, flip(1), headName + " line 1"},
		{headName, func([]byte) []byte { return nil }, headName + " line 1"},
		{headName, nil, headName + ": the file is missing"},
		{"catalog-1.jsonl", flip(1), "catalog-1.jsonl line 1"},
		{"catalog-1.jsonl", nil, "catalog-1.jsonl: the file is missing"},
	} {
		dir := t.TempDir()
		l := newLog(t, &hookedDisk{}, dir, 1<<20)
		must(t, l.Append("", defining(batchOf(1, "a", "a"), nil, map[string]string{"a": "1"})))
		must(t, l.Close())
		if path := filepath.Join(dir, test.file); test.edit == nil {
			must(t, os.Remove(path))
		} else {
			rewrite(t, path, test.edit)
		}
		_, readErr := tryRead(t, dir, Filter{})
		_, logErr := OpenLog(dir, Options{})
		_, queueErr := OpenQueue(dir, owner, 1)
		for _, err := range []error{readErr, logErr, queueErr} {
			if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		}
	}
}

func TestTornTailIsUnseenAndCutOff(t *testing.T) {
	dir := t.TempDir()
	l := newLog(t, osDisk{}, dir, 1<<20)
	must(t, errors.Join(l.Append("", batchOf(1, "a")), l.Close()))
	rewrite(t, filepath.Join(dir, "a", "00000000000000000001.jsonl"), func(text []byte) []byte { return append(text, text[:len(text)-9]...) })
	notes := filepath.Join(dir, "a", "notes.jsonl")
	must(t, os.WriteFile(notes, nil, 0o600))
	expectValues(t, dir, Filter{}, valuesOf(batchOf(1, "a")))
	newLog(t, osDisk{}, dir, 1<<20)
	must(t, os.Remove(notes)) // the user's file is still there
	expectNoLeftovers(t, dir)
}

// failAfterRename lets the next head land and then fails its commit.
func failAfterRename(t *testing.T, d *hookedDisk, commit func() error) {
	t.Helper()
	renamed := false
	d.before = func(op, _ string) error {
		if renamed {
			return syscall.EIO
		}
		renamed = op == "rename"
		return nil
	}
	if err := commit(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v", err)
	}
	d.before = nil
}

func TestBatchInDoubtThatWasDroppedIsWrittenAgain(t *testing.T) {
	for name, drop := range map[string]func(*testing.T, *Queue){
		"by Clear":                    func(t *testing.T, q *Queue) { must(t, q.Clear()) },
		"by draining what was before": func(t *testing.T, q *Queue) { expectDrain(t, q, batchOf(1, "a")) },
	} {
		t.Run(name, func(t *testing.T) {
			d := &hookedDisk{}
			q := newQueue(t, d, t.TempDir(), 1<<20)
			must(t, q.Append(nil, batchOf(1, "a")))
			failAfterRename(t, d, func() error { return q.Append(nil, batchOf(2, "a")) })
			drop(t, q)
			must(t, q.Append(nil, batchOf(2, "a")))
			expectDrain(t, q, batchOf(2, "a"))
		})
	}
}

func TestPowerCutSparesFoldersThatOthersMade(t *testing.T) {
	root, random := t.TempDir(), rand.New(rand.NewPCG(5, 6))
	d := &hookedDisk{model: newModel()}
	must(t, errors.Join(d.Mkdir(filepath.Join(root, "state")), d.Mkdir(filepath.Join(root, "state", "queue"))))
	must(t, newQueue(t, d, filepath.Join(root, "state", "queue"), 1<<20).Append(nil, batchOf(1, "a")))
	for range 20 {
		expectValues(t, filepath.Join(d.model.powerCut(t, root, random), "state", "queue"), Filter{}, valuesOf(batchOf(1, "a")))
	}
}
