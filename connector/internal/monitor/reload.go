package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// ReloadStatus describes the last reload of the configuration files.
type ReloadStatus struct {
	Time time.Time `json:"time"`
	// Error says why the reload was rejected. The streams then keep running unchanged.
	Error string `json:"error,omitempty"`
}

var reloadFailedMetric = metric{prometheus.NewDesc("millrace_reload_failed",
	"Whether the last reload of the configuration files was rejected.", nil, nil), prometheus.GaugeValue}

// Reloaded records the outcome of a reload.
func (s *Server) Reloaded(err error) {
	status := &ReloadStatus{Time: time.Now()}
	if err != nil {
		status.Error = err.Error()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reload = status
}

// Forget removes a failed stream from the status.
func (s *Server) Forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stream := s.streams[name]; stream != nil && !stream.running() {
		delete(s.streams, name)
	}
}
