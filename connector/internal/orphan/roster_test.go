package orphan

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/millrace-cdc/millrace/sinks"
)

func TestRosterKeepsItsFormat(t *testing.T) {
	want := roster{
		Sinks: []sinks.Home{
			{Sink: "primary", Type: "kafka", Store: "_millrace.shop.primary", Fallback: "/spool", TransactionalID: "shop"},
		},
		Removed: []sinks.Home{{Sink: "file", Type: "file", Store: "/var/dump"}},
	}
	saved := t.TempDir()
	if err := want.save(saved); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{"testdata/roster-v1", saved} {
		if got, err := loadRoster(dir); err != nil || !got.equal(want) {
			t.Errorf("%s has %+v (%v)", dir, got, err)
		}
	}
	// A sink's name becomes a path that `position drop` removes.
	for _, text := range []string{"", "{}", `{"version":2}`, `{"version":1,"sinks":[{"sink":"../..","type":"kafka"}]}`} {
		if err := os.WriteFile(filepath.Join(saved, rosterName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := loadRoster(saved); err == nil {
			t.Errorf("%q passes for %+v", text, got)
		}
	}
}
