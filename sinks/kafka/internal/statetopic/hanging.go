package statetopic

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/versioned"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// Attempt is a commit that has no commit or abort marker in the state topic.
type Attempt struct {
	Producer int64
	// Offsets are the partition offsets in its checkpoint.
	Offsets map[string]map[int32]int64
}

// Hanging reports whether a transaction is open that fencing should have ended, and
// returns the checkpoints in it. Call it after CatchUp.
func (s *Log) Hanging() (attempts []Attempt, hangs bool, err error) {
	var open []*kgo.Record
	_, err = s.partition.Scan(s.next, kgo.ReadUncommitted(), 0, func(r *kgo.Record) error {
		if r.Attrs.IsTransactional() {
			open = append(open, r)
		}
		return nil
	})
	if err != nil || len(open) == 0 {
		return nil, false, err
	}
	// A marker that was merely late has arrived by now.
	if stable, err := s.partition.OffsetAt(broker.LastStable); err != nil || stable > open[0].Offset {
		return nil, false, err
	}
	for _, r := range open {
		if string(r.Key) != checkpointKey {
			continue
		}
		var stored storedCheckpoint
		if err := versioned.Decode("checkpoint", version, r.Value, &stored); err != nil {
			return nil, false, s.damaged(err)
		}
		attempts = append(attempts, Attempt{r.ProducerID, stored.Offsets})
	}
	return attempts, true, nil
}
