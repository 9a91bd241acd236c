// Package monitor serves the state of streams over HTTP, read-only: Prometheus metrics, health, a
// status document and a page.
package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// servers holds the process's listeners, by requested address.
var servers = struct {
	sync.Mutex
	open map[string]*Server
}{open: map[string]*Server{}}

// Server is a listener and the streams that it shows. All callers that open an address share one
// Server, which closes when the last of them calls Close.
type Server struct {
	key     string
	address string
	http    *http.Server
	serving sync.WaitGroup
	holders int // guarded by servers

	mu      sync.Mutex
	streams map[string]*Stream
	reload  *ReloadStatus
}

// ParseAddress returns HOST:PORT for an address as a user may type it. A port alone means loopback.
func ParseAddress(text string) (string, error) {
	text = strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "http://"), "/")
	if !strings.Contains(text, ":") {
		text = "127.0.0.1:" + text
	}
	host, port, _ := net.SplitHostPort(text)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(host, "/@ ") {
		return "", errors.New("write HOST:PORT, such as 127.0.0.1:9464, or :9464 for every interface")
	}
	return text, nil
}

// Open listens on an address, unless this process already does. Code that runs many streams opens
// the address too, so that it stays open while none of them runs.
func Open(address string, log *slog.Logger) (*Server, error) {
	address, err := ParseAddress(address)
	if err != nil {
		return nil, err
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if resolved.IP.IsUnspecified() {
		resolved.IP = nil
	}
	servers.Lock()
	defer servers.Unlock()
	s := servers.open[resolved.String()]
	if s == nil {
		if s, err = listen(resolved, log); err != nil {
			return nil, err
		}
		servers.open[s.key] = s
	}
	s.holders++
	return s, nil
}

func listen(address *net.TCPAddr, log *slog.Logger) (*Server, error) {
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; stop the process that uses the port, or choose another address", err)
	}
	s := &Server{key: address.String(), address: listener.Addr().String(), streams: map[string]*Stream{}}
	s.http = &http.Server{
		Handler: s.handler(), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), MaxHeaderBytes: 64 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	s.serving.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer serving HTTP", "error", err)
		}
	})
	log.Info("serving metrics and the status page", "url", "http://"+s.address)
	return s, nil
}

// Close undoes one Open.
func (s *Server) Close() {
	servers.Lock()
	defer servers.Unlock()
	s.holders--
	if s.holders == 0 {
		delete(servers.open, s.key)
		_ = s.http.Close() // dropping a client's connection loses nothing
		s.serving.Wait()
	}
}

// Add adds a stream to the status. It replaces a failed stream of the same name, and keeps that
// stream's last error.
func (s *Server) Add(config StreamConfig) (*Stream, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stream := newStream(config)
	if earlier := s.streams[config.Name]; earlier != nil {
		if earlier.running() {
			return nil, fmt.Errorf("%s already serves another stream named %s: give each stream a unique name", s.address, config.Name)
		}
		stream.lastError = earlier.status(false).LastError
	}
	s.streams[config.Name] = stream
	stream.watch()
	return stream, nil
}

// End records how a stream ended. After an error, the stream stays in the status. Otherwise it is
// removed first, so that no scrape reports it as failed.
func (s *Server) End(stream *Stream, err error) {
	if err == nil {
		s.mu.Lock()
		delete(s.streams, stream.config.Name)
		s.mu.Unlock()
	}
	stream.end(err)
}

// status describes the streams in only, or all streams if only is empty. The stream named by
// history includes its history.
func (s *Server) status(only []string, history string) Status {
	s.mu.Lock()
	streams, reload := slices.Collect(maps.Values(s.streams)), s.reload
	s.mu.Unlock()
	status := Status{Version: statusVersion, Time: time.Now(), Ready: true, Reload: reload, Streams: []StreamStatus{}}
	for _, stream := range streams {
		if name := stream.config.Name; len(only) == 0 || slices.Contains(only, name) {
			its := stream.status(name == history)
			status.Streams = append(status.Streams, its)
			// A pause is intentional, so it must not block a rollout or remove the pod from a
			// Kubernetes Service.
			status.Ready = status.Ready && (its.Ready || its.State == paused)
		}
	}
	slices.SortFunc(status.Streams, func(a, b StreamStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}
