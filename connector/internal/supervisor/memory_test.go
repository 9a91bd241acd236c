package supervisor

import (
	"math"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/connector/internal/stream"
)

func TestThePoolFollowsTheMemoryLimit(t *testing.T) {
	const none, mib = math.MaxInt64, 1 << 20
	for _, c := range []struct {
		streams     int
		buffer      int64
		limit, want int64 // want is 0 for no pool
	}{
		{8, 32 * mib, none, 0},
		{200, 32 * mib, none, 256 * mib},
		{5, 1024 * mib, none, 4096 * mib},
		{200, 32 * mib, 512 * mib, 128 * mib},
		{200, 32 * mib, 65536 * mib, 0},
		{1, 1024 * mib, 512 * mib, 0},
	} {
		specs := slices.Repeat([]*stream.Spec{{Buffer: c.buffer}}, c.streams)
		if size, needed := poolSize(specs, c.limit); needed != (c.want > 0) || needed && size != c.want {
			t.Errorf("%+v: a pool of %d, needed: %v", c, size, needed)
		}
	}
}
