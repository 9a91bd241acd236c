package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestProgressBarStaysBelowLogLines(t *testing.T) {
	var screen strings.Builder
	bar := &progressBar{out: &screen, width: func() int { return 70 }}
	fmt.Fprintln(bar, "before")
	bar.show(&connector.SnapshotProgress{
		Table: change.TableName{Database: "shop", Name: "orders"}, Rows: 500_000, Estimate: 2_000_000, RowsPerSecond: 20_000, TablesLeft: 1,
	})
	fmt.Fprintln(bar, "during")
	bar.show(nil)
	fmt.Fprintln(bar, "after")

	const line = "shop.orders [####-------------] 25%  500.0k rows  20.0k/s  1m15s left"
	want := "before\n" + eraseLine + line + eraseLine + "during\n" + line + eraseLine + "after\n"
	if got := screen.String(); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestProgressNeverWrapsOrSteers(t *testing.T) {
	progress := &connector.SnapshotProgress{Table: change.TableName{Database: "店", Name: "a\x1b[2Jb"}, Rows: 7, TablesLeft: 3}
	for width := range 100 {
		if line := drawProgress(progress, width); columns(line) > width || strings.Contains(line, "\x1b") {
			t.Errorf("in %d columns: %q", width, line)
		}
	}
}

func TestSnapshotOfAStreamThatNeverRan(t *testing.T) {
	stream := []string{"--dump", t.TempDir(), "--state-dir", t.TempDir()}
	for _, command := range []string{"status", "cancel"} {
		if code, _, stderr := millrace(t, append([]string{"snapshot", command}, stream...)...); code != exitFailed || !strings.Contains(stderr, "never run") {
			t.Errorf("%s: exit %d, %s", command, code, stderr)
		}
	}
	for _, args := range [][]string{{"snapshot"}, {"snapshot", "a.b", "--where", " "}} {
		if code, _, stderr := millrace(t, append(args, "--source", "mysql://u@127.0.0.1:1")...); code != exitUsage {
			t.Errorf("%q: exit %d, %s", args, code, stderr)
		}
	}
}

func TestSnapshotRequestNeedsTheStreamsStateDir(t *testing.T) {
	dump, state := t.TempDir(), t.TempDir()
	succeed(t, "run", "--source", recording, "--start", "earliest", "--dump", dump, "--state-dir", state)
	if got := succeed(t, "snapshot", "status", "--dump", dump, "--state-dir", state); got != "No snapshot is running.\n" {
		t.Errorf("status: %q", got)
	}
	for _, command := range []string{"status", "cancel"} {
		if code, _, stderr := millrace(t, "snapshot", command, "--dump", dump, "--state-dir", t.TempDir()); code != exitFailed || !strings.Contains(stderr, "state_dir") {
			t.Errorf("%s in another directory: exit %d, %s", command, code, stderr)
		}
		succeed(t, "snapshot", command, "--dump", dump, "--state-dir", state)
	}
}
