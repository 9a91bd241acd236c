package cli

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnEchoIsNoSecondSignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, events := make(chan os.Signal), make(chan string, 2)
		go func() {
			awaitTwo(signals, func() { events <- "first" })
			events <- "second"
		}()
		for i, step := range []struct {
			after time.Duration
			want  int
		}{{time.Hour, 1}, {time.Millisecond, 1}, {200 * time.Millisecond, 2}} {
			time.Sleep(step.after)
			signals <- syscall.SIGTERM
			synctest.Wait()
			if len(events) != step.want {
				t.Fatalf("after %d signals, %d were counted", i+1, len(events))
			}
		}
	})
}

func TestClosedPipeEndsQuietlyAndCleansUp(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	var log strings.Builder
	if code := new(app).execute(t.Context(), []string{"demo", "--log-level", "error"}, writer, &log); code != exitFailed || log.Len() > 0 {
		t.Errorf("exit %d and %q", code, &log)
	}
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
