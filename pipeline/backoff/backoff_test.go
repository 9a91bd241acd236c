package backoff

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestDoubling(t *testing.T) {
	waits := Doubling{First: 3, Max: 20}
	for range 2 {
		got := []time.Duration{waits.Next(), waits.Next(), waits.Next(), waits.Next(), waits.Next()}
		if want := []time.Duration{3, 6, 12, 20, 20}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		waits.Reset()
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		began := time.Now()
		got := []bool{Sleep(ctx, 0), Sleep(ctx, 2*time.Second), Sleep(ctx, time.Hour), Sleep(ctx, 0)}
		if want := []bool{true, true, false, false}; !slices.Equal(got, want) || time.Since(began) != 3*time.Second {
			t.Errorf("got %v after %s, want %v after 3s", got, time.Since(began), want)
		}
	})
}
