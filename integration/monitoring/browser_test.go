package monitoring_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// browser is a tab of Chromium, driven through integration/cmd/browser.
type browser struct {
	t        *testing.T
	requests *json.Encoder
	replies  *json.Decoder
}

type request struct{ Action, Selector, Value string }

func openBrowser(t *testing.T) *browser {
	chromium := program(t, "chromium", "chromium-browser")
	driver := exec.Command(harness.Tool(t, "browser"), chromium)
	driver.Stderr = os.Stderr
	input, err := driver.StdinPipe()
	must(t, err)
	output, err := driver.StdoutPipe()
	must(t, err)
	must(t, driver.Start())
	t.Cleanup(func() {
		must(t, input.Close())
		must(t, driver.Wait())
	})
	return &browser{t: t, requests: json.NewEncoder(input), replies: json.NewDecoder(output)}
}

func (b *browser) do(r request) string {
	b.t.Helper()
	var reply struct{ Text, Error string }
	must(b.t, b.requests.Encode(r))
	must(b.t, b.replies.Decode(&reply))
	if reply.Error != "" {
		b.t.Fatalf("%+v: %s", r, reply.Error)
	}
	return reply.Text
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(request{Action: "click", Selector: selector})
}

func (b *browser) text(expression string) string {
	b.t.Helper()
	return b.do(request{Action: "evaluate", Value: expression})
}

// texts returns the text of each element that matches.
func (b *browser) texts(selector string) []string {
	b.t.Helper()
	return strings.Split(b.text(fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join("\n")`, selector)), "\n")
}

func (b *browser) await(selector string, wants ...string) {
	b.t.Helper()
	harness.Eventually(b.t, fmt.Sprintf("%q in %s", wants, selector), func() bool {
		return slices.Equal(slices.Sorted(slices.Values(b.texts(selector))), slices.Sorted(slices.Values(wants)))
	})
}
