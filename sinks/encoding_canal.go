package sinks

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// CanalOptions tunes canal-json and canal-protobuf.
type CanalOptions struct {
	// TimeZone is the zone in which TIMESTAMP values are written: a name such as
	// Asia/Shanghai or an offset such as +08:00. Canal uses its JVM's zone.
	TimeZone string `yaml:"time_zone"`
	// ShortDecimals drops some zeros from the end of a DECIMAL, writing 12.00 as
	// 12.0, as Canal does up to 1.1.7.
	ShortDecimals bool `yaml:"short_decimals"`
	// NullKeys leaves records without keys, as Canal does.
	NullKeys bool `yaml:"null_keys"`
	// KeyChange says what a key update becomes: "split" for a delete and an insert, or
	// "update" for one update under the new key, as in Canal. Tombstones need the delete,
	// so they imply "split".
	KeyChange string `yaml:"key_change" enum:"split,update"`
	// GTID is "empty", as with canal.instance.gtidon=false, "transaction" for the
	// GTID of each change, or "absent" for no such member, as before Canal 1.1.7.
	GTID string `yaml:"gtid" enum:"empty,transaction,absent"`
	// TransactionEntries makes canal-protobuf enclose the rows of a transaction
	// in TRANSACTIONBEGIN and TRANSACTIONEND entries, as Canal does when it has
	// neither dynamicTopic nor partitionHash.
	TransactionEntries bool `yaml:"transaction_entries"`
}

func defaultCanal() CanalOptions {
	return CanalOptions{TimeZone: "UTC", KeyChange: "split", GTID: "empty"}
}

func (e *Encoding) validateCanal(problems *setting.Problems) {
	checkChoice(problems, "canal.key_change", e.Canal.KeyChange, "split", "update")
	checkChoice(problems, "canal.gtid", e.Canal.GTID, "empty", "transaction", "absent")
	_, err := canal.LoadZone(e.Canal.TimeZone)
	problems.Check("canal.time_zone", err)
	if name := setting.Fold(e.Format); name == "canal-json" || name == "canal-protobuf" {
		problems.Require("canal.null_keys", !e.Canal.NullKeys || !e.Tombstones, "a tombstone needs a key: turn off null_keys or tombstones")
	}
}

func (e *Encoding) newCanalJSON(env Env) change.Encoder {
	return canal.NewJSONEncoder(e.canalOptions(env))
}

func (e *Encoding) newCanalProtobuf(env Env) change.Encoder {
	return canal.NewProtobufEncoder(e.canalOptions(env))
}

var canalGTIDModes = map[string]canal.GTIDMode{"transaction": canal.TransactionGTID, "absent": canal.AbsentGTID}

func (e *Encoding) canalOptions(env Env) canal.Options {
	zone, _ := canal.LoadZone(e.Canal.TimeZone) // Validate has loaded it.
	return canal.Options{
		Options:            e.options(env),
		Zone:               zone,
		ShortDecimals:      e.Canal.ShortDecimals,
		NullKeys:           e.Canal.NullKeys,
		KeepKeyChanges:     setting.Fold(e.Canal.KeyChange) == "update" && !e.Tombstones,
		GTID:               canalGTIDModes[setting.Fold(e.Canal.GTID)],
		TransactionEntries: e.Canal.TransactionEntries,
	}
}
