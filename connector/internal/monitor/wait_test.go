package monitor

import (
	"errors"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/pipeline"
)

func TestOnlyAFailingOrOverdueWaitMakesASinkUnready(t *testing.T) {
	now := time.Unix(1000, 0)
	late := now.Add(-2 * waitPatience)
	for name, test := range map[string]struct {
		wait     pipeline.Wait
		from, to State
		shown    bool
	}{
		"a first request":        {pipeline.Wait{Since: now.Add(-time.Second)}, delivering, delivering, false},
		"no answer":              {pipeline.Wait{Since: late}, delivering, awaiting, true},
		"a failed attempt":       {pipeline.Wait{Since: now, Err: errors.New("refused")}, delivering, awaiting, true},
		"another sink's":         {pipeline.Wait{Destination: 1, Since: late}, delivering, delivering, false},
		"beside an outage of it": {pipeline.Wait{Since: late}, diverting, diverting, true},
	} {
		status := SinkStatus{State: test.from, Ready: test.from == delivering}
		status.showWait(0, []pipeline.Wait{test.wait}, now)
		if status.State != test.to || status.Ready != (test.to == delivering) || (status.Wait != nil) != test.shown {
			t.Errorf("%s: %+v", name, status)
		}
	}
}
