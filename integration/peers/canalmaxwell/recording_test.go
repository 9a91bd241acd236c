// Package canalmaxwell_test compares Millrace's Canal and Maxwell formats with what those programs
// send for the same binlog.
package canalmaxwell_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
)

// A recording is a directory: binlog/ has the files that a server wrote for the SQL scripts, and
// canal.jsonl and maxwell.jsonl what the peers made of them.
type recording string

const (
	storedRecording = "testdata/recording.zip"
	partitionCount  = 61
	// canalZone is that of Canal's JVM. Its offset is not whole hours.
	canalZone = "Asia/Kolkata"
)

// A capture is one line of a peer's output.
type capture struct {
	Script string
	// Failure is the error that stopped the peer in this script.
	Failure string

	// Maxwell's message, with the usual options and with all of them inverted.
	Keys, Values map[string]string
	Partitions   map[string]int32

	// Canal's entry in both forms, and the partitions of each of its rows.
	Packet []byte
	Flat   string
	Rows   []map[string]int32
}

func unpack(t *testing.T) recording {
	t.Helper()
	archive, err := zip.OpenReader(storedRecording)
	must(t, err)
	defer archive.Close()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, archive))
	return recording(dir)
}

func (r recording) path(name string) string { return filepath.Join(string(r), name) }

func (r recording) captures(t *testing.T, peer string) []capture {
	t.Helper()
	text, err := os.ReadFile(r.path(peer + ".jsonl"))
	must(t, err)
	var captures []capture
	for line := range bytes.Lines(text) {
		var c capture
		must(t, json.Unmarshal(line, &c))
		captures = append(captures, c)
	}
	return captures
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
