package main

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector"
)

// gcPercent is the millrace command's.
const gcPercent = 25

// profile records the stages' shares of the CPU, and leaves the last profile in the results directory.
func (s *stage) profile(j job) {
	s.repeat(millraceJSON.name, 5, func(s *stage) {
		path := filepath.Join(s.out, s.section+".prof")
		s.runProfiled(j, path)
		traces, err := exec.CommandContext(s.t.Context(), "go", "tool", "pprof", "-traces", path).Output()
		must(s.t, err)
		shares, err := stageShares(string(traces))
		must(s.t, err)
		s.record(millraceJSON.name, shares)
	})
}

// runProfiled runs a stream in this process.
func (s *stage) runProfiled(j job, profile string) {
	stream := s.stream(j)
	s.addKafkaSink(stream)
	text, err := json.Marshal(stream.Config)
	must(s.t, err)
	path := filepath.Join(stream.Dir, "millrace.yaml")
	must(s.t, os.WriteFile(path, text, 0o600))
	config, err := connector.LoadConfig(path)
	must(s.t, err)
	file, err := os.Create(profile)
	must(s.t, err)

	debug.FreeOSMemory()
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	must(s.t, pprof.StartCPUProfile(file))
	err = connector.Run(s.t.Context(), config, connector.RunOptions{UntilCaughtUp: true, Log: slog.New(slog.DiscardHandler)})
	pprof.StopCPUProfile()
	must(s.t, err)
	must(s.t, file.Close())
}

// stageShares divides the output of pprof -traces among the stages.
func stageShares(traces string) (figures, error) {
	shares, total := figures{receiveShare: 0, parseShare: 0, decodeShare: 0, sendShare: 0, runtimeShare: 0}, 0.0
	for _, trace := range strings.Split(traces, "-----------+")[1:] {
		// After the rest of the rule come the time and then the frames, innermost first.
		fields := strings.Fields(strings.ReplaceAll(trace, "(inline)", ""))
		if len(fields) < 3 {
			continue
		}
		spent, err := time.ParseDuration(fields[1])
		if err != nil {
			return nil, err
		}
		shares[stageOf(strings.Join(fields[2:], " "))] += spent.Seconds()
		total += spent.Seconds()
	}
	if total == 0 {
		return nil, errors.New("the profile has no samples")
	}
	for stage := range shares {
		shares[stage] *= 100 / total
	}
	shares[serialShare] = max(shares[receiveShare], shares[parseShare], shares[sendShare])
	return shares, nil
}

// stageOf attributes a stack to a stage. Anything not known to belong to another stage counts as
// sending: the store, all of the Kafka client's goroutines, and start-up. That share is thus an
// upper bound.
func stageOf(stack string) figure {
	switch outermost := stack[strings.LastIndexByte(stack, ' ')+1:]; {
	case strings.Contains(stack, "/pipeline.(*decoder)."):
		return decodeShare
	case strings.Contains(stack, "/pipeline.(*parser)."):
		return parseShare
	case strings.Contains(stack, "/pipeline.receive"), strings.Contains(stack, "/snapshot.(*worker)."):
		return receiveShare
	case strings.HasPrefix(outermost, "runtime.") && outermost != "runtime.main":
		return runtimeShare
	}
	return sendShare
}
