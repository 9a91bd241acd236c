package pipeline

import "github.com/millrace-cdc/millrace/pipeline/change"

// An ExtrasSink is a Sink whose encoders need more than rows and DDL.
//
// Deprecated: Exported only for Millrace's own packages.
type ExtrasSink interface {
	Extras() change.Extras
}

// extras is the union of what the destinations ask for.
type extras struct {
	queryBytes                 int
	numbering, snapshotMarkers DestinationSet
}

func extrasOf(sink Sink) change.Extras {
	if asking, ok := sink.(ExtrasSink); ok {
		return asking.Extras()
	}
	return change.Extras{}
}

func gatherExtras(destinations []Destination) (all extras) {
	for i, destination := range destinations {
		asked := extrasOf(destination.Sink)
		all.queryBytes = max(all.queryBytes, asked.QueryBytes)
		if asked.Numbering {
			all.numbering |= 1 << i
		}
		if asked.SnapshotMarkers {
			all.snapshotMarkers |= 1 << i
		}
	}
	return all
}
