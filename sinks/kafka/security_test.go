package kafka

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

func secretFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestSecurityFaults(t *testing.T) {
	on := sinks.TLS{Mode: "verify"}
	for _, c := range []struct {
		key  string
		tls  sinks.TLS
		sasl SASL
	}{
		{"sasl.mechanism", sinks.TLS{}, SASL{Mechanism: broker.Plain, Username: "u", Password: "hunter2"}},
		{"sasl.mechanism", sinks.TLS{Mode: "off"}, SASL{Mechanism: broker.OAuth, Token: "hunter2"}},
		{"sasl.mechanism", on, SASL{Username: "u", Password: "hunter2"}},
		{"sasl.password", on, SASL{Mechanism: broker.Scram512, Username: "u"}},
		{"sasl.password_file", on, SASL{Mechanism: broker.Scram512, Username: "u", PasswordFile: "hunter2"}},
		{"sasl.password", on, SASL{Mechanism: broker.AWS, Password: "hunter2"}},
		{"sasl.token_url", on, SASL{Mechanism: broker.OAuth, TokenURL: "http://127.0.0.1/t", ClientID: "c", ClientSecret: "hunter2"}},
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
