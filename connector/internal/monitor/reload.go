package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// ReloadStatus describes the last time that the process has read its files.
type ReloadStatus struct {
	Time time.Time `json:"time"`
	// Error says why they were refused. The streams run as they did before.
	Error string `json:"error,omitempty"`
}

var reloadFailedMetric = metric{prometheus.NewDesc("millrace_reload_failed",
	"Whether the last reload of the configuration files was rejected.", nil, nil), prometheus.GaugeValue}

// Reloaded shows the outcome of a reload.
func (s *Server) Reloaded(err error) {
	status := &ReloadStatus{Time: time.Now()}
	if err != nil {
		status.Error = err.Error()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reload = status
}

// Forget takes a stream that has failed out of view.
func (s *Server) Forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stream := s.streams[name]; stream != nil && !stream.running() {
		delete(s.streams, name)
	}
}
