package main

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"

	"github.com/millrace-cdc/millrace/connector"
)

// gcPercent is the millrace command's.
const gcPercent = 25

// profile runs a stream in this process, and leaves its CPU profile in the results' folder.
func (s *stage) profile(j job) {
	stream := s.stream(j)
	s.addKafkaSink(stream)
	text, err := json.Marshal(stream.Config)
	must(s.t, err)
	path := filepath.Join(stream.Dir, "millrace.yaml")
	must(s.t, os.WriteFile(path, text, 0o600))
	config, err := connector.LoadConfig(path)
	must(s.t, err)
	file, err := os.Create(filepath.Join(s.out, s.section+".prof"))
	must(s.t, err)

	debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	must(s.t, pprof.StartCPUProfile(file))
	err = connector.Run(s.t.Context(), config, connector.RunOptions{UntilCaughtUp: true, Log: slog.New(slog.DiscardHandler)})
	pprof.StopCPUProfile()
	must(s.t, err)
	must(s.t, file.Close())
}
