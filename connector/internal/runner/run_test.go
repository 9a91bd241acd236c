package runner

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/source"
)

func TestAnErrorSurvivesTheCancellationBesideIt(t *testing.T) {
	canceled := fmt.Errorf("sink a: %w", context.Canceled)
	if err := withoutCancellation(problem.Join(canceled, canceled)); err != nil {
		t.Errorf("got %v", err)
	}
	if err := withoutCancellation(problem.Join(canceled, source.ErrPurged)); !errors.Is(err, source.ErrPurged) || isCancellation(err) {
		t.Errorf("got %v", err)
	}
}
