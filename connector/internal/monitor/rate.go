package monitor

import (
	"slices"
	"time"
)

const (
	sampleInterval = time.Second
	rateSamples    = 4
	historySamples = 600
)

// rate measures how fast a total has grown over the last few samples.
type rate struct {
	samples [rateSamples]struct {
		at    time.Time
		total float64
	}
	taken     int
	perSecond float64
}

func (r *rate) sample(now time.Time, total float64) {
	slot := &r.samples[r.taken%rateSamples]
	oldest := slot
	if r.taken < rateSamples {
		oldest = &r.samples[0]
	}
	if r.taken > 0 && now.After(oldest.at) {
		r.perSecond = (total - oldest.total) / now.Sub(oldest.at).Seconds()
	}
	slot.at, slot.total = now, total
	r.taken++
}

func (h *History) add(lag, rowRate float64) {
	excess := max(len(h.Lag)+1-historySamples, 0)
	h.Lag = append(slices.Delete(h.Lag, 0, excess), float32(lag))
	h.RowRate = append(slices.Delete(h.RowRate, 0, excess), float32(rowRate))
}

func (h *History) clone() *History {
	return &History{Lag: append([]float32{}, h.Lag...), RowRate: append([]float32{}, h.RowRate...)}
}
