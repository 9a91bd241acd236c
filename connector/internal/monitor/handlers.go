package monitor

import (
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

//go:embed page
var page embed.FS

// policy is the Content-Security-Policy. The page may load only its own files, and cannot turn text
// into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func (s *Server) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.withStatus(serveReadiness))
	mux.HandleFunc("GET /status.json", s.withStatus(serveStatus))
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/index.html") })
	mux.Handle("GET /page/{file}", http.FileServerFS(page))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func (s *Server) withStatus(serve func(http.ResponseWriter, Status)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		only := slices.DeleteFunc(query["stream"], func(name string) bool { return name == "" })
		status := s.status(only, query.Get("history"))
		if len(only) > 0 && len(status.Streams) == 0 {
			http.Error(w, "no such stream runs here", http.StatusNotFound)
			return
		}
		if query.Has("brief") {
			status.abridge(query.Get("history"))
		}
		serve(w, status)
	}
}

// abridge omits the lists that grow with the number of tables, except for the named stream.
func (s *Status) abridge(except string) {
	for _, stream := range s.Streams {
		if stream.Name == except {
			continue
		}
		for i := range stream.Sinks {
			stream.Sinks[i].Topics, stream.Sinks[i].Tables = nil, []TableStatus{}
		}
	}
}

// serveReadiness reports a process with no streams as ready, because it is a standby.
func serveReadiness(w http.ResponseWriter, status Status) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if !status.Ready {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	if len(status.Streams) == 0 {
		fmt.Fprintln(w, "standing by")
	}
	for _, stream := range status.Streams {
		fmt.Fprintf(w, "%s: %s\n", stream.Name, stream.State)
	}
}

func serveStatus(w http.ResponseWriter, status Status) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(status) // fails only if the client has disconnected
}
