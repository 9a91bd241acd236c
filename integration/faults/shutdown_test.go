package faults_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestRunLeavesNoGoroutine(t *testing.T) {
	t.Parallel()
	for name, moment := range map[string]struct {
		before func(r *rig, source, kafka *link)
		during func(r *rig, source, kafka *link)
		logged string
	}{
		"while streaming":                 {logged: "streaming"},
		"while the source is unavailable": {during: func(_ *rig, source, _ *link) { source.cut() }, logged: "the source is unavailable"},
		"in the fallback":                 {during: func(_ *rig, _, kafka *link) { kafka.cut() }, logged: "writing to the fallback"},
		"while a batch is stuck": {
			before: func(r *rig, _, _ *link) { r.withoutFallback() },
			during: func(_ *rig, _, kafka *link) { kafka.cut() },
			logged: "may not be skipped",
		},
		"while Kafka has never answered": {before: func(_ *rig, _, kafka *link) { kafka.cut() }, logged: "attempt failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, anyShared(t)).toFile()
			source, kafka := linkToMySQL(t, r.server.Addr), r.toKafkaByLink()
			r.sourceAt(source.addr)
			if moment.before != nil {
				moment.before(r, source, kafka)
			}
			run := r.embed()
			if moment.during != nil {
				run.awaitLog("streaming")
				moment.during(r, source, kafka)
			}
			r.mark()
			run.awaitLog(moment.logged)
			run.cancel()
			must(t, run.wait())
		})
	}
	t.Run("after an error", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, anyShared(t)).toFile().toKafka(harness.SharedKafka(t))
		r.CatchUp()
		r.misfit("orders", "1, 2, '', 3")
		if r.embed().wait() == nil {
			t.Error("Run passed a row that its definition does not fit")
		}
	})
}

// embedded is connector.Run in this process.
type embedded struct {
	t              *testing.T
	label, logPath string
	cancel         context.CancelFunc
	outcome        chan error
}

func (r *rig) embed() *embedded {
	r.t.Helper()
	text, err := json.Marshal(r.Config)
	must(r.t, err)
	path := filepath.Join(r.Dir, "embedded.yaml")
	must(r.t, os.WriteFile(path, text, 0o600))
	config, err := connector.LoadConfig(path)
	must(r.t, err)
	log, err := os.Create(filepath.Join(r.Dir, "embedded.log"))
	must(r.t, err)
	r.t.Cleanup(func() { log.Close() })

	ctx, cancel := context.WithCancel(r.t.Context())
	e := &embedded{r.t, r.Name, log.Name(), cancel, make(chan error, 1)}
	// Goroutines inherit the label, which distinguishes them from those of other tests.
	go pprof.Do(ctx, pprof.Labels("stream", e.label), func(ctx context.Context) {
		e.outcome <- connector.Run(ctx, config, connector.RunOptions{Log: slog.New(slog.NewTextHandler(log, nil))})
	})
	return e
}

func (e *embedded) awaitLog(text string) {
	e.t.Helper()
	harness.Eventually(e.t, text+" in the log", func() bool {
		if len(e.outcome) > 0 {
			e.t.Fatalf("Run returned %v", <-e.outcome)
		}
		log, err := os.ReadFile(e.logPath)
		must(e.t, err)
		return strings.Contains(string(log), text)
	})
	if len(e.goroutines()) == 0 {
		e.t.Fatal("the goroutines of a running stream cannot be seen")
	}
}

// wait returns Run's error, once all that it started has ended.
func (e *embedded) wait() error {
	e.t.Helper()
	harness.Eventually(e.t, "Run to return", func() bool { return len(e.outcome) > 0 })
	for deadline := time.Now().Add(time.Minute); len(e.goroutines()) > 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			e.t.Fatalf("Run left goroutines behind:\n%s", strings.Join(e.goroutines(), "\n\n"))
		}
	}
	return <-e.outcome
}

func (e *embedded) goroutines() (stacks []string) {
	var profile strings.Builder
	must(e.t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, e.label) {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}
