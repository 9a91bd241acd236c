package stream

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/atomicfile"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// StopRecord names the transaction that last stopped the stream on this machine, so that `position
// set next` can distinguish it from a valid one. It is saved before the error is shown. It is saved
// locally, because the checkpoint may never reach that transaction.
type StopRecord struct {
	Version  int             `json:"version"`
	Server   string          `json:"server"`
	Position change.Position `json:"position"`
	GTID     change.GTID     `json:"gtid,omitzero"`
	// RefusedBy names the sink that is blocked because its destination refuses a record.
	RefusedBy string `json:"refused_by,omitempty"`
	// Copy is true if the refused record is a snapshot row, so the transaction at Position is not
	// the cause.
	Copy bool `json:"copy,omitempty"`
}

const (
	stopRecordName    = "stop.json"
	stopRecordVersion = 1
)

// RecordStop saves the transaction that err names, if any.
func (s *Spec) RecordStop(err error) {
	if failed, named := errors.AsType[*pipeline.TransactionError](err); named {
		s.saveStopRecord(StopRecord{Server: failed.Server, Position: failed.Position, GTID: failed.GTID})
	}
}

// recordRefusal is a sink's Env.Refused.
func (s *Spec) recordRefusal(sink, server string, tx *change.Transaction) {
	s.saveStopRecord(StopRecord{Server: server, Position: tx.Position, GTID: tx.GTID, RefusedBy: sink, Copy: tx.IsCopy()})
}

func (s *Spec) saveStopRecord(record StopRecord) {
	record.Version = stopRecordVersion
	if err := atomicfile.WriteJSON(filepath.Join(s.Dir, stopRecordName), record); err != nil {
		s.Log.Warn("cannot record which transaction stopped the stream; "+
			"compare the plan of `position set next` with the error",
			"error", err)
	}
}

// LoadStopRecord returns nil if the stream's directory has none.
func LoadStopRecord(dir string) (*StopRecord, error) {
	path := filepath.Join(dir, stopRecordName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	}
	record := new(StopRecord)
	if json.Unmarshal(data, record) != nil || record.Version != stopRecordVersion || record.Position.File == "" {
		return nil, fmt.Errorf("%s is damaged or from a newer Millrace: delete it, and run the stream until it stops again", path)
	}
	return record, nil
}

// RemoveStopRecord succeeds if there is none.
func RemoveStopRecord(dir string) error {
	if err := os.Remove(filepath.Join(dir, stopRecordName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("state_dir: %w", err)
	}
	return nil
}
