package monitor

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline"
)

// waitPatience is how long an encoder may wait for its first answer before the sink counts as
// waiting. Short waits are normal: even a healthy schema registry is queried for every new schema.
const waitPatience = 5 * time.Second

// showWait adds the oldest overdue or failing wait of a destination's encoders to its status. A
// failure of the destination itself takes precedence in the sink's state and error.
func (s *SinkStatus) showWait(destination int, waits []pipeline.Wait, now time.Time) {
	i := slices.IndexFunc(waits, func(w pipeline.Wait) bool {
		return w.Destination == destination && (w.Err != nil || now.Sub(w.Since) > waitPatience)
	})
	if i < 0 {
		return
	}
	wait := waits[i]
	s.Wait = &WaitStatus{Service: wait.Service, Seconds: now.Sub(wait.Since).Seconds(), Error: "no answer yet"}
	if wait.Err != nil {
		s.Wait.Error = wait.Err.Error()
	}
	if s.Ready {
		s.State, s.Ready, s.Error = awaiting, false, fmt.Sprintf("waiting for %s: %s", wait.Service, s.Wait.Error)
	}
}
