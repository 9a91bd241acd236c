package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestStatusTarget(t *testing.T) {
	for address, want := range map[string]string{
		"9464":                   "http://127.0.0.1:9464/status.json",
		"worker":                 "http://worker:9464/status.json",
		"0.0.0.0:80":             "http://127.0.0.1:80/status.json",
		" worker:1 ":             "http://worker:1/status.json",
		"https://proxy/millrace": "https://proxy/millrace/status.json",
		"":                       "",
		"mysql://root@db:3306":   "",
	} {
		got := ""
		if target, err := statusTarget(nil, []string{address}); err == nil {
			got = target.String()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", address, got, want)
		}
	}
}

func TestStatusNeedsNoSecrets(t *testing.T) {
	const source = "\nsource: {url: 'mysql://u:${MILLRACE_UNSET}@db', password_file: /absent}"
	target, err := statusTarget([]string{writeConfig(t, "name: shop\nhttp: 1234"+source)}, nil)
	if err != nil || target.String() != "http://127.0.0.1:1234/status.json?stream=shop" {
		t.Errorf("got %v, %v", target, err)
	}
	for _, text := range []string{"name: ${MILLRACE_UNSET}\nhttp: 1234", "naem: shop\nhttp: 1234", "http: x", "http: ["} {
		if target, err := statusTarget([]string{writeConfig(t, text+source)}, nil); err == nil {
			t.Errorf("%q gave %v", text, target)
		}
	}
}

func TestStatusAnswers(t *testing.T) {
	for _, c := range []struct {
		answer, want string
		code         int
	}{
		{`{"version":1,"ready":true,"streams":[]}`, "standing by", 0},
		{`{"version":1,"streams":[{"name":"s","state":"failed","last_error":{"message":"table \u001b[2J"}}]}`, `table \x1b[2J`, exitFailed},
		{`{"version":2,"streams":{}}`, "a newer Millrace", exitFailed},
		{`<html>`, "not with a Millrace status", exitFailed},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, c.answer) }))
		var out strings.Builder
		if code := new(app).execute(t.Context(), []string{"status", server.URL}, &out, &out); code != c.code || !strings.Contains(out.String(), c.want) {
			t.Errorf("%s: exit code %d and\n%s", c.answer, code, &out)
		}
		server.Close()
	}
}
