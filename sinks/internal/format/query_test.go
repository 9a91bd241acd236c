package format_test

import (
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

func TestAStatementIsCutBetweenCharacters(t *testing.T) {
	for length, want := range []string{"aé😀b", "a", "aé", "aé", "aé😀", "aé😀b", "aé😀b"} {
		options := format.Options{Query: true, MaxQueryLength: length}
		if got := options.QueryOf(&change.Event{Query: []byte("aé😀b")}); string(got) != want {
			t.Errorf("%d units: got %q, want %q", length, got, want)
		}
	}
}
