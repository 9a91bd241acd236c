package runner

import (
	"errors"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
)

func TestWhichRefusalsStopTheStream(t *testing.T) {
	const heartbeat = time.Second
	const patience = behindPatience * heartbeat
	down := errors.New("connection refused")
	for _, test := range []struct {
		name          string
		lost, refused error
		outage        time.Duration
		streamed      bool
		stops         bool
	}{
		{"every source is down", down, nil, time.Hour, false, false},
		{"every source refuses", nil, source.ErrDiverged, 0, false, true},
		{"the stream itself fails", nil, errors.New("bad event"), 0, true, true},
		{"a replica may still apply its relay log", down, source.ErrDiverged, patience - 1, false, false},
		{"a replica stays behind", down, source.ErrDiverged, patience, false, true},
		{"a replica has purged, and the primary may return", down, source.ErrPurged, patience - 1, false, false},
		{"a replica has purged, and the primary stays down", down, source.ErrPurged, patience, false, true},
		{"an unfit replica does not end the wait for the primary", down, source.ErrUnloggedReplica, time.Hour, false, false},
	} {
		f := &follower{runner: &runner{spec: &stream.Spec{Source: source.Options{Heartbeat: heartbeat}}}, streamed: test.streamed}
		if stops := f.isFinal(test.lost, test.refused, test.outage); stops != test.stops {
			t.Errorf("%s: isFinal is %t", test.name, stops)
		}
	}
}
