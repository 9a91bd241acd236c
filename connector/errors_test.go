package connector

import (
	"errors"
	"testing"

	"github.com/hashicorp/go-multierror"
)

func TestCallersGetTheExportedConfigError(t *testing.T) {
	joined, ok := errors.AsType[*multierror.Error](Config{}.Validate())
	if !ok {
		t.Fatal("Validate did not join its errors")
	}
	for _, err := range joined.Errors {
		if _, ok := err.(*ConfigError); !ok { //nolint:errorlint // Validate promises the type itself
			t.Errorf("Validate gave a %T: %[1]v", err)
		}
	}

	// This one comes from an internal package.
	config := DefaultConfig()
	config.StateDir, config.Source.URL = t.TempDir(), "file://"+t.TempDir()
	_, err := PlanMove(t.Context(), config, Move{To: "earliest", Sinks: []string{"nowhere"}})
	var found *ConfigError
	if !errors.As(err, &found) || found.Key != "sinks" {
		t.Errorf("PlanMove gave %v, want a ConfigError for sinks", err)
	}
}
