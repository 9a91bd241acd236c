package monitor

import (
	"cmp"
	"time"
)

// VerifyStatus describes a stream's scheduled verification.
type VerifyStatus struct {
	Interval float64 `json:"interval_seconds"`
	// Running says that a pass has begun and not finished. Due is when it goes on, or when the next begins.
	Running bool      `json:"running"`
	Due     time.Time `json:"due,omitzero"`
	// Error is why the last attempt failed, if it did.
	Error string `json:"error,omitempty"`
	// Last is the last pass that has finished.
	Last *VerifyReport `json:"last,omitempty"`
}

// VerifyReport is the result of a pass over the tables. It has no keys, and is stored as it is.
type VerifyReport struct {
	Began    time.Time `json:"began"`
	Finished time.Time `json:"finished,omitzero"`
	// These count tables, once for each sink.
	Equal     uint64 `json:"equal"`
	Different uint64 `json:"different"`
	Unproven  uint64 `json:"unproven"`
	Skipped   uint64 `json:"skipped"`
	VerifyKeys
	// Tables has the first of those that are different or unproven.
	Tables []VerifiedTable `json:"tables,omitempty"`
}

// VerifyKeys counts the keys that disagree, and those whose repair was requested.
type VerifyKeys struct {
	Missing uint64 `json:"missing"`
	Stale   uint64 `json:"stale"`
	Extra   uint64 `json:"extra"`
	Unowned uint64 `json:"unowned"`
	Repairs uint64 `json:"repairs"`
}

// VerifiedTable is the result of one table at one sink.
type VerifiedTable struct {
	Sink    string `json:"sink,omitempty"`
	Table   string `json:"table"`
	Verdict string `json:"verdict"`
	VerifyKeys
	Notes []string `json:"notes,omitempty"`
}

var (
	verifyIntervalMetric = gauge("verify_interval_seconds", "The setting verify.every, or 0 if the stream does not verify itself.")
	verifyRunningMetric  = gauge("verify_running", "Whether a scheduled verification has begun and not finished.")
	verifyFinishedMetric = gauge("verify_last_finished_timestamp_seconds", "When the last scheduled verification finished, or 0.")
	verifyTablesMetric   = gauge("verify_tables", "Tables of the last scheduled verification.", "verdict")
	verifyKeysMetric     = gauge("verify_keys", "Keys on which the last scheduled verification found topic and table to disagree.", "kind")
	verifyRepairsMetric  = gauge("verify_repairs", "Keys whose repair the last scheduled verification requested.")
)

func (s scope) verify(status *VerifyStatus) {
	status = cmp.Or(status, &VerifyStatus{})
	last := cmp.Or(status.Last, &VerifyReport{Finished: time.Unix(0, 0)})
	s.emit(verifyIntervalMetric, status.Interval)
	s.flag(verifyRunningMetric, status.Running)
	s.emit(verifyFinishedMetric, float64(last.Finished.UnixMilli())/1000)
	s.with("equal").emit(verifyTablesMetric, float64(last.Equal))
	s.with("different").emit(verifyTablesMetric, float64(last.Different))
	s.with("unproven").emit(verifyTablesMetric, float64(last.Unproven))
	s.with("skipped").emit(verifyTablesMetric, float64(last.Skipped))
	s.with("missing").emit(verifyKeysMetric, float64(last.Missing))
	s.with("stale").emit(verifyKeysMetric, float64(last.Stale))
	s.with("extra").emit(verifyKeysMetric, float64(last.Extra))
	s.with("unowned").emit(verifyKeysMetric, float64(last.Unowned))
	s.emit(verifyRepairsMetric, float64(last.Repairs))
}
