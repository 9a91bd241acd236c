package runner

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/millrace-cdc/millrace/connector/internal/monitor"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// observer forwards the events of a running stream to the monitor. Without Spec.HTTP it stays zero,
// and does nothing.
type observer struct {
	stream *monitor.Stream
	sinks  map[*stream.Sink]*monitor.Sink
}

// Show adds a stream that is not running to the status, as starting. Call the returned function
// with the error to show, or with nil to remove the stream.
func Show(spec *stream.Spec) (ended func(error), err error) {
	return stream.WithSinks(spec, func(sinks *stream.Sinks) (func(error), error) { return (&runner{spec: spec, sinks: sinks}).observe() })
}

// observe must be called before the sinks start. Call the returned function with the run's result
// once they have stopped.
func (s *runner) observe() (ended func(error), err error) {
	if s.spec.HTTP == "" {
		return func(error) {}, nil
	}
	server, err := monitor.Open(s.spec.HTTP, s.spec.Log)
	if err != nil {
		return nil, fmt.Errorf("http: %w", err)
	}
	shown, err := server.Add(s.monitorConfig())
	if err != nil {
		server.Close()
		return nil, fmt.Errorf("http: %w", err)
	}
	s.observer = observer{stream: shown, sinks: map[*stream.Sink]*monitor.Sink{}}
	for i, sink := range s.sinks.All {
		s.observer.sinks[sink] = shown.Sinks[i]
	}
	s.sinks.OnStart = func(sink *stream.Sink) { s.observer.sinks[sink].Started(sink.Held) }
	return func(err error) {
		server.End(shown, err)
		server.Close()
	}, nil
}

func (s *runner) monitorConfig() monitor.StreamConfig {
	config := monitor.StreamConfig{
		Name: s.spec.Name, Stats: &s.stats, Log: s.spec.Log, Snapshot: s.shownSnapshot, Verify: s.verifying.Load,
		Workers: cmp.Or(s.spec.Workers, runtime.GOMAXPROCS(0)),
	}
	for _, own := range s.sinks.All {
		sink := monitor.SinkConfig{Sender: own.Sender}
		if its, ok := own.Config.(*kafka.Config); ok {
			sink.FallbackLimit = int64(its.Fallback.MaxSize)
		}
		config.Sinks = append(config.Sinks, sink)
	}
	return config
}

func (s *runner) shownSnapshot() *monitor.Snapshot {
	p, ok := s.snapshotStatus()
	if !ok {
		return nil
	}
	return &monitor.Snapshot{
		Table: p.Table.String(), Rows: p.Rows, EstimatedRows: p.Estimate, RowRate: p.RowsPerSecond, TablesLeft: p.TablesLeft, Waits: p.Waits,
	}
}

// streaming records that the binlog is being read.
func (o *observer) streaming(address mysqlconn.Address, src *source.Source) {
	if o.stream != nil {
		o.stream.Streaming(address, src)
	}
}

// lost records that the source is unavailable.
func (o *observer) lost(err error) {
	if o.stream != nil {
		o.stream.Lost(err)
	}
}

// sending records that a sink is handed a batch. Sinks call it concurrently.
func (o *observer) sending(s *stream.Sink, batch *change.Batch) {
	if o.stream != nil {
		o.sinks[s].Sending(batch)
	}
}

// sent records that the sink has made that batch durable.
func (o *observer) sent(s *stream.Sink, batch *change.Batch) {
	if o.stream != nil {
		o.sinks[s].Sent(batch)
	}
}
