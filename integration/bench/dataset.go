package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A dataset is a workload on its running server.
type dataset struct {
	workload
	server *harness.PrivateMySQL
	parts
}

// parts are the ranges of the binlog that a run may read. Both reach its end.
type parts struct {
	Whole part
	// Tail is the last quarter, for warming up and for slow contenders.
	Tail part
}

type part struct {
	File         string
	Offset       uint64
	GTIDs        string
	Transactions int
	tally
}

// open starts a workload's server, and loads it unless an earlier run has.
func (b *bench) open(t *testing.T, w workload) *dataset {
	if b.data == "" {
		b.data = b.root.TempDir()
	}
	dir, err := filepath.Abs(filepath.Join(b.data, fmt.Sprintf("%s@%g", w.name, b.scale)))
	must(t, err)
	manifest := filepath.Join(dir, "parts.json")
	d := &dataset{workload: w.scaled(b.scale)}
	text, err := os.ReadFile(manifest)
	loaded := err == nil && json.Unmarshal(text, &d.parts) == nil && w.transactions > 0
	if !loaded {
		must(t, os.RemoveAll(dir))
	}

	flags := []string{"--innodb-buffer-pool-size=4G", "--innodb-buffer-pool-load-at-startup=OFF", "--character-set-server=utf8mb4"}
	if w.version != harness.MySQL57 {
		flags = append(flags, "--innodb-redo-log-capacity=1G")
	}
	d.server = harness.StartMySQL(t, w.version, harness.MySQLOptions{Keep: dir, Flags: flags, NoGTIDs: w.version == harness.MySQL57})
	t.Cleanup(func() { d.server.Stop() }) // otherwise the next start would spend its time on crash recovery
	if !loaded {
		d.load(t)
		d.server.Restart(t) // so that no flushing or purging is left to disturb a run
		text, err := json.Marshal(d.parts)
		must(t, err)
		must(t, os.WriteFile(manifest, text, 0o600))
	}
	return d
}

func (d *dataset) load(t *testing.T) {
	conn := d.server.Connect(t, "")
	d.prepare(t, d.server.MySQL, conn)
	conn.Exec("FLUSH BINARY LOGS")
	split := d.transactions * 3 / 4
	d.Whole = endOfBinlog(conn)
	head := d.write(t, d.server.MySQL, conn, 0, split)
	d.Tail = endOfBinlog(conn)
	d.Tail.Transactions, d.Tail.tally = d.transactions-split, d.write(t, d.server.MySQL, conn, split, d.transactions)
	d.Whole.Transactions, d.Whole.tally = d.transactions, head.plus(d.Tail.tally)
}

func endOfBinlog(conn *harness.Conn) part {
	file, offset := conn.BinlogEnd()
	return part{File: file, Offset: offset, GTIDs: conn.Value("SELECT @@global.gtid_executed")}
}
