package sinks

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func newRegistry(t testing.TB, options ...srfake.Option) *srfake.Registry {
	registry := srfake.New(options...)
	t.Cleanup(registry.Close)
	return registry
}

func avroEncoding(url string, tune func(*AvroOptions)) *Encoding {
	return debeziumEncoding(func(e *Encoding) {
		e.Format, e.Avro.RegistryURL, e.Debezium.Flatten = "avro", url, true
		tune(&e.Avro)
	})
}

func untuned(*AvroOptions) {}

func intOrder() *change.Event { return orderEvent(change.Column{Type: change.Int}, numberValue(64)) }

// firstWarning encodes a row, stops the stream at the first line of its log, and returns that.
func firstWarning(t *testing.T, encoding *Encoding) string {
	t.Helper()
	line := &stopper{stopping: make(chan struct{})}
	err := encoding.NewEncoder(Env{Stream: "app", Log: slog.New(slog.NewTextHandler(line, nil)), Stopping: line.stopping}).Encode(intOrder(), new(change.Buffer))
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the end of a wait", err)
	}
	return line.text
}

type stopper struct {
	stopping chan struct{}
	text     string
}

func (s *stopper) Write(line []byte) (int, error) {
	if s.text == "" {
		s.text = string(line)
		close(s.stopping)
	}
	return len(line), nil
}

func TestAvroFollowsDDL(t *testing.T) {
	registry := newRegistry(t)
	encoder := avroEncoding(registry.URL(), untuned).NewEncoder(Env{Stream: "app", Topic: func(name change.TableName) string { return "all." + name.Name }})
	// The bytes are by Avro's specification: zigzag numbers, and a union's branch first.
	for version, test := range []struct {
		event *change.Event
		want  string
	}{
		{intOrder(), "\x0e\x80\x01"},
		{orderEvent(change.Column{Type: change.VarChar, Nullable: true}, textValue("é")), "\x0e\x02\x04é"},
		{orderEvent(change.Column{Type: change.Int, Nullable: true, Default: new("5")}, change.Value{State: change.Null}), "\x0e\x02"},
		{orderEvent(change.Column{Type: change.Vector}, textValue("\x00\x00\x80\x3f")), "\x0e\x02\x00\x00\x80\x3f\x00"},
	} {
		record := recordsOf(t, encoder, test.event)[0]
		key, _ := registry.GetSchema("all.orders-key", 1)
		value, found := registry.GetSchema("all.orders-value", version+1)
		if !found || string(record.Key) != fmt.Sprintf("\x00\x00\x00\x00%c\x0e", key.ID) || string(record.Value) != fmt.Sprintf("\x00\x00\x00\x00%c%s", value.ID, test.want) {
			t.Errorf("version %d (registered: %t): key %q, value %q", version+1, found, record.Key, record.Value)
		}
	}
}

// The fields' names are those that Debezium 3.7.1's AVRO_UNICODE_FIELD_NAMER gives.
func TestAvroUnicodeNames(t *testing.T) {
	registry := newRegistry(t)
	event := intOrder()
	table := *event.Table
	table.Columns, table.Key, event.After, event.Table = nil, []int{0}, nil, &table
	var fields []string
	for _, names := range [][2]string{
		{"姓名", "_u59d3_u540d"}, {"地址", "_u5730_u5740"}, {"first_name", "first_u005fname"}, {"1st", "_u0031st"},
		{"größe", "gr_u00f6_u00dfe"}, {"имя", "_u438_u43c_u44f"}, {"Ab9", "Ab9"},
	} {
		table.Columns = append(table.Columns, change.Column{Name: names[0], Type: change.Int})
		event.After, fields = append(event.After, numberValue(1)), append(fields, `{"name":"`+names[1]+`","type":"int"}`)
	}

	var found Findings
	found.CheckSchema(avroEncoding(registry.URL(), untuned), &table)
	if len(found) != 1 || found[0].Level != LevelError || !strings.Contains(found[0].Message, "avro.field_names") {
		t.Errorf("check found %v, want the clash", found)
	}
	unicode := avroEncoding(registry.URL(), func(o *AvroOptions) { o.FieldNames = "avro_unicode" })
	found.CheckSchema(unicode, &table)
	if len(found) != 1 {
		t.Errorf("check found %v, want nothing more", found)
	}
	recordsOf(t, unicode.NewEncoder(Env{Stream: "app"}), event)
	key, _ := registry.GetSchema("app.shop.orders-key", 1)
	value, _ := registry.GetSchema("app.shop.orders-value", 1)
	if !strings.Contains(key.Schema.Schema, fields[0]) || !strings.Contains(value.Schema.Schema, strings.Join(fields, ",")) {
		t.Errorf("key %s, value %s", key.Schema.Schema, value.Schema.Schema)
	}
}

