package sinks

import (
	"context"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A Preparer is a Sender that gets its destination ready for tables before they have changes.
type Preparer interface {
	// Prepare is called once, after Start and before any change is sent. tables lists the
	// tables that are captured at the stream's position. An error stops the stream, so an
	// unavailable destination must not cause one.
	Prepare(ctx context.Context, tables func() []change.TableName) error
}
