package main

import (
	"fmt"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A section is a group of measurements on one workload.
type section struct {
	name     string
	workload workload
	run      func(*stage)
}

// The first sections are the ones that matter most. A slash separates the name of
// a table in the report from the part of it that a section measures.
var sections = []section{
	{"bulk", bulk, func(s *stage) { s.besideDebezium(s.Whole, 5, millraceDebezium, millraceOneWorker) }},
	{"one-row", oneRow, func(s *stage) { s.besideDebezium(s.Whole, 5, millraceDebezium, millraceOneWorker) }},
	{"distance", bulk, func(s *stage) {
		s.race(entry{millraceDistant, job{part: s.Whole}, 3}, entry{releaseDistant, job{part: s.Whole}, 3})
	}},
	{"latency-2000", empty, func(s *stage) { s.latencies(2000) }},
	{"latency-100", empty, func(s *stage) { s.latencies(100) }},
	{"snapshot", bulk, func(s *stage) {
		j := s.snapshot()
		s.warmUp(debeziumTuned, j)
		s.race(entry{millraceJSON, j, 3}, entry{debeziumTuned, j, 3}, entry{release, j, 3})
	}},
	{"memory-bulk", bulk, func(s *stage) { s.memory(job{part: s.Tail}) }},
	{"memory-wide", wide, func(s *stage) { s.memory(job{part: s.Tail}) }},
	{"memory-wide-snapshot", wide, func(s *stage) { s.memory(s.snapshot()) }},
	{"bulk/floors", bulk, func(s *stage) { s.floors(3) }},
	{"one-row/floors", oneRow, func(s *stage) { s.floors(3) }},
	{"bulk-10x", bulk10x, func(s *stage) { s.alone(3) }},
	{"snapshot-10x", bulk10x, func(s *stage) { s.race(entry{millraceJSON, s.snapshot(), 3}) }},
	{"codecs", bulk, (*stage).codecs},
	{"profile-bulk", bulk, func(s *stage) { s.profile(job{part: s.Whole}) }},
	{"profile-one-row", oneRow, func(s *stage) { s.profile(job{part: s.Whole}) }},
	{"profile-snapshot", bulk, func(s *stage) { s.profile(s.snapshot()) }},
	{"bulk-5.7", bulk57, (*stage).besideCanalAndMaxwell},
	{"one-row-5.7", oneRow57, (*stage).besideCanalAndMaxwell},
	{"bulk/defaults", bulk, (*stage).untuned},
	{"one-row/defaults", oneRow, (*stage).untuned},
	{"sysbench", sysbench, func(s *stage) { s.besideDebezium(s.Tail, 2) }},
	{"wide", wide, func(s *stage) { s.besideDebezium(s.Tail, 2) }},
	{"bulk/files", bulk, func(s *stage) {
		s.dumpToFiles()
		s.drainFallback()
	}},
	{"large", large, func(s *stage) { s.alone(3) }},
	{"large-10x", large10x, func(s *stage) { s.alone(3) }},
	{"first-message", oneRow, func(s *stage) {
		for _, c := range []contender{debezium("Debezium, defaults", "", nil), millraceJSON} {
			for range s.runsOf(c, 3) {
				s.firstMessage(c)
			}
		}
	}},
	{"tables-100", tables100, func(s *stage) { s.alone(3) }},
	{"tables-1000", tables1000, func(s *stage) { s.besideDebezium(s.Tail, 2) }},
}

// besideDebezium races Millrace, its variants and the release against a tuned Debezium that has warmed up on a part.
func (s *stage) besideDebezium(warmUp part, runs int, variants ...contender) {
	whole := job{part: s.Whole}
	s.warmUp(debeziumTuned, job{part: warmUp})
	s.warmUp(millraceJSON, whole)
	entries := []entry{{millraceJSON, whole, runs}, {debeziumTuned, whole, runs}, {release, whole, runs}}
	for _, variant := range variants {
		entries = append(entries, entry{variant, whole, runs})
	}
	s.race(entries...)
}

func (s *stage) besideCanalAndMaxwell() {
	whole := job{part: s.Whole}
	s.race(entry{millraceJSON, whole, 2}, entry{millraceCanal, whole, 2}, entry{canal, whole, 2},
		entry{millraceMaxwell, whole, 2}, entry{maxwell, whole, 2})
}

func (s *stage) untuned() {
	s.warmUp(debeziumDefaults, job{part: s.Tail})
	s.race(entry{debeziumDefaults, job{part: s.Tail}, 2})
}

func (s *stage) codecs() {
	var entries []entry
	for _, codec := range []string{"none", "snappy", "lz4", "zstd"} {
		entries = append(entries, entry{millrace(codec, nil, harness.Keys{"compression": codec}), job{part: s.Whole}, 3})
	}
	s.race(entries...)
}

// memory runs every format as a machine with 16 cores would.
func (s *stage) memory(j job) {
	const cores = 16
	s.t.Setenv("GOMAXPROCS", fmt.Sprint(cores))
	workers := harness.Keys{"workers": cores}
	entries := []entry{{millrace("Millrace, debezium-json with schemas", workers, harness.Keys{
		"format": "debezium-json", "debezium": harness.Keys{"key_schema": true, "value_schema": true},
	}), j, 2}}
	for _, format := range []string{"json", "debezium-json", "avro", "canal-json", "canal-protobuf", "maxwell"} {
		c := millrace("Millrace, "+format, workers, harness.Keys{"format": format})
		c.binary = format == "avro" || format == "canal-protobuf"
		entries = append(entries, entry{c, j, 2})
	}
	s.race(entries...)
}

func (s *stage) alone(runs int) { s.race(entry{millraceJSON, job{part: s.Whole}, runs}) }

func (s *stage) latencies(perSecond int) {
	s.latency(debeziumPrompt, perSecond, 3)
	s.latency(millraceJSON, perSecond, 3)
	s.latency(release, perSecond, 3)
	s.latency(millraceNoTx, perSecond, 2)
	s.latency(debeziumTuned, perSecond, 2)
}

// snapshot returns the job of copying the table, which it first brings into the buffer pool.
func (s *stage) snapshot() job {
	s.conn.Value("SELECT MAX(updated_at) FROM " + s.table(0))
	return job{part: s.Whole, snapshot: true}
}
