package kafka

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-cdc/millrace/sinks"
)

func TestLocalCopyVersion1(t *testing.T) {
	load := func(dir string) (storedLocal, error) {
		local := &localCopy{sink: &sink{env: sinks.Env{StateDir: dir}}}
		err := local.load()
		return local.snapshot(), err
	}
	local, err := load("testdata/local-v1")
	must(t, err)
	got := fmt.Sprintln(local.Claims, local.Checkpoint.Position, local.Checkpoint.Definitions.Get("shop/orders"), local.Copying, local.SeqFloor)
	if want := "[A B] binlog.000003:912 altered true 17179917397\n"; got != want {
		t.Errorf("got %s", got)
	}
	for text, says := range map[string]string{"": "unreadable", `{"version":2}`: "newer Millrace", `{"version":1,"checkpoint":{}}`: "damaged"} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "kafka-checkpoint.json"), []byte(text), 0o600))
		_, err := load(dir)
		expectError(t, err, says)
	}
}
