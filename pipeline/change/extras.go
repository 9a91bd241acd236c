package change

import "time"

// Extras is what an Encoder gets only if its sink asks. The zero value costs nothing.
type Extras struct {
	// QueryBytes is the maximum length of Event.Query that the sink needs.
	QueryBytes int
	// Numbering asks for Event.Numbering.
	Numbering bool
	// SnapshotMarkers asks for SnapshotStart and SnapshotEnd events.
	SnapshotMarkers bool
	// Heartbeat is the time between Heartbeat events, or 0 for none.
	Heartbeat time.Duration
}
