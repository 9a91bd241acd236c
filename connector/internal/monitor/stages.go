package monitor

import (
	"time"

	"github.com/millrace-cdc/millrace/pipeline"
)

const (
	receive = iota
	parse
	decode
	store
)

var stageNames = [...]string{receive: "receive", parse: "parse", decode: "decode", store: "store"}

func (s *Stream) stageTotals() []StageStatus {
	stats := s.config.Stats
	stages := make([]StageStatus, len(stageNames))
	for i, its := range [...]*pipeline.StageStats{&stats.Receive, &stats.Parse, &stats.Decode, &stats.Store} {
		stages[i] = StageStatus{
			Name: stageNames[i], Workers: 1,
			BusySeconds: time.Duration(its.Busy.Load()).Seconds(), BlockedSeconds: time.Duration(its.Blocked.Load()).Seconds(),
		}
	}
	stages[decode].Workers = s.config.Workers
	return stages
}

func (s *Stream) stageStatus() []StageStatus {
	stages := s.stageTotals()
	for i := range stages {
		stage, workers := &stages[i], float64(stages[i].Workers)
		stage.Blocked = min(s.stages[i].blocked.perSecond/workers, 1)
		stage.Busy = min(s.stages[i].busy.perSecond/workers, 1-stage.Blocked)
	}
	// The pipeline counts the time of a Send only when it returns, which a stuck Send never does.
	stages[store].Busy = 0
	for _, sink := range s.Sinks {
		stages[store].Busy = min(max(stages[store].Busy, sink.busyRate.perSecond), 1)
	}
	return stages
}

const (
	// heldUp is the fraction of blocked time above which a stage counts as held up.
	heldUp = 0.2
	// behind is the lag in seconds above which a stream counts as not keeping up.
	behind = 5
)

// bottleneck names the stage that limits the stream, if any. Busy time alone does not identify it:
// with group commit, the store stage is always sending, at any load.
func bottleneck(s *StreamStatus) string {
	waitsForSink, waitsInDecode := false, false
	for _, sink := range s.Sinks {
		waitsForSink = waitsForSink || sink.State != delivering && sink.State != starting
		waitsInDecode = waitsInDecode || sink.Wait != nil
	}
	switch {
	case !s.Source.Connected:
		return ""
	case waitsInDecode:
		return stageNames[decode]
	case waitsForSink:
		return stageNames[store]
	case s.Stages[parse].Blocked > heldUp && s.Stages[decode].Busy > min(s.Stages[store].Busy, 1-heldUp):
		return stageNames[decode]
	case s.Stages[parse].Blocked > heldUp:
		return stageNames[store]
	case s.Stages[receive].Blocked > heldUp:
		return stageNames[parse]
	case s.Lag > behind && s.RowRate == 0 && s.Stages[store].Busy > 1-heldUp:
		return stageNames[store]
	case s.Lag > behind:
		return stageNames[receive]
	}
	return ""
}
