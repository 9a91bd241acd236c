package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/millrace-cdc/millrace/sinks"
)

// SASL has the fields of kafka.SASL, which describes them.
type SASL struct {
	Mechanism string

	Username, Password, PasswordFile string
	AllowCleartext                   bool

	Token, TokenFile, TokenURL, TokenCAFile         string
	ClientID, ClientSecret, ClientSecretFile, Scope string
	Extensions                                      map[string]string
}

// The values of SASL.Mechanism.
const (
	Plain    = "plain"
	Scram256 = "scram-sha-256"
	Scram512 = "scram-sha-512"
	OAuth    = "oauthbearer"
	AWS      = "aws-msk-iam"
)

// encrypt runs the TLS handshake, if TLS is on.
func (o Options) encrypt(ctx context.Context, conn net.Conn, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	config, err := o.TLS.Load(host)
	if err != nil || config == nil {
		return conn, err
	}
	ctx, cancel := context.WithTimeout(ctx, o.SendTimeout)
	defer cancel()
	encrypted := tls.Client(conn, config)
	if err := encrypted.HandshakeContext(ctx); err != nil {
		return nil, o.advise(fmt.Errorf("TLS handshake with %s: %w", address, err))
	}
	return encrypted, nil
}

// advise adds the likely fix to a TLS error.
func (o Options) advise(err error) error {
	if advice := o.TLS.Advice(err); advice != "" {
		return fmt.Errorf("%w; %s", err, advice)
	}
	return err
}

// login returns the client's SASL options. Secrets are reread for each connection.
// Tokens and credentials fetched with them are cached until they expire or the link
// closes.
func (s *SASL) login() []kgo.Opt {
	password := func() (string, error) { return readSecret("password", s.Password, s.PasswordFile) }
	scramAuth := func(context.Context) (scram.Auth, error) {
		pass, err := password()
		return scram.Auth{User: s.Username, Pass: pass}, err
	}
	switch s.Mechanism {
	case Plain:
		return []kgo.Opt{kgo.SASL(plain.Plain(func(context.Context) (plain.Auth, error) {
			pass, err := password()
			return plain.Auth{User: s.Username, Pass: pass}, err
		}))}
	case Scram256:
		return []kgo.Opt{kgo.SASL(scram.Sha256(scramAuth))}
	case Scram512:
		return []kgo.Opt{kgo.SASL(scram.Sha512(scramAuth))}
	case OAuth:
		return []kgo.Opt{kgo.SASL(oauth.Oauth((&bearer{sasl: s}).auth))}
	case AWS:
		return []kgo.Opt{kgo.SASL(awsMechanism())}
	}
	return nil
}

func readSecret(key, value, file string) (string, error) {
	secret, err := sinks.ReadSecret(value, file)
	if err != nil {
		return "", fmt.Errorf("sasl.%s_file: %w", key, err)
	}
	return secret, nil
}

// bearer supplies OAUTHBEARER's token.
type bearer struct {
	sasl    *SASL
	mu      sync.Mutex
	fetched *oauth2.Token
}

func (b *bearer) auth(ctx context.Context) (oauth.Auth, error) {
	token, err := b.token(ctx)
	return oauth.Auth{Token: strings.TrimSpace(token), Extensions: b.sasl.Extensions}, err
}

func (b *bearer) token(ctx context.Context) (_ string, err error) {
	if b.sasl.TokenURL == "" {
		return readSecret("token", b.sasl.Token, b.sasl.TokenFile)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.fetched.Valid() || b.fetched.Expiry.IsZero() {
		if b.fetched, err = b.Fetch(ctx); err != nil {
			return "", fmt.Errorf("fetching a token from sasl.token_url: %w", err)
		}
	}
	return b.fetched.AccessToken, nil
}

func (b *bearer) Fetch(ctx context.Context) (*oauth2.Token, error) {
	secret, err := readSecret("client_secret", b.sasl.ClientSecret, b.sasl.ClientSecretFile)
	if err != nil {
		return nil, err
	}
	config, err := sinks.TLS{CAFile: b.sasl.TokenCAFile}.Load("")
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport: &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		// A redirect could send the secret to another host, or without TLS.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	grant := clientcredentials.Config{TokenURL: b.sasl.TokenURL, ClientID: b.sasl.ClientID, ClientSecret: secret, Scopes: strings.Fields(b.sasl.Scope)}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its text includes the response, which may echo the secret
		return nil, errors.New(strings.TrimSpace(fmt.Sprintf("the endpoint returned %s %.40s", refusal.Response.Status, refusal.ErrorCode)))
	}
	return token, err
}
