package sinks

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSecretFilesAsEditorsSaveThem(t *testing.T) {
	for _, data := range []string{"pé", "pé\r\n", "\xef\xbb\xbfpé\n", "\xff\xfep\x00\xe9\x00\r\x00\n\x00"} {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadSecret("", path); err != nil || got != "pé" {
			t.Errorf("%q gave %q (%v)", data, got, err)
		}
	}
}
