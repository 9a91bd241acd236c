package kafka

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// SASL says how to authenticate to the brokers. The zero value means no authentication.
// Files are reread for each connection. docs/security.md describes the keys.
type SASL struct {
	Mechanism string `yaml:"mechanism" enum:"plain,scram-sha-256,scram-sha-512,oauthbearer,aws-msk-iam"`

	// These are for plain and scram.
	Username     string `yaml:"username"`
	Password     string `yaml:"password"`
	PasswordFile string `yaml:"password_file"`
	// AllowCleartext lets plain send its password without TLS.
	AllowCleartext bool `yaml:"allow_cleartext"`

	// For oauthbearer, the token is given, or fetched from TokenURL with client credentials.
	Token            string            `yaml:"token"`
	TokenFile        string            `yaml:"token_file"`
	TokenURL         string            `yaml:"token_url"`
	TokenCAFile      string            `yaml:"token_ca_file"`
	ClientID         string            `yaml:"client_id"`
	ClientSecret     string            `yaml:"client_secret"`
	ClientSecretFile string            `yaml:"client_secret_file"`
	Scope            string            `yaml:"scope"`
	Extensions       map[string]string `yaml:"extensions"`
}

// validateSecurity returns the errors in tls and sasl. The errors never quote a value.
func (c *Config) validateSecurity() error {
	problems, s := setting.NewProblems[sinks.KeyError](), &c.SASL
	problems.Check("tls", c.TLS.Validate())
	secret := func(key, value, file string) {
		problems.Require("sasl."+key, value != "" || file != "", "is missing: set it, or %s_file", key)
		_, err := sinks.ReadSecret(value, file)
		problems.Check("sasl."+key+"_file", err)
	}

	var used []string
	switch s.Mechanism {
	case "":
		problems.Require("sasl.mechanism", len(s.keys()) == 0, "is missing: use one of plain, scram-sha-256, scram-sha-512, "+
			"oauthbearer, aws-msk-iam")
		return problems.Err()
	case broker.Plain, broker.Scram256, broker.Scram512:
		used = []string{"username", "password", "password_file"}
		if s.Mechanism == broker.Plain {
			used = append(used, "allow_cleartext")
		}
		problems.Require("sasl.username", s.Username != "", "is missing")
		secret("password", s.Password, s.PasswordFile)
	case broker.OAuth:
		if s.TokenURL == "" {
			used = []string{"token", "token_file", "extensions"}
			secret("token", s.Token, s.TokenFile)
			break
		}
		used = []string{"token_url", "token_ca_file", "client_id", "client_secret", "client_secret_file", "scope", "extensions"}
		address, err := url.Parse(s.TokenURL)
		problems.Require("sasl.token_url", err == nil && address.Scheme == "https" && address.Host != "" && address.User == nil,
			"write https://HOST/PATH, and put the secret in client_secret")
		if keyErr, ok := errors.AsType[*sinks.KeyError](sinks.TLS{CAFile: s.TokenCAFile}.Validate()); ok {
			problems.Check("sasl.token_ca_file", keyErr.Err)
		}
		problems.Require("sasl.client_id", s.ClientID != "", "is missing")
		secret("client_secret", s.ClientSecret, s.ClientSecretFile)
	case broker.AWS:
	default:
		problems.Require("sasl.mechanism", false, "is not one of plain, scram-sha-256, scram-sha-512, oauthbearer, aws-msk-iam")
		return problems.Err()
	}
	for _, key := range s.keys() {
		problems.Require("sasl."+key, slices.Contains(used, key), "is not used with this mechanism and the other sasl keys that are set")
	}
	switch {
	case c.TLS.Enabled() || strings.HasPrefix(s.Mechanism, "scram"):
	case s.Mechanism == broker.Plain:
		problems.Require("sasl.mechanism", s.AllowCleartext, "plain would send the password in cleartext: set tls.mode: "+
			"verify, or use scram-sha-512, or on a trusted network set sasl.allow_cleartext: true")
	default:
		problems.Require("sasl.mechanism", false, "%s would send its secret in cleartext: set tls.mode: verify, or use scram-sha-512", s.Mechanism)
	}
	return problems.Err()
}

// keys lists the keys that are set, except the mechanism.
func (s *SASL) keys() (set []string) {
	for key, value := range map[string]string{
		"username": s.Username, "password": s.Password, "password_file": s.PasswordFile,
		"token": s.Token, "token_file": s.TokenFile, "token_url": s.TokenURL, "token_ca_file": s.TokenCAFile, "scope": s.Scope,
		"client_id": s.ClientID, "client_secret": s.ClientSecret, "client_secret_file": s.ClientSecretFile,
	} {
		if value != "" {
			set = append(set, key)
		}
	}
	if len(s.Extensions) > 0 {
		set = append(set, "extensions")
	}
	if s.AllowCleartext {
		set = append(set, "allow_cleartext")
	}
	slices.Sort(set)
	return set
}
