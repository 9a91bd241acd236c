package pipeline

import (
	"errors"
	"io"
	"strconv"
	"testing"
)

func withSavepoints(t *testing.T, count int) *txBuffer {
	t.Helper()
	b := &txBuffer{limit: 4 << 10, spillDir: t.TempDir()}
	t.Cleanup(b.reset)
	for n := range count {
		b.rows = uint64(n)
		if err := b.mark("s" + strconv.Itoa(n)); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

func TestSavepointsStayWithinTheBuffersMemory(t *testing.T) {
	b := withSavepoints(t, 50_000)
	if cap(b.memory) > 2*b.limit {
		t.Errorf("%d bytes are in memory, with a limit of %d", cap(b.memory), b.limit)
	}
	for _, n := range []uint64{49_999, 49_990, 49_990, 7} {
		if err := b.rollBackTo("s" + strconv.FormatUint(n, 10)); err != nil || b.rows != n {
			t.Errorf("back to s%d: %d rows, %v", n, b.rows, err)
		}
	}
	if b.rollBackTo("s8") == nil {
		t.Error("a savepoint outlived the rollback to an earlier one")
	}
}

func TestAFileCutShortIsNotTheEndOfTheSource(t *testing.T) {
	b := withSavepoints(t, 1000)
	b.memory = nil
	if err := b.file.Truncate(0); err != nil {
		t.Fatal(err)
	}
	if err := b.replay(nil); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}
