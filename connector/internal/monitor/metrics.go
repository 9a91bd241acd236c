package monitor

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
)

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func newMetric(kind prometheus.ValueType, name, help string, labels []string) metric {
	return metric{prometheus.NewDesc("millrace_"+name, help, append([]string{"stream"}, labels...), nil), kind}
}

func gauge(name, help string, labels ...string) metric {
	return newMetric(prometheus.GaugeValue, name, help, labels)
}

func counter(name, help string, labels ...string) metric {
	return newMetric(prometheus.CounterValue, name, help, labels)
}

var (
	readyMetric    = gauge("ready", "Whether changes are being delivered to every sink.")
	failedMetric   = gauge("failed", "Whether the stream has stopped with an error.")
	filteredMetric = counter("filtered_rows_total", "Row changes dropped by source.filters or source.skip_unchanged.")
	pausedMetric   = gauge("paused", "Whether the stream is paused.")
	unseenXAMetric = counter("unseen_xa_commits_total", "Commits of XA transactions that were prepared before the "+
		"stream started. Their rows are not delivered.")

	connectedMetric = gauge("source_connected", "Whether the binlog is being read.")
	outagesMetric   = counter("source_outages_total", "Number of times that the source became unavailable.")
	lastEventMetric = gauge("source_last_event_timestamp_seconds", "Time of the last event from the source, "+
		"including heartbeats.")
	binlogBytesMetric = counter("binlog_bytes_total", "Bytes of binlog received.")
	retentionMetric   = gauge("binlog_retention_seconds", "How long the source keeps its binlog.")
	headroomMetric    = gauge("binlog_headroom_seconds", "Time until the source may purge binlog that the stream still needs.")

	workersMetric = gauge("stage_workers", "Number of goroutines in a pipeline stage.", "stage")
	busyMetric    = counter("stage_busy_seconds_total", "Time spent working, summed over a stage's workers.", "stage")
	blockedMetric = counter("stage_blocked_seconds_total", "Time spent waiting for room in the next stage.", "stage")

	lagMetric       = gauge("lag_seconds", "Age of the oldest committed change that has not reached the destination.", "sink")
	sinkReadyMetric = gauge("sink_ready", "Whether the destination itself, not its fallback, accepts changes.", "sink")
	sinkBusyMetric  = counter("sink_busy_seconds_total", "Time spent sending, including the current batch.", "sink")
	throttledMetric = counter("sink_throttled_seconds_total", "Time for which brokers have throttled the sink because "+
		"of a quota.", "sink")
	pipelinedMetric = gauge("sink_pipelined", "Whether a Kafka sink uses the pipelined producer instead of the "+
		"standard one.", "sink")
	batchesMetric  = counter("batches_total", "Batches stored durably.", "sink")
	retriesMetric  = counter("retries_total", "Failed delivery attempts.", "sink")
	missedMetric   = counter("missed_total", "Records not delivered because can_miss_event allowed it.", "sink")
	rowsMetric     = counter("rows_total", "Rows that a sink has accepted.", "sink", "database", "table", "op")
	rowBytesMetric = counter("row_bytes_total", "Key and value bytes of the rows that a sink has accepted, "+
		"before compression.", "sink", "database", "table")

	waitMetric = gauge("encoder_wait_seconds", "How long an encoder has been waiting for a service that fails or is slow.", "sink", "service")

	fallbackBytesMetric = gauge("fallback_bytes", "Size of the on-disk fallback.", "sink")
	fallbackLimitMetric = gauge("fallback_max_bytes", "Maximum size of the on-disk fallback.", "sink")
	fallbackAgeMetric   = gauge("fallback_age_seconds", "Age of the oldest change in the fallback.", "sink")

	snapshotRunningMetric  = gauge("snapshot_running", "Whether a snapshot is running.")
	snapshotRowsMetric     = gauge("snapshot_copied_rows", "Rows that the snapshot has copied from the current table.")
	snapshotEstimateMetric = gauge("snapshot_estimated_rows", "The server's estimate of the number of rows in the "+
		"snapshot's current table.")
	snapshotTablesMetric = gauge("snapshot_tables_left", "Tables that the snapshot has yet to copy.")
)

