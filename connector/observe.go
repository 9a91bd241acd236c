package connector

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/millrace-cdc/millrace/connector/internal/monitor"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// observer is told what happens to a running stream. Without Config.HTTP it
// stays zero, and does nothing.
type observer struct {
	stream *monitor.Stream
	sinks  map[*sink]*monitor.Sink
}

// observe begins before the sinks start. The function that it returns is given
// the run's result once they have stopped.
func (s *stream) observe() (ended func(error), err error) {
	if s.config.HTTP == "" {
		return func(error) {}, nil
	}
	server, err := monitor.Open(s.config.HTTP, s.log)
	if err != nil {
		return nil, fmt.Errorf("http: %w", err)
	}
	shown, err := server.Add(s.monitorConfig())
	if err != nil {
		server.Close()
		return nil, fmt.Errorf("http: %w", err)
	}
	s.observer = observer{stream: shown, sinks: map[*sink]*monitor.Sink{}}
	for i, sink := range s.sinks {
		s.observer.sinks[sink] = shown.Sinks[i]
	}
	return func(err error) {
		server.End(shown, err)
		server.Close()
	}, nil
}

func (s *stream) monitorConfig() monitor.StreamConfig {
	config := monitor.StreamConfig{
		Name: s.config.Name, Stats: &s.stats, Log: s.log, Snapshot: s.shownSnapshot,
		Workers: cmp.Or(s.config.Pipeline.Workers, runtime.GOMAXPROCS(0)),
	}
	for i, sinkConfig := range s.config.sinksOrStdout() {
		sink := monitor.SinkConfig{Sender: s.sinks[i].Sender}
		if its, ok := sinkConfig.(*kafka.Config); ok {
			sink.FallbackLimit = int64(its.Fallback.MaxSize)
		}
		config.Sinks = append(config.Sinks, sink)
	}
	return config
}

func (s *stream) shownSnapshot() *monitor.Snapshot {
	p, ok := s.snapshotProgress()
	if !ok {
		return nil
	}
	return &monitor.Snapshot{
		Table: p.Table.String(), Rows: p.Rows, EstimatedRows: p.Estimate, RowRate: p.RowsPerSecond, TablesLeft: p.TablesLeft, Waits: p.Waits,
	}
}

// checkHTTP judges the form of Config.HTTP.
func checkHTTP(address string) (err error) {
	if address != "" {
		_, err = monitor.ParseAddress(address)
	}
	return err
}

// started says that a sink has started, and what it holds, which may be nil.
func (o *observer) started(s *sink, held *change.Checkpoint) {
	if o.stream != nil {
		o.sinks[s].Started(held)
	}
}

// streaming says that the binlog is being read.
func (o *observer) streaming(address mysqlconn.Address, src *source.Source) {
	if o.stream != nil {
		o.stream.Streaming(address, src)
	}
}

// lost says that the source is away.
func (o *observer) lost(err error) {
	if o.stream != nil {
		o.stream.Lost(err)
	}
}

// sending says that a sink is handed a batch. Sinks call it at the same time.
func (o *observer) sending(s *sink, batch *change.Batch) {
	if o.stream != nil {
		o.sinks[s].Sending(batch)
	}
}

// sent says that the sink has made that batch durable.
func (o *observer) sent(s *sink, batch *change.Batch) {
	if o.stream != nil {
		o.sinks[s].Sent(batch)
	}
}
