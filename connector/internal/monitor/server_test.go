package monitor

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T) *Server {
	t.Helper()
	server, err := Open("127.0.0.1:0", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return server
}

func addStreaming(t *testing.T, server *Server, config StreamConfig) *Stream {
	t.Helper()
	stream, err := server.Add(config)
	if err != nil {
		t.Fatal(err)
	}
	stream.Sinks[0].Started(nil)
	stream.update(func(time.Time) { stream.source.Connected = true })
	return stream
}

// expect makes a request such as "GET /", and returns the body.
func expect(t *testing.T, server *Server, line string, code int, texts ...string) string {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, "http://"+server.address+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != code || response.Header.Get("Content-Security-Policy") != policy {
		t.Errorf("%s: %s, %v, %v", line, response.Status, response.Header, err)
	}
	for _, text := range texts {
		if !strings.Contains(string(body), text) {
			t.Errorf("%s lacks %q:\n%s", line, text, body)
		}
	}
	return string(body)
}

func TestStreamsComeAndGo(t *testing.T) {
	held := open(t)
	expect(t, held, "GET /readyz", 200, "standing by")

	server := open(t)
	copying := configOf("b", &fakeSender{})
	copying.Snapshot = func() *Snapshot { return &Snapshot{Rows: 7} }
	a, b := addStreaming(t, server, configOf("a", &fakeSender{})), addStreaming(t, server, copying)
	expect(t, held, "GET /metrics", 200, `millrace_ready{stream="a"} 1`, `millrace_snapshot_copied_rows{stream="b"} 7`)
	if _, err := server.Add(configOf("a", &fakeSender{})); err == nil {
		t.Error("two streams run under one name")
	}

	server.End(b, errors.New("broken"))
	expect(t, held, "GET /readyz", 503, "a: streaming", "b: failed")
	expect(t, held, "GET /readyz?stream=a", 200)
	server.End(a, nil)
	server.Close()
	expect(t, held, "GET /healthz", 200)
	expect(t, held, "GET /readyz?stream=a", 404)
	expect(t, held, "GET /status.json", 200, `"state":"failed"`, `"message":"broken"`)
	if body := expect(t, held, "GET /metrics", 200, `millrace_failed{stream="b"} 1`); strings.Contains(body, `stream="a"`) {
		t.Error("a stream that has gone still has metrics")
	}

	b = addStreaming(t, held, copying)
	expect(t, held, "GET /status.json", 200, `"state":"streaming"`, `"message":"broken"`)
	held.End(b, nil)
	expect(t, held, "GET /readyz", 200, "standing by")

	held.Close()
	listener, err := net.Listen("tcp", held.address)
	if err != nil {
		t.Fatalf("the address is still taken: %v", err)
	}
	defer listener.Close()
	if _, err := Open(held.address, slog.Default()); err == nil || !strings.Contains(err.Error(), "choose another address") {
		t.Errorf("opening an address that is taken: %v", err)
	}
}

func TestOnlyReading(t *testing.T) {
	server := open(t)
	defer server.Close()
	for _, path := range []string{"/", "/page/app.js", "/metrics", "/status.json", "/healthz", "/readyz"} {
		expect(t, server, "GET "+path, 200)
		expect(t, server, "POST "+path, 405)
	}
	expect(t, server, "GET /debug/pprof/", 404)
}

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		"127.0.0.1:9464": "127.0.0.1:9464", " 9464 ": "127.0.0.1:9464", ":9464": ":9464", "[::1]:80": "[::1]:80",
		"HTTP://Localhost:9464/": "localhost:9464",
		"localhost":              "", "true": "", ":65536": "", "https://host:1": "", "host:1/metrics": "", "user@host:1": "",
	} {
		if got, err := ParseAddress(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}