func TestAvroWithoutAutoRegister(t *testing.T) {
	registry := newRegistry(t)
	lookUp := avroEncoding(registry.URL(), func(o *AvroOptions) { o.AutoRegister = false })
	err := lookUp.NewEncoder(Env{Stream: "app"}).Encode(intOrder(), new(change.Buffer))
	if err == nil || !strings.Contains(err.Error(), "not registered under subject app.shop.orders-key") || registry.SubjectExists("app.shop.orders-key") {
		t.Fatalf("got %v", err)
	}
	want := recordsOf(t, avroEncoding(registry.URL(), untuned).NewEncoder(Env{Stream: "app"}), intOrder())[0].Value
	if got := recordsOf(t, lookUp.NewEncoder(Env{Stream: "app"}), intOrder())[0].Value; !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAvroSaysWhatItCannotWrite(t *testing.T) {
	registry := newRegistry(t)
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refuses := r.URL.Path == "/subjects/app.shop.strict-value/versions"
		if refuses {
			http.Error(w, `{"error_code":409,"message":"READER_FIELD_MISSING_DEFAULT_VALUE"}`, http.StatusConflict)
		}
		return refuses
	})
	strict, clash := intOrder(), intOrder()
	strict.Table.Name = "strict"
	clash.Table.Columns[0].Name, clash.Table.Columns[1].Name = "a-b", "a b"
	for want, e := range map[string]*change.Event{
		"subject app.shop.strict-value is incompatible with earlier versions (HTTP 409: READER_FIELD": strict,

		"both become a_b":      clash,
		"binlog_row_image":     orderEvent(change.Column{Type: change.Int, Nullable: true}, change.Value{}),
		"v is NULL":            orderEvent(change.Column{Type: change.Int}, change.Value{State: change.Null}),
		"bigint_unsigned_mode": orderEvent(change.Column{Type: change.BigInt, Unsigned: true}, numberValue(math.MaxInt64+1)),
		"debezium.time_mode":   orderEvent(change.Column{Type: change.Time}, textValue("838:59:59")),
	} {
		encoding := avroEncoding(registry.URL(), untuned)
		encoding.Debezium.TimeMode = "connect"
		var out change.Buffer
		if err := encoding.NewEncoder(Env{Stream: "app"}).Encode(e, &out); err == nil || !strings.Contains(err.Error(), want) || len(out.Records) > 0 {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAvroWaitsForItsRegistry(t *testing.T) {
	registry := newRegistry(t)
	var requests atomic.Int32
	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		switch requests.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			http.Error(w, "no leader", http.StatusServiceUnavailable)
			return true
		}
		return false
	})
	var logged bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		env := Env{Stream: "app", Log: slog.New(slog.NewTextHandler(&logged, nil))}
		recordsOf(t, avroEncoding(registry.URL(), untuned).NewEncoder(env), intOrder())
	})
	if !strings.Contains(logged.String(), `available again" subject=app.shop.orders-key attempts=3`) {
		t.Errorf("the log has %s", &logged)
	}
}

