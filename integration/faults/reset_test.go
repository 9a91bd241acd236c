package faults_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func fileNumber(t *testing.T, file string) int {
	t.Helper()
	number, err := strconv.Atoi(filepath.Ext(file)[1:])
	must(t, err)
	return number
}

// resetTo deletes the binlog and its GTIDs, and begins again with a file of that number.
func (r *rig) resetTo(number int) {
	r.t.Helper()
	r.sql.Exec(dialect(r.server.Version, fmt.Sprintf("RESET BINARY LOGS AND GTIDS TO %d", number)))
}

// restoreGTIDs does to a server that was reset what loading a dump does.
func (r *rig) restoreGTIDs(executed string) {
	r.t.Helper()
	if r.server.Version == harness.MariaDB {
		r.sql.Exec("SET GLOBAL gtid_binlog_state = ?", executed)
	} else {
		r.sql.Exec("SET GLOBAL gtid_purged = ?", executed)
	}
}

// rotateTo rotates until the binlog has a file of that number, and returns its name.
func (r *rig) rotateTo(number int) string {
	r.t.Helper()
	for {
		if file := r.rotate(); fileNumber(r.t, file) >= number {
			return file
		}
	}
}

// After each of these the checkpoint's file, number 3, is gone, and soon its GTIDs exist again.
func TestBinlogResetWithTheCheckpointsFileGone(t *testing.T) {
	resets := map[string]func(r *rig, backedUp string){
		"to a higher number": func(r *rig, _ string) { r.resetTo(100) },
		"to a higher number, and purged": func(r *rig, _ string) {
			r.resetTo(100)
			r.mark()
			r.purgeTo(r.rotate())
		},
		"to the same number, and purged": func(r *rig, _ string) {
			r.resetTo(3)
			r.mark()
			r.purgeTo(r.rotate())
		},
		"to a lower number, and purged": func(r *rig, _ string) {
			r.resetTo(1)
			r.mark()
			r.purgeTo(r.rotateTo(4))
		},
		"restored from an older dump": func(r *rig, backedUp string) {
			r.resetTo(1)
			r.restoreGTIDs(backedUp)
			r.purgeTo(r.rotateTo(4))
		},
	}
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		if f.version == harness.MySQL57 {
			t.Skip("5.7 resets only to the first file")
		}
		server := f.start(t)
		for name, reset := range resets {
			t.Run(name, func(t *testing.T) {
				server.Connect(t, "").Exec(dialect(f.version, "RESET BINARY LOGS AND GTIDS TO 3"))
				r := newRig(t, server.MySQL).toFile()
				backedUp := r.executed()
				r.CatchUp()
				r.mark()
				r.CatchUp()
				reset(r, backedUp)
				for range 10 {
					r.mark()
				}
				if !f.gtids {
					r.refuses("has purged binlog")
					return
				}
				mentions(t, strings.Join(strings.Fields(r.Run("check").Stdout), " "), "ERROR", "the later file")
				r.command(append(advice(t, r.refusal(divergedError), "start over"), "--yes")...)
				r.CatchUp()
				r.delivers(noteOf("accounts", -r.marks+9), 1)
			})
		}

		// Previous_gtids lacks the GTIDs that a restored dump has added, and the checkpoint does not.
		t.Run("a purge on a restored server is no reset", func(t *testing.T) {
			if !f.gtids {
				return
			}
			r := newRig(t, server.MySQL).toFile()
			executed := r.executed()
			r.resetTo(1)
			r.restoreGTIDs(executed)
			r.CatchUp()
			r.mark()
			r.CatchUp()
			r.purgeTo(r.rotate())
			r.mark()
			r.finish()
		})
	})
}

func TestBinlogResetUnderARunningStream(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		if f.version == harness.MySQL57 {
			t.Skip("5.7 resets only to the first file")
		}
		server := f.start(t)
		for _, number := range []int{1, 3, 100} {
			t.Run(fmt.Sprint("from 3 to ", number), func(t *testing.T) {
				server.Connect(t, "").Exec(dialect(f.version, "RESET BINARY LOGS AND GTIDS TO 3"))
				r := newRig(t, server.MySQL).toFile()
				process := r.run()
				r.await(process, r.mark())
				r.nextSecond()
				r.resetTo(number)
				for range 10 {
					r.mark()
				}
				r.rotate()
				last := r.mark()
				fails(t, process)
				r.refuses()
				r.delivers(last, 0)
			})
		}
	})
}
