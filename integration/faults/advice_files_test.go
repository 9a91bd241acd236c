package faults_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestAdviceForBinlogFiles(t *testing.T) {
	t.Parallel()
	server := mariaDB.start(t, "--binlog-annotate-row-events", "--binlog-row-metadata=FULL")

	// backUp returns a stream that is three files behind, and now reads from copies of them.
	backUp := func(t *testing.T) (r *rig, paths []string) {
		r = filled(t, server.MySQL)
		dir := t.TempDir()
		for _, statements := range []string{updateSome, "FLUSH PRIVILEGES; " + deleteSome, insertSome} {
			r.sql.Exec(statements)
			path := r.fromFiles(server.DataDir)
			paths = append(paths, filepath.Join(dir, filepath.Base(path)))
			must(t, os.Rename(path, paths[len(paths)-1]))
		}
		r.Source["url"] = "file://" + dir
		return r, paths
	}
	returnToTheServer := func(r *rig) {
		r.t.Helper()
		r.CatchUp()
		r.sourceAt(server.Addr)
		r.mark()
	}

	t.Run("the files are put right", func(t *testing.T) {
		r, paths := backUp(t)
		for i, advice := range []string{"add the older files", "missing"} {
			aside := filepath.Join(r.Dir, "aside")
			must(t, os.Rename(paths[i], aside))
			r.refuses(advice)
			must(t, os.Rename(aside, paths[i]))
		}
		for advice, spoil := range map[string]func([]byte) []byte{
			"copy":          halve,
			"decompress it": func(file []byte) []byte { return append([]byte("\x1f\x8b"), file...) },
		} {
			undo := edit(t, paths[1], spoil)
			r.refuses(advice)
			undo()
		}
		returnToTheServer(r)
		r.finish()
	})

	t.Run("a statement of no known kind is passed", func(t *testing.T) {
		r, paths := backUp(t)
		edit(t, paths[1], func(file []byte) []byte {
			const query = 2
			return retype(query, query, 0)(bytes.Replace(file, []byte("FLUSH PRIV"), []byte("BLUSH PRIV"), 1))
		})
		r.refuses("cannot tell what kind of statement", "position set next")
		r.command("position", "set", "next", "--yes")
		returnToTheServer(r)
		r.finish()
	})

	t.Run("an event of no known type is passed", func(t *testing.T) {
		r, paths := backUp(t)
		const annotate, unknown = 160, 250
		edit(t, paths[1], retype(annotate, unknown, 0))
		r.refuses("not marked as ignorable", "position set next", "verify --repair")
		r.command("position", "set", "next", "--yes")
		returnToTheServer(r)
		r.repair()
		r.auditRepaired()
	})

	// That first run has left a checkpoint, so another source.start would change nothing.
	t.Run("a stream began after the last file", func(t *testing.T) {
		r := newRig(t, server.MySQL).toFile()
		r.mark()
		r.fromFiles(server.DataDir)
		delete(r.Source, "start")
		mentions(t, r.Run("run").Stderr, "position set earliest")
		r.command("position", "set", "earliest", "--yes")
		r.finish()
	})
}
