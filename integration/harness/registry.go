package harness

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// A Registry is an in-process schema registry on loopback.
type Registry struct {
	URL  string
	down atomic.Bool
}

// StartRegistry starts a schema registry that ends with the test.
func StartRegistry(t testing.TB) *Registry {
	fake := srfake.New()
	t.Cleanup(fake.Close)
	r := &Registry{URL: fake.URL()}
	fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		down := r.down.Load()
		if down {
			http.Error(w, "no leader", http.StatusServiceUnavailable)
		}
		return down
	})
	return r
}

// SetDown makes the registry answer every request with HTTP 503, or work again.
func (r *Registry) SetDown(down bool) { r.down.Store(down) }
