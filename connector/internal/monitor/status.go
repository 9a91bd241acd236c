package monitor

import "time"

// Status is the content of /status.json. The page and the metrics are both derived from it, so the
// three cannot disagree.
type Status struct {
	Version int            `json:"version"`
	Time    time.Time      `json:"time"`
	Ready   bool           `json:"ready"`
	Streams []StreamStatus `json:"streams"`
	Reload  *ReloadStatus  `json:"reload,omitempty"`
}

const statusVersion = 1

// State is what a stream or a sink is doing.
type State string

// States of a stream.
const (
	starting   State = "starting" // of a sink too
	streaming  State = "streaming"
	sourceAway State = "source-away"
	sinkAway   State = "sink-away"
	paused     State = "paused" // of a sink too
	failed     State = "failed"
)

// States of a sink.
const (
	delivering State = "delivering"
	retrying   State = "retrying" // with tries left
	diverting  State = "fallback"
	draining   State = "draining"
	awaiting   State = "waiting" // an encoder is waiting for another service
	stuck      State = "stuck"
	stopped    State = "stopped"
)

// StreamStatus describes one stream. Rates cover the last few seconds.
type StreamStatus struct {
	Name            string        `json:"name"`
	State           State         `json:"state"`
	Ready           bool          `json:"ready"`
	Started         time.Time     `json:"started"`
	PausedSince     time.Time     `json:"paused_since,omitzero"`
	Lag             float64       `json:"lag_seconds"`
	RowRate         float64       `json:"rows_per_second"`
	Source          SourceStatus  `json:"source"`
	Stages          []StageStatus `json:"stages"`
	Bottleneck      string        `json:"bottleneck,omitempty"`
	Sinks           []SinkStatus  `json:"sinks"`
	Snapshot        *Snapshot     `json:"snapshot,omitempty"`
	Verify          *VerifyStatus `json:"verify,omitempty"`
	FilteredRows    uint64        `json:"filtered_rows"`
	UnseenXACommits uint64        `json:"unseen_xa_commits"`
	LastError       *Incident     `json:"last_error,omitempty"`
	History         *History      `json:"history,omitempty"`
}

// SourceStatus describes the server that is being read, or was last.
type SourceStatus struct {
	Address   string    `json:"address,omitempty"`
	Server    string    `json:"server,omitempty"`
	Connected bool      `json:"connected"`
	Outages   uint64    `json:"outages"`
	LastEvent time.Time `json:"last_event,omitzero"`
	Bytes     uint64    `json:"bytes"`
	ByteRate  float64   `json:"bytes_per_second"`
	// Position and GTIDs are the binlog's end.
	Position string `json:"position,omitempty"`
	GTIDs    string `json:"gtids,omitempty"`
	// Retention and Headroom are nil if the binlog never expires, or if that is not known.
	Retention    *float64 `json:"retention_seconds,omitempty"`
	Headroom     *float64 `json:"headroom_seconds,omitempty"`
	NeverExpires bool     `json:"never_expires,omitempty"`
}

// StageStatus has totals over a stage's workers, and the recent fractions of time that they were
// busy or blocked.
type StageStatus struct {
	Name           string  `json:"name"`
	Workers        int     `json:"workers"`
	BusySeconds    float64 `json:"busy_seconds"`
	BlockedSeconds float64 `json:"blocked_seconds"`
	Busy           float64 `json:"busy"`
	Blocked        float64 `json:"blocked"`
}

// SinkStatus describes one sink.
type SinkStatus struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Mode is the Kafka sink's own name for its current delivery path.
	Mode  string  `json:"mode,omitempty"`
	Ready bool    `json:"ready"`
	Error string  `json:"error,omitempty"`
	Lag   float64 `json:"lag_seconds"`
	// Position and GTIDs are the checkpoint that the destination itself has stored.
	Position         string          `json:"position,omitempty"`
	GTIDs            string          `json:"gtids,omitempty"`
	Producer         string          `json:"producer,omitempty"`
	Batches          uint64          `json:"batches"`
	BusySeconds      float64         `json:"busy_seconds"`
	ThrottledSeconds float64         `json:"throttled_seconds"`
	Retries          uint64          `json:"retries"`
	Missed           uint64          `json:"missed"`
	RowRate          float64         `json:"rows_per_second"`
	Fallback         *FallbackStatus `json:"fallback,omitempty"`
	Wait             *WaitStatus     `json:"wait,omitempty"`
	Topics           []TopicStatus   `json:"topics,omitempty"`
	Tables           []TableStatus   `json:"tables"`
}

// WaitStatus describes the service that a sink's encoder is waiting for. The wait blocks all sinks.
type WaitStatus struct {
	Service string  `json:"service"`
	Seconds float64 `json:"seconds"`
	Error   string  `json:"error"`
}

// FallbackStatus describes the changes that wait on disk for a destination.
type FallbackStatus struct {
	Bytes    int64   `json:"bytes"`
	MaxBytes int64   `json:"max_bytes"`
	Age      float64 `json:"age_seconds"`
	// Position is the fallback's latest checkpoint, if it holds any changes.
	Position string `json:"position,omitempty"`
}

// TopicStatus holds, by partition, the offset after the last committed record.
type TopicStatus struct {
	Name    string          `json:"name"`
	Offsets map[int32]int64 `json:"offsets"`
}

// TableStatus counts the rows of one table that a sink has accepted.
type TableStatus struct {
	Database string  `json:"database"`
	Table    string  `json:"table"`
	Inserts  uint64  `json:"inserts"`
	Updates  uint64  `json:"updates"`
	Deletes  uint64  `json:"deletes"`
	Copied   uint64  `json:"copied"`
	Bytes    uint64  `json:"bytes"`
	RowRate  float64 `json:"rows_per_second"`
}

// Snapshot is the progress of the running snapshot.
type Snapshot struct {
	Table         string  `json:"table"`
	Rows          uint64  `json:"rows"`
	EstimatedRows uint64  `json:"estimated_rows"`
	RowRate       float64 `json:"rows_per_second"`
	TablesLeft    int     `json:"tables_left"`
	// Waits, if set, says why Table cannot be copied yet.
	Waits string `json:"waits,omitempty"`
}

// Incident is an error, and when it was last seen.
type Incident struct {
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
}

// History has a value for each second, oldest first.
type History struct {
	Lag     []float32 `json:"lag_seconds"`
	RowRate []float32 `json:"rows_per_second"`
}
