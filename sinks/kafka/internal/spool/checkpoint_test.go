package spool

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLocalCheckpointVersion1(t *testing.T) {
	local, err := NewCheckpointFile("testdata/local-v1").Load()
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(local.Claims, local.Checkpoint.Position, local.Checkpoint.Definitions.Get("shop/orders"), local.Copying, local.SeqFloor)
	if want := "[A B] binlog.000003:912 altered true 17179917397\n"; got != want {
		t.Errorf("got %s", got)
	}

	dir := t.TempDir()
	if err := NewCheckpointFile(dir).Save(local); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{CheckpointName, "kafka-definitions-48213.json"} {
		golden, _ := os.ReadFile(filepath.Join("testdata/local-v1", name))
		if written, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Equal(written, golden) {
			t.Errorf("%s is now written as %s (%v)", name, written, err)
		}
	}
}

func TestUnusableLocalCheckpoint(t *testing.T) {
	for text, says := range map[string]string{"": "unreadable", `{"version":2}`: "newer Millrace", `{"version":1,"checkpoint":{}}`: "damaged"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, CheckpointName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := NewCheckpointFile(dir).Load(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gave %v, want an error with %q", text, err, says)
		}
	}
}
