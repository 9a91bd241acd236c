package segment

import (
	"maps"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Summary describes a dump as of one commit.
type Summary struct {
	// Checkpoint is nil for a dump without a batch and for an empty queue.
	Checkpoint *change.Checkpoint
	// Base is the checkpoint before a queue's first batch.
	Base *change.Checkpoint
	// Labels are those of a queue's records.
	Labels   []string
	Channels []Channel
}

// Channel summarizes the segments of one database.
type Channel struct {
	Database       string
	Segments       int
	Bytes, Records int64
	First, Last    Point
}

// Summarize reads no segment and takes no lock. Its error is ErrNoDump if
// nothing was ever written to dir.
func Summarize(dir string) (Summary, error) {
	var s state
	if err := s.refresh(dir); err != nil {
		return Summary{}, err
	}
	channels := map[string]Channel{}
	for _, seg := range s.sorted() {
		c := channels[seg.Database]
		c.Database = seg.Database
		c.Segments++
		c.Bytes += seg.size()
		c.Records += seg.Records
		if c.First == (Point{}) {
			c.First = seg.Start
		}
		if seg.End != (Point{}) {
			c.Last = seg.End
		}
		channels[seg.Database] = c
	}
	summary := Summary{Checkpoint: s.Checkpoint, Base: s.Base, Labels: s.Labels}
	for _, database := range slices.Sorted(maps.Keys(channels)) {
		summary.Channels = append(summary.Channels, channels[database])
	}
	return summary, nil
}
