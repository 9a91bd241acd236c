//go:build unix

package segment

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
)

// limited runs work under a resource limit of the whole process.
func limited(t *testing.T, resource int, limit syscall.Rlimit, work func()) {
	var old syscall.Rlimit
	must(t, syscall.Getrlimit(resource, &old))
	limit.Max = old.Max
	must(t, syscall.Setrlimit(resource, &limit))
	defer func() { must(t, syscall.Setrlimit(resource, &old)) }()
	work()
}

func TestWriteRefusedByTheKernel(t *testing.T) {
	dir := t.TempDir()
	l := newLog(t, osDisk{}, dir, 1<<30)
	small, large := batchOf(1, "a"), batchOf(2, slices.Repeat([]string{"a"}, 40000)...)
	must(t, l.Append("", small))
	limited(t, syscall.RLIMIT_FSIZE, syscall.Rlimit{Cur: 8 << 20}, func() {
		if err := l.Append("", large); !errors.Is(err, syscall.EFBIG) {
			t.Fatalf("got %v", err)
		}
	})
	expectValues(t, dir, Filter{}, valuesOf(small))
	must(t, l.Append("", large))
	expectValues(t, dir, Filter{}, valuesOf(small, large))
}

func TestThousandsOfDatabasesWithFewOpenFiles(t *testing.T) {
	dir := t.TempDir()
	var databases []string
	for i := range 4000 {
		databases = append(databases, fmt.Sprint("tenant", i%2000))
	}
	limited(t, syscall.RLIMIT_NOFILE, syscall.Rlimit{Cur: 40}, func() {
		must(t, newLog(t, &hookedDisk{}, dir, 1<<20).Append("", batchOf(1, databases...)))
		expectValues(t, dir, Filter{}, valuesOf(batchOf(1, databases...)))
	})
}
