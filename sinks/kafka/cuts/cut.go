// Package cuts reads a stream's topics from one consistent cut to the next.
//
// A Kafka sink with the cuts setting writes a [Cut] about once a second. A consumer that
// has read every partition up to a cut's offsets has all tables as of one commit on the
// source, with no partial transaction. A [Reader] reads the topics that way.
package cuts

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Cut is a message of the cuts topic.
type Cut struct {
	// GTIDs, File and Pos are the source's position. GTIDs is empty if the source has no GTIDs.
	GTIDs string `json:"gtids"`
	File  string `json:"file"`
	Pos   uint64 `json:"pos"`
	// Millis is a Unix time on the source's clock. The cut includes every change committed
	// before that time. Millis never decreases from one cut to the next.
	Millis int64 `json:"ts_ms"`
	// Offsets has, for every partition written so far, the offset that follows the cut.
	Offsets map[string]map[int32]int64 `json:"offsets"`
	// Copying lists the tables, as database.table, that a snapshot has yet to finish.
	Copying []string `json:"copying"`
	// Shard is empty for a stream that has no shards.
	Shard string `json:"shard,omitempty"`

	// Offset is the offset of the cut itself in the cuts topic. A Reader sets it in order
	// to resume from there.
	Offset int64 `json:"offset,omitempty"`
}

// Time returns Millis as a time.
func (c *Cut) Time() time.Time { return time.UnixMilli(c.Millis) }

// version is assumed for a message that has no version field.
const version = 1

// Parse reads a message of the cuts topic.
func Parse(value []byte) (*Cut, error) {
	var message struct {
		Version int `json:"version"`
		Cut
	}
	switch err := json.Unmarshal(value, &message); {
	case message.Version > version:
		return nil, fmt.Errorf("the cut has version %d and this program reads up to %d: upgrade it", message.Version, version)
	case err != nil || message.Offsets == nil: // err could quote a row's value
		return nil, errors.New("the message is not a cut")
	}
	return &message.Cut, nil
}
