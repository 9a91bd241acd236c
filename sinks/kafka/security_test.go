package kafka

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/millrace-cdc/millrace/sinks"
)

func secretFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// greeter returns a function that gives what one more connection would send first.
func greeter(t *testing.T, s SASL) func() (string, error) {
	t.Helper()
	client, err := kgo.NewClient(s.login()...)
	must(t, err)
	defer client.Close()
	mechanism := client.OptValue(kgo.SASL).([]sasl.Mechanism)[0]
	return func() (string, error) {
		_, first, err := mechanism.Authenticate(t.Context(), "b-1.c.kafka.eu-west-1.amazonaws.com:9098")
		return string(first), err
	}
}

func TestSecurityFaults(t *testing.T) {
	on := sinks.TLS{Mode: "verify"}
	for _, c := range []struct {
		key  string
		tls  sinks.TLS
		sasl SASL
	}{
		{"sasl.mechanism", sinks.TLS{}, SASL{Mechanism: saslPlain, Username: "u", Password: "hunter2"}},
		{"sasl.mechanism", sinks.TLS{Mode: "off"}, SASL{Mechanism: saslOAuth, Token: "hunter2"}},
		{"sasl.mechanism", on, SASL{Username: "u", Password: "hunter2"}},
		{"sasl.password", on, SASL{Mechanism: saslScram512, Username: "u"}},
		{"sasl.password_file", on, SASL{Mechanism: saslScram512, Username: "u", PasswordFile: "hunter2"}},
		{"sasl.password", on, SASL{Mechanism: saslAWS, Password: "hunter2"}},
		{"sasl.token_url", on, SASL{Mechanism: saslOAuth, TokenURL: "http://127.0.0.1/t", ClientID: "c", ClientSecret: "hunter2"}},
		{"tls", sinks.TLS{Mode: "verify-ca"}, SASL{}},
		{"tls", sinks.TLS{CAFile: secretFile(t, "hunter2")}, SASL{}},
	} {
		config := validConfig()
		config.TLS, config.SASL = c.tls, c.sasl
		err := config.Validate()
		if fault, ok := errors.AsType[*sinks.KeyError](err); !ok || fault.Key != c.key || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want a fault in %s that shows no secret", err, c.key)
		}
	}
}

func TestTokenFileIsReadForEachConnection(t *testing.T) {
	path := secretFile(t, "")
	greet := greeter(t, SASL{Mechanism: saslOAuth, TokenFile: path, Extensions: map[string]string{"pool": "p"}})
	for _, token := range []string{"first", "second"} {
		must(t, os.WriteFile(path, []byte("\uFEFF"+token+"\r\n"), 0o600))
		if got, err := greet(); err != nil || got != "n,,\x01auth=Bearer "+token+"\x01pool=p\x01\x01" { // RFC 7628
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestClientCredentials(t *testing.T) {
	issued := 0
	issuer := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); id != "c" || secret != "right" || r.FormValue("scope") != "kafka" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client","error_description":"hunter2 is wrong"}`)
			return
		}
		issued++
		fmt.Fprintf(w, `{"access_token":"t%d","expires_in":3600}`, issued)
	}))
	defer issuer.Close()
	path := secretFile(t, "hunter2")
	greet := greeter(t, SASL{
		Mechanism: saslOAuth, TokenURL: issuer.URL, ClientID: "c", ClientSecretFile: path, Scope: "kafka",
		TokenCAFile: secretFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}))),
	})
	if _, err := greet(); err == nil || !strings.Contains(err.Error(), "invalid_client") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a wrong secret gave %v", err)
	}
	must(t, os.WriteFile(path, []byte("right"), 0o600))
	for range 2 {
		if got, err := greet(); err != nil || !strings.Contains(got, "Bearer t1\x01") {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestMSKSignsWithKeysFromTheEnvironment(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
	t.Setenv("AWS_SESSION_TOKEN", "session")
	greeting, err := greeter(t, SASL{Mechanism: saslAWS})()
	must(t, err)
	var signed map[string]string
	must(t, json.Unmarshal([]byte(greeting), &signed))
	scope := signed["x-amz-credential"]
	if !strings.HasPrefix(scope, "AKIDEXAMPLE/") || !strings.HasSuffix(scope, "/eu-west-1/kafka-cluster/aws4_request") ||
		signed["x-amz-security-token"] != "session" || strings.Contains(greeting, "hunter2") {
		t.Error(greeting)
	}
}