// collector builds the metrics at each scrape, so that a stream's metrics disappear with the stream.
type collector struct{ server *Server }

// Describe sends nothing, which tells the registry that the set of metrics varies.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	status := c.server.status(nil, "")
	scope{out: out}.flag(reloadFailedMetric, status.Reload != nil && status.Reload.Error != "")
	for _, stream := range status.Streams {
		scope{out, []string{stream.Name}}.stream(&stream)
	}
}

// scope emits metrics that share their first labels.
type scope struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (s scope) with(labels ...string) scope {
	return scope{s.out, append(s.labels[:len(s.labels):len(s.labels)], labels...)}
}

func (s scope) emit(m metric, value float64) {
	s.out <- prometheus.MustNewConstMetric(m.desc, m.kind, value, s.labels...)
}

func (s scope) flag(m metric, set bool) {
	value := 0.0
	if set {
		value = 1
	}
	s.emit(m, value)
}

func (s scope) stream(stream *StreamStatus) {
	s.flag(readyMetric, stream.Ready)
	s.flag(failedMetric, stream.State == failed)
	s.emit(filteredMetric, float64(stream.FilteredRows))
	s.flag(pausedMetric, stream.State == paused)
	s.emit(unseenXAMetric, float64(stream.UnseenXACommits))
	s.source(&stream.Source)
	for _, stage := range stream.Stages {
		s := s.with(stage.Name)
		s.emit(workersMetric, float64(stage.Workers))
		s.emit(busyMetric, stage.BusySeconds)
		s.emit(blockedMetric, stage.BlockedSeconds)
	}
	for _, sink := range stream.Sinks {
		s.with(sink.Name).sink(&sink)
	}
	s.verify(stream.Verify)
	var snapshot Snapshot
	s.flag(snapshotRunningMetric, stream.Snapshot != nil)
	if stream.Snapshot != nil {
		snapshot = *stream.Snapshot
	}
	s.emit(snapshotRowsMetric, float64(snapshot.Rows))
	s.emit(snapshotEstimateMetric, float64(snapshot.EstimatedRows))
	s.emit(snapshotTablesMetric, float64(snapshot.TablesLeft))
}

func (s scope) source(source *SourceStatus) {
	s.flag(connectedMetric, source.Connected)
	s.emit(outagesMetric, float64(source.Outages))
	s.emit(binlogBytesMetric, float64(source.Bytes))
	if !source.LastEvent.IsZero() {
		s.emit(lastEventMetric, float64(source.LastEvent.UnixMilli())/1000)
	}
	if source.Retention != nil {
		s.emit(retentionMetric, *source.Retention)
		s.emit(headroomMetric, *source.Headroom)
	}
}

func (s scope) sink(sink *SinkStatus) {
	s.emit(lagMetric, sink.Lag)
	s.flag(sinkReadyMetric, sink.Ready)
	s.emit(sinkBusyMetric, sink.BusySeconds)
	s.emit(throttledMetric, sink.ThrottledSeconds)
	s.emit(batchesMetric, float64(sink.Batches))
	s.emit(retriesMetric, float64(sink.Retries))
	s.emit(missedMetric, float64(sink.Missed))
	wait := cmp.Or(sink.Wait, &WaitStatus{})
	s.with(wait.Service).emit(waitMetric, wait.Seconds)
	if sink.Producer != "" {
		s.flag(pipelinedMetric, sink.Producer == "pipelined")
	}
	if fallback := sink.Fallback; fallback != nil {
		s.emit(fallbackBytesMetric, float64(fallback.Bytes))
		s.emit(fallbackLimitMetric, float64(fallback.MaxBytes))
		s.emit(fallbackAgeMetric, fallback.Age)
	}
	for _, table := range sink.Tables {
		s := s.with(table.Database, table.Table)
		s.emit(rowBytesMetric, float64(table.Bytes))
		s.with("insert").emit(rowsMetric, float64(table.Inserts))
		s.with("update").emit(rowsMetric, float64(table.Updates))
		s.with("delete").emit(rowsMetric, float64(table.Deletes))
		s.with("snapshot").emit(rowsMetric, float64(table.Copied))
	}
}
