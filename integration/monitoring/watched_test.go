// Package monitoring_test watches a real millrace through its http address.
package monitoring_test

import (
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// watched is a running stream and the address that it serves.
type watched struct {
	*harness.Process
	t   *testing.T
	url string
}

func watch(t *testing.T, stream *harness.Stream) *watched {
	t.Helper()
	stream.Config["http"] = "127.0.0.1:0"
	w := &watched{Process: stream.Start(), t: t}
	w.AwaitLog(t, "msg=streaming")
	w.url = regexp.MustCompile(`url=(http://\S+)`).FindStringSubmatch(w.Log())[1]
	w.awaitCode("/readyz", http.StatusOK)
	return w
}

func (w *watched) get(path string) (code int, body string) {
	w.t.Helper()
	response, err := http.Get(w.url + path)
	must(w.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(w.t, err)
	return response.StatusCode, string(text)
}

func (w *watched) awaitCode(path string, want int) {
	w.t.Helper()
	harness.Eventually(w.t, path+" to answer "+strconv.Itoa(want), func() bool {
		code, _ := w.get(path)
		return code == want
	})
}

// metric sums the series of a name that have all the labels, such as `op="insert"`.
func (w *watched) metric(name string, labels ...string) (sum float64, found bool) {
	w.t.Helper()
	_, body := w.get("/metrics")
	for line := range strings.Lines(body) {
		matches := strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			must(w.t, err)
			sum, found = sum+value, true
		}
	}
	return sum, found
}

func (w *watched) await(name string, holds func(float64) bool, labels ...string) {
	w.t.Helper()
	harness.Eventually(w.t, name+" "+strings.Join(labels, " "), func() bool {
		value, found := w.metric(name, labels...)
		return found && holds(value)
	})
}

func is(want float64) func(float64) bool     { return func(got float64) bool { return got == want } }
func above(least float64) func(float64) bool { return func(got float64) bool { return got > least } }

// program returns the first of the names that is on PATH.
func program(t *testing.T, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if harness.Required() {
		t.Fatalf("%s is not on PATH", names[0])
	}
	t.Skipf("%s is not on PATH: install it to run this test", names[0])
	return ""
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustContain(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
