package cuts

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
)

func TestGoldenCut(t *testing.T) {
	golden, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	cut, err := Parse(golden)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(cut); !bytes.Equal(again, bytes.TrimSpace(golden)) {
		t.Errorf("it is written as %s", again)
	}
}

func TestParseRefuses(t *testing.T) {
	for text, words := range map[string]string{
		`{"version":2,"offsets":[]}`: "version 2", `{"op":"c","after":{"id":1}}`: "not a cut", `secret`: "not a cut", `null`: "not a cut",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gives %v, want %q", text, err, words)
		}
	}
}
