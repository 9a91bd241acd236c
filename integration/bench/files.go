package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// dumpFolder is a file dump or a fallback.
type dumpFolder struct {
	*stage
	dir string
}

// progress counts committed lines, of which each transaction has two in addition to its rows.
func (d dumpFolder) progress() int64 {
	text, err := os.ReadFile(filepath.Join(d.dir, "checkpoint.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0
	}
	var state struct{ Next int64 }
	must(d.t, cmp.Or(err, json.Unmarshal(text, &state)))
	return max(0, state.Next-1)
}

func (d dumpFolder) each(visit func(*kgo.Record)) {
	cat := exec.CommandContext(d.t.Context(), harness.Binary(d.t), "dump", "cat", d.dir)
	output, err := cat.StdoutPipe()
	must(d.t, err)
	must(d.t, cat.Start())
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		visit(&kgo.Record{Value: lines.Bytes()})
	}
	must(d.t, lines.Err())
	must(d.t, cat.Wait())
}

func (s *stage) dumpToFiles() {
	const name = "Millrace, to the file dump"
	s.repeat(name, 3, func(s *stage) {
		dump := dumpFolder{s, filepath.Join(s.t.TempDir(), "dump")}
		s.record(name, s.deliver(contender{start: func(s *stage, j job) process {
			stream := s.stream(j)
			stream.AddSink(harness.Keys{"type": "file", "dir": dump.dir})
			return s.watched(stream.Start())
		}}, job{part: s.Whole}, dump))
	})
}

// drainFallback fills a fallback while the broker's address refuses connections, and measures the
// next process from its launch until Kafka has every row.
func (s *stage) drainFallback() {
	const name = "Millrace, draining the fallback"
	s.repeat(name, 3, func(s *stage) {
		stream, fallback := s.stream(job{part: s.Whole}), dumpFolder{s, filepath.Join(s.t.TempDir(), "fallback")}
		proxy := harness.StartProxy(s.t, s.kafka.Addrs[0])
		sink := s.addKafkaSink(stream)
		sink["brokers"], sink["fallback"] = []string{proxy.Addr}, harness.Keys{"dir": fallback.dir}
		if result := stream.Run("position", "set", stream.Source["start"].(string), "--yes"); result.Code != 0 {
			s.t.Fatal(result.Stderr)
		}

		proxy.Refuse(true)
		sink["send_timeout"], sink["max_try_times"] = "200ms", 0
		filling := stream.Start()
		s.follow(s.watched(filling), fallback, s.read(filling.PID()), s.Whole.Rows)
		filling.Stop()

		sink["brokers"] = s.kafka.Addrs
		delete(sink, "send_timeout")
		delete(sink, "max_try_times")
		messages := s.newMessages()
		p := s.watched(stream.Start())
		readings := s.follow(p, messages, s.read(p.pid), s.Whole.Rows)
		result := figuresBetween(readings[0], readings[len(readings)-1], s.Whole.Rows)
		result[memory] = peakMiB(s.t, p.pid)
		s.verify(messages, s.Whole.tally, millraceJSON)
		s.record(name, result)
	})
}
