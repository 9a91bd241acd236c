package broker

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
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

func TestTokenFileIsReadForEachConnection(t *testing.T) {
	path := secretFile(t, "")
	greet := greeter(t, SASL{Mechanism: OAuth, TokenFile: path, Extensions: map[string]string{"pool": "p"}})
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
		Mechanism: OAuth, TokenURL: issuer.URL, ClientID: "c", ClientSecretFile: path, Scope: "kafka",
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
	t.Setenv("AWS_PROFILE", "")
	t.Setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
	t.Setenv("AWS_SESSION_TOKEN", "session")
	greeting, err := greeter(t, SASL{Mechanism: AWS})()
	must(t, err)
	var signed map[string]string
	must(t, json.Unmarshal([]byte(greeting), &signed))
	scope := signed["x-amz-credential"]
	if !strings.HasPrefix(scope, "AKIDEXAMPLE/") || !strings.HasSuffix(scope, "/eu-west-1/kafka-cluster/aws4_request") ||
		signed["x-amz-security-token"] != "session" || strings.Contains(greeting, "hunter2") {
		t.Error(greeting)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
