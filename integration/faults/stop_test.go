package faults_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestStatementFormat(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		r := newRig(t, f.start(t).MySQL).toFile()
		delete(r.Source, "tables")
		r.Source["exclude_tables"] = []string{"other.*"}
		r.sql.Exec("CREATE TABLE mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT); CREATE DATABASE other; CREATE TABLE other.t (id INT)")
		r.CatchUp()
		old := r.server.Connect(t, r.database)
		old.Exec("SET binlog_format = STATEMENT")

		old.Exec("INSERT INTO mysql.rds_heartbeat2(id, value) values (1,1483041015005) ON DUPLICATE KEY UPDATE value = 1483041015005")
		old.Exec("INSERT INTO other.t VALUES (1)")
		before := r.mark()
		r.finish()

		lost, insert := r.nextMark()
		old.Exec(insert)
		after := r.mark()
		process := r.Start()
		fails(t, process, "logged as a statement", "binlog_format=ROW", "at binlog.", "position set next")
		if strings.Contains(process.Log(), lost) {
			t.Errorf("the log has a row's value:\n%s", process.Log())
		}
		r.delivers(before, 1)
		r.delivers(after, 0)

		r.command("position", "set", "next", "--yes")
		r.finish(lost)
	})
}

func TestIncident(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		// A change that cannot be rolled back and does not fit the log's cache is an incident.
		r := newRig(t, f.start(t, "--binlog-stmt-cache-size=4096", "--max-binlog-stmt-cache-size=4096").MySQL).toFile()
		r.sql.Exec("CREATE TABLE plain (b BLOB) ENGINE=MyISAM")
		r.CatchUp()
		before := r.mark()
		if r.sql.Try("INSERT INTO plain VALUES (REPEAT('x', 20000))") == nil {
			t.Fatal("the server logged the change")
		}
		after := r.mark()
		r.refuses("logged an incident", "position set next")
		r.delivers(before, 1)
		r.delivers(after, 0)

		r.command("position", "set", "next", "--yes")
		r.finish()
	})
}

func TestMariaDBCompressedEvents(t *testing.T) {
	t.Parallel()
	r := newRig(t, mariaDB.start(t, "--log-bin-compress", "--log-bin-compress-min-len=10").MySQL).toFile()
	r.CatchUp()
	r.sql.Exec(inserts("orders", 0, 100) + "; ALTER TABLE orders MODIFY note MEDIUMTEXT NOT NULL FIRST")
	r.sql.Exec("UPDATE orders SET version = 1; DELETE FROM orders WHERE id < 50")
	mentions(t, fmt.Sprint(r.sql.Rows("SHOW BINLOG EVENTS")), "Query_compressed", "Write_rows_compressed", "Update_rows_compressed", "Delete_rows_compressed")
	r.finish()
}

// fromFiles closes the binlog file, and points the stream at a copy of it, whose path it returns.
func (r *rig) fromFiles(dataDir string) string {
	r.t.Helper()
	file, _ := r.sql.BinlogEnd()
	r.rotate()
	data, err := os.ReadFile(filepath.Join(dataDir, file))
	must(r.t, err)
	path := filepath.Join(r.t.TempDir(), file)
	must(r.t, os.WriteFile(path, data, 0o600))
	r.Source["url"], r.Source["start"] = "file://"+filepath.Dir(path), "earliest"
	return path
}

func TestEventsThatCannotBeRead(t *testing.T) {
	t.Parallel()
	server := mariaDB.start(t, "--binlog-annotate-row-events", "--binlog-row-metadata=FULL")
	r := newRig(t, server.MySQL).toFile()
	note := r.mark()
	path := r.fromFiles(server.DataDir)

	undo := edit(t, path, rot(note))
	r.refuses("damaged event", "checksum", "at binlog.")
	undo()

	const annotate, unknown, ignorable = 160, 250, 0x80
	edit(t, path, retype(annotate, unknown, 0))
	r.refuses("not marked as ignorable", "at binlog.")
	r.delivers(note, 0)

	edit(t, path, retype(unknown, unknown, ignorable))
	r.finish()
}

// retype changes the type of all events of one type in a binlog file, and sets their flags and a
// valid checksum.
func retype(from, to, flags byte) func([]byte) []byte {
	const magic, typeAt, sizeAt, flagsAt = 4, 4, 9, 17
	return func(file []byte) []byte {
		for rest := file[magic:]; len(rest) > 0; {
			event := rest[:binary.LittleEndian.Uint32(rest[sizeAt:])]
			rest = rest[len(event):]
			if event[typeAt] == from {
				event[typeAt], event[flagsAt] = to, event[flagsAt]|flags
				body := event[:len(event)-crc32.Size]
				binary.LittleEndian.PutUint32(event[len(body):], crc32.ChecksumIEEE(body))
			}
		}
		return file
	}
}
