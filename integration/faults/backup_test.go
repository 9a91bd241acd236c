package faults_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const (
	gapError      = "the binlog files have a gap"
	divergedError = "does not match the checkpoint"
)

// A backup is a directory of copies of a server's binlog files, and a stream to read it.
type backup struct {
	*rig
	private *harness.PrivateMySQL
	dir     string
}

// newBackup returns a stream that has no checkpoint yet. Its tables' DDL is in the file being written.
func newBackup(t *testing.T, server *harness.PrivateMySQL) *backup {
	t.Helper()
	server.Connect(t, "").Exec("FLUSH BINARY LOGS")
	return &backup{newRig(t, server.MySQL).toFile(), server, t.TempDir()}
}

func (b *backup) readCopies() { b.Source["url"], b.Source["start"] = "file://"+b.dir, "earliest" }

// current returns the name of the file that the server is writing.
func (b *backup) current() string {
	b.t.Helper()
	file, _ := b.sql.BinlogEnd()
	return file
}

func (b *backup) copy(file string) string {
	b.t.Helper()
	data, err := os.ReadFile(filepath.Join(b.private.DataDir, file))
	must(b.t, err)
	must(b.t, os.WriteFile(filepath.Join(b.dir, file), data, 0o600))
	return file
}

// closeAndCopy rotates the binlog and copies the file that this closes.
func (b *backup) closeAndCopy() string {
	b.t.Helper()
	file := b.current()
	b.rotate()
	return b.copy(file)
}

// restart ends the server's run, cleanly or not, and returns the file that it was writing.
func (b *backup) restart(end func()) string {
	b.t.Helper()
	file := b.current()
	end()
	b.private.Restart(b.t)
	b.use(b.private.MySQL)
	return file
}

// copyCut closes the current file, and copies it up to the given number of bytes past an offset.
func (b *backup) copyCut(offset uint64, past int64) string {
	b.t.Helper()
	file := b.closeAndCopy()
	must(b.t, os.Truncate(filepath.Join(b.dir, file), int64(offset)+past))
	return file
}

// holes are the ways to lose what mark commits from a backup. Each returns the file to copy again.
var holes = map[string]func(b *backup, mark func()) string{
	"copied while written": func(b *backup, mark func()) string {
		file := b.copy(b.current())
		mark()
		b.rotate()
		return file
	},
	"cut between transactions": func(b *backup, mark func()) string {
		_, offset := b.sql.BinlogEnd()
		mark()
		return b.copyCut(offset, 0)
	},
	"cut inside an event": func(b *backup, mark func()) string {
		_, offset := b.sql.BinlogEnd()
		mark()
		return b.copyCut(offset, 25)
	},
	"cut before the last commit": func(b *backup, mark func()) string {
		mark()
		events := b.sql.Rows("SHOW BINLOG EVENTS IN ?", b.current())
		for events[len(events)-1][2].String != "Xid" {
			events = events[:len(events)-1]
		}
		commit, err := strconv.ParseUint(events[len(events)-1][1].String, 10, 64)
		must(b.t, err)
		return b.copyCut(commit, 0)
	},
	"missing file": func(b *backup, mark func()) string {
		b.closeAndCopy()
		file := b.current()
		mark()
		b.rotate()
		return file
	},
}

// advice returns the arguments of the command that the last error in a log names after some words.
func advice(t *testing.T, log, after string) []string {
	t.Helper()
	match := regexp.MustCompile(regexp.QuoteMeta(after) + "[^`]*`millrace ([^`]+)`").FindStringSubmatch(lastLine(log))
	if match == nil {
		t.Fatalf("no command after %q in:\n%s", after, log)
	}
	return strings.Fields(match[1])
}

// refusal runs the stream, which must stop with an error that has all the parts, and returns its log.
func (r *rig) refusal(parts ...string) string {
	r.t.Helper()
	process := r.Start("--until", "caught-up")
	fails(r.t, process, parts...)
	return process.Log()
}

