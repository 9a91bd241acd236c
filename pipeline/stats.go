package pipeline

import (
	"sync/atomic"
	"time"
)

// Stats counts what the stages do. It may be read at any time, and shared by successive calls of Run.
type Stats struct {
	Receive, Parse, Decode, Store StageStats
	// Bytes counts the binlog received.
	Bytes atomic.Uint64
	// UnseenXACommits counts commits of XA transactions that were prepared before
	// the stream's start, whose rows are therefore not delivered.
	UnseenXACommits atomic.Uint64
	// FilteredRows counts the changes that a RowFilter has dropped.
	FilteredRows atomic.Uint64
	// LastEvent is when the source last sent an event, heartbeats included, in Unix nanoseconds.
	LastEvent atomic.Int64

	waiting waitList
}

// StageStats holds nanoseconds, summed over a stage's goroutines.
type StageStats struct {
	// Busy is time spent working. For the store stage that is time in Send.
	Busy atomic.Int64
	// Blocked is time spent waiting for room in the next stage.
	Blocked atomic.Int64
}

func addSince(counter *atomic.Int64, start time.Time) { counter.Add(int64(time.Since(start))) }
