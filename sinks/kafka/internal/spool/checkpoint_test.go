package spool

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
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

func TestLocalCheckpointVersion2(t *testing.T) {
	local, err := NewCheckpointFile("testdata/local-v2").Load()
	if err != nil {
		t.Fatal(err)
	}
	got := maps.Collect(local.Checkpoint.Definitions.Since(nil))
	if want := map[string]string{"kept": "1", "altered": "new", "created": "4"}; !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestOneChangeOfManyDefinitionsWritesLittle(t *testing.T) {
	local, err := NewCheckpointFile("testdata/local-v1").Load()
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for i := range 900 {
		texts[fmt.Sprint("t", i)] = strings.Repeat("x", 100)
	}
	dir, written := t.TempDir(), map[string]int64{}
	file := NewCheckpointFile(dir)
	var definitions *change.Definitions
	for i := range 40 { // enough for a second base
		definitions = definitions.With(texts)
		texts = map[string]string{fmt.Sprint("t", i): []string{"altered", ""}[i%2]}
		local.Checkpoint.Seq, local.Checkpoint.Definitions = local.Checkpoint.Seq+1, definitions
		if err := file.Save(local); err != nil {
			t.Fatal(err)
		}
		loaded, err := NewCheckpointFile(dir).Load()
		if err != nil {
			t.Fatal(err)
		}
		if differences := maps.Collect(loaded.Checkpoint.Definitions.Since(definitions)); len(differences) > 0 {
			t.Fatalf("save %d: %v", i, differences)
		}
		entries, _ := os.ReadDir(dir)
		if len(entries) > 3 {
			t.Fatalf("save %d leaves %v", i, entries)
		}
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && info.Size() > 1000 {
				written[entry.Name()] = info.Size()
			}
		}
	}
	if len(written) != 2 {
		t.Errorf("want two large files written, got %v", written)
	}
}

func TestUnusableLocalCheckpoint(t *testing.T) {
	for text, says := range map[string]string{"": "unreadable", `{"version":3}`: "newer Millrace", `{"version":1,"checkpoint":{}}`: "damaged"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, CheckpointName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := NewCheckpointFile(dir).Load(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q gave %v, want an error with %q", text, err, says)
		}
	}
}