func TestBackupWithAHole(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		server := f.start(t)
		for name, lose := range holes {
			t.Run(name, func(t *testing.T) {
				b := newBackup(t, server)
				before, lost := b.mark(), ""
				file := lose(b, func() { lost = b.mark() })
				after := b.mark()
				b.closeAndCopy()
				b.readCopies()
				for range 2 {
					b.refuses(gapError)
				}
				b.delivers(before, 1)
				b.delivers(lost, 0)
				b.delivers(after, 0)

				b.copy(file)
				b.finish()
			})
		}

		t.Run("given up", func(t *testing.T) {
			b := newBackup(t, server)
			b.Source["schema_file"] = b.schemaFile()
			b.mark()
			var lost string
			holes["copied while written"](b, func() { lost = b.mark() })
			b.mark()
			b.closeAndCopy()
			b.readCopies()
			mentions(t, b.command(append(advice(t, b.refusal(gapError), "skip the gap"), "--yes")...), "SKIPS")
			b.finish(lost)
		})

		t.Run("ended by a shutdown or a crash", func(t *testing.T) {
			b := newBackup(t, server)
			b.mark()
			b.copy(b.restart(func() {}))
			b.mark()
			b.copy(b.current())
			lost := b.mark()
			crashed := b.restart(server.Kill)
			b.mark()
			b.closeAndCopy()
			b.readCopies()
			b.refuses(gapError)
			b.delivers(lost, 0)

			b.copy(crashed)
			b.finish()
		})

		t.Run("continued after a reset", func(t *testing.T) {
			if f.version == harness.MySQL57 {
				t.Skip("5.7 resets only to the first file")
			}
			b := newBackup(t, server)
			before := b.mark()
			b.closeAndCopy()
			b.mark()
			b.nextSecond()
			b.resetTo(fileNumber(t, b.current()))
			after := b.mark()
			b.closeAndCopy()
			b.readCopies()
			b.refuses(divergedError, "is not continued by")
			b.delivers(before, 1)
			b.delivers(after, 0)
		})
	})
}

func TestBackupWithAHoleMeetsTheCheckpointOfAServer(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		server := f.start(t)
		for name, lose := range holes {
			t.Run("before the checkpoint, "+name, func(t *testing.T) {
				b := newBackup(t, server)
				b.CatchUp()
				lose(b, func() { b.mark() })
				b.CatchUp()
				b.mark()
				b.closeAndCopy()
				b.readCopies()
				b.finish()
			})
		}

		for _, name := range []string{"after the checkpoint", "around the checkpoint"} {
			t.Run(name, func(t *testing.T) {
				b := newBackup(t, server)
				b.CatchUp()
				before := b.mark()
				file := b.copy(b.current())
				if name == "around the checkpoint" {
					b.mark()
					b.CatchUp()
					b.readCopies()
					b.CatchUp() // the files end among what is delivered
				}
				b.mark()
				b.rotate()
				b.mark()
				b.closeAndCopy()
				b.readCopies()
				b.refuses(gapError)
				b.delivers(before, 1)

				b.copy(file)
				b.finish()
				b.mark()
				b.sourceAt(server.Addr)
				b.finish()
			})
		}
	})
}

func TestBackupOfAnotherHistoryIsRefused(t *testing.T) {
	each(t, withGTIDs(), func(t *testing.T, f flavour) {
		server, other := f.start(t), f.start(t)
		b := newBackup(t, server)
		b.CatchUp()
		b.mark()
		b.CatchUp()
		stranger := newBackup(t, other)
		stranger.dir = b.dir
		for range 10 {
			stranger.mark()
		}
		theirs := stranger.closeAndCopy()
		b.readCopies()
		b.refuses(divergedError)

		// Their next file follows ours by name.
		b.copy(theirs)
		b.rotate()
		b.copy(theirs)
		stranger.mark()
		next := stranger.closeAndCopy()
		b.refuses(divergedError, "is not continued by")

		// First the stream's own files, and then its server after a reset.
		must(t, os.Remove(filepath.Join(b.dir, next)))
		b.finish()
		b.nextSecond()
		b.sql.Exec(dialect(f.version, "RESET BINARY LOGS AND GTIDS"))
		for range 10 {
			b.mark()
		}
		b.sourceAt(server.Addr)
		b.refuses(divergedError, "the binlog was reset")

		// The files of that server, with a checkpoint from before the reset.
		b.command("position", "set", "latest", "--yes")
		b.nextSecond()
		b.nextSecond()
		b.sql.Exec(dialect(f.version, "RESET BINARY LOGS AND GTIDS"))
		for range 20 {
			b.mark()
		}
		b.dir = t.TempDir()
		b.closeAndCopy()
		b.readCopies()
		b.refuses(divergedError, "the binlog was reset")
	})
}
