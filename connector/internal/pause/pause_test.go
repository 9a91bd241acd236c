package pause

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/sinks"
)

func fixture(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name + "-v2.json")
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(data))
}

func mailboxWith(t *testing.T, records map[string]string) sinks.Mailbox {
	mailbox := snapshot.Folder(t.TempDir())
	for id, body := range records {
		if err := mailbox.Post(t.Context(), id, []byte(body)); err != nil {
			t.Fatal(err)
		}
	}
	return mailbox
}

func TestStoredForm(t *testing.T) {
	order, confirmation := fixture(t, "order"), fixture(t, "confirmation")
	mailbox := mailboxWith(t, map[string]string{"stream-pause": order, "stream-paused": confirmation})
	state := read(mailbox)
	for want, record := range map[string]any{order: state.Order, confirmation: state.Confirmation} {
		if got, err := json.Marshal(record); err != nil || string(got) != want {
			t.Errorf("%s is written back as %s, %v", want, got, err)
		}
	}
	if requests := snapshot.Waiting(mailbox); len(requests) > 0 {
		t.Errorf("taken for snapshot requests: %q", requests)
	}
}

func TestState(t *testing.T) {
	const first, second, resume = `{"version":2,"id":"1"}`, `{"version":2,"id":"2"}`, `{"version":2}`
	for name, test := range map[string]struct {
		mailboxes                  []map[string]string
		paused, confirmed, resumed bool
		unreadable                 string
	}{
		"never paused":                {mailboxes: []map[string]string{{}}},
		"confirmed":                   {mailboxes: []map[string]string{{orderID: first, confirmationID: first}}, paused: true, confirmed: true},
		"an earlier pause confirmed":  {mailboxes: []map[string]string{{orderID: second, confirmationID: first}}, paused: true},
		"resumed":                     {mailboxes: []map[string]string{{orderID: resume, confirmationID: first}}, resumed: true},
		"paused before a sink's move": {mailboxes: []map[string]string{{orderID: resume}, {orderID: first}, {orderID: resume}}, paused: true},
		"newer":                       {mailboxes: []map[string]string{{orderID: `{"version":3,"id":{}}`}}, paused: true, unreadable: "newer Millrace"},
		"damaged":                     {mailboxes: []map[string]string{{orderID: `{"version":2,`}}, paused: true, unreadable: "damaged"},
	} {
		var mailboxes []sinks.Mailbox
		for _, records := range test.mailboxes {
			mailboxes = append(mailboxes, mailboxWith(t, records))
		}
		state := read(mailboxes...)
		if state.Paused() != test.paused || state.Resumed() != test.resumed || (state.Confirmation != nil) != test.confirmed ||
			(state.Unreadable != nil) != (test.unreadable != "") || state.Unreadable != nil && !strings.Contains(state.Unreadable.Error(), test.unreadable) {
			t.Errorf("%s: %+v", name, state)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(fixture(f, "order")))
	f.Fuzz(func(t *testing.T, body []byte) {
		if order, err := decode[Order](body); err == nil && order.Version != version {
			t.Errorf("accepted version %d", order.Version)
		}
	})
}