func TestAvroAuthentication(t *testing.T) {
	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte("\uFEFFhunter2\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for header, tune := range map[string]func(*AvroOptions){
		"Basic YW5uOmh1bnRlcjI=": func(o *AvroOptions) { o.Username, o.Password = "ann", "hunter2" },
		"Bearer hunter2":         func(o *AvroOptions) { o.TokenFile = tokenFile },
	} {
		recordsOf(t, avroEncoding(newRegistry(t, srfake.WithAuth(header)).URL(), tune).NewEncoder(Env{Stream: "app"}), intOrder())

		echoing := newRegistry(t)
		echoing.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			http.Error(w, "hunter2 in "+r.Header.Get("Authorization")+" is wrong", http.StatusUnauthorized)
			return true
		})
		scheme, _, _ := strings.Cut(header, " ")
		if line := firstWarning(t, avroEncoding(echoing.URL(), tune)); !strings.Contains(line, "HTTP 401: *** in "+scheme+" *** is wrong: under avro, check") {
			t.Errorf("the log has %s", line)
		}
	}
}

func TestAvroNamesConfluentCloudsClusterAndPool(t *testing.T) {
	registry := newRegistry(t, srfake.WithAuth("Bearer hunter2"))
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.Header.Get("target-sr-cluster") != "lsrc-1" || r.Header.Get("Confluent-Identity-Pool-Id") != "pool-1"
		if refused {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return refused
	})
	encoding := avroEncoding(registry.URL(), func(o *AvroOptions) { o.Token = "hunter2" })
	if line := firstWarning(t, encoding); !strings.Contains(line, "logical_cluster and identity_pool_id") {
		t.Errorf("the log has %s", line)
	}
	encoding.Avro.LogicalCluster, encoding.Avro.IdentityPoolID = "lsrc-1", " pool-1\n"
	recordsOf(t, encoding.NewEncoder(Env{Stream: "app"}), intOrder())
}

func TestAvroOverTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(srfake.NewRegistry().Handler())
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	// The server's own certificate is the authority, and serves for the client too.
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	file := filepath.Join(t.TempDir(), "all.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := errors.Join(err, os.WriteFile(file, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	with := func(settings TLS) *Encoding {
		return avroEncoding(server.URL, func(o *AvroOptions) { o.TLS = settings })
	}

	if line := firstWarning(t, with(TLS{})); !strings.Contains(line, "set tls.ca_file") {
		t.Errorf("with no authority the log has %s", line)
	}
	firstWarning(t, with(TLS{CAFile: file}))
	recordsOf(t, with(TLS{CAFile: file, CertFile: file, KeyFile: file}).NewEncoder(Env{Stream: "app"}), intOrder())
}

func TestAvroOptionsAreChecked(t *testing.T) {
	const plain = "http://127.0.0.1:8081"
	for _, test := range []struct {
		key     string
		options AvroOptions
	}{
		{"registry_url", AvroOptions{}},
		{"registry_url", AvroOptions{RegistryURL: "localhost:8081"}},
		{"registry_url", AvroOptions{RegistryURL: "http://ann:hunter2@127.0.0.1"}},
		{"username", AvroOptions{RegistryURL: plain, Password: "hunter2"}},
		{"token", AvroOptions{RegistryURL: plain, Username: "ann", Token: "hunter2"}},
		{"token", AvroOptions{RegistryURL: plain, Token: "hunter2\nmore"}},
		{"password_file", AvroOptions{RegistryURL: plain, Username: "ann", PasswordFile: "hunter2"}},
		{"logical_cluster", AvroOptions{RegistryURL: plain, LogicalCluster: "lsrc-1\npool-1"}},
		{"tls", AvroOptions{RegistryURL: plain, TLS: TLS{Mode: "verify"}}},
	} {
		err := avroEncoding("", func(o *AvroOptions) { *o = test.options }).Validate()
		if err == nil || !strings.HasPrefix(err.Error(), "avro."+test.key+":") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", test.key, err)
		}
	}
}

func TestCheckAsksTheRegistry(t *testing.T) {
	gone := newRegistry(t)
	gone.Close()
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	for url, want := range map[string]string{
		newRegistry(t).URL(): "it answers",
		newRegistry(t, srfake.WithAuth("Bearer other")).URL(): "check username and password",
		stranger.URL: "check registry_url",
		gone.URL():   "check registry_url",
	} {
		var found Findings
		found.CheckEncoding(t.Context(), avroEncoding(url, untuned))
		if len(found) != 1 || !strings.Contains(found[0].Message, want) || (found[0].Level == LevelPassed) != (want == "it answers") {
			t.Errorf("found %v, want %q", found, want)
		}
	}
}
