package kafka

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

// encrypt runs the TLS handshake, if there is to be one.
func (s *sink) encrypt(ctx context.Context, conn net.Conn, address string) (net.Conn, error) {
	host, _, _ := net.SplitHostPort(address)
	config, err := s.TLS.Load(host)
	if err != nil || config == nil {
		return conn, err
	}
	ctx, cancel := context.WithTimeout(ctx, s.SendTimeout)
	defer cancel()
	encrypted := tls.Client(conn, config)
	if err := encrypted.HandshakeContext(ctx); err != nil {
		return nil, s.advise(fmt.Errorf("TLS handshake with %s: %w", address, err))
	}
	return encrypted, nil
}

// advise adds to a failure of TLS what mends it.
func (s *sink) advise(err error) error {
	if advice := s.TLS.Advice(err); advice != "" {
		return fmt.Errorf("%w; %s", err, advice)
	}
	return err
}

// login returns the client's options for SASL. Secrets are read for each
// connection; what is fetched with them is kept until it expires or the link ends.
func (s *SASL) login() []kgo.Opt {
	password := func() (string, error) { return readSecret("password", s.Password, s.PasswordFile) }
	scramAuth := func(context.Context) (scram.Auth, error) {
		pass, err := password()
		return scram.Auth{User: s.Username, Pass: pass}, err
	}
	switch s.Mechanism {
	case saslPlain:
		return []kgo.Opt{kgo.SASL(plain.Plain(func(context.Context) (plain.Auth, error) {
			pass, err := password()
			return plain.Auth{User: s.Username, Pass: pass}, err
		}))}
	case saslScram256:
		return []kgo.Opt{kgo.SASL(scram.Sha256(scramAuth))}
	case saslScram512:
		return []kgo.Opt{kgo.SASL(scram.Sha512(scramAuth))}
	case saslOAuth:
		return []kgo.Opt{kgo.SASL(oauth.Oauth((&bearer{SASL: s}).auth))}
	case saslAWS:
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
	*SASL
	mu      sync.Mutex
	fetched *oauth2.Token
}

func (b *bearer) auth(ctx context.Context) (oauth.Auth, error) {
	token, err := b.token(ctx)
	return oauth.Auth{Token: strings.TrimSpace(token), Extensions: b.Extensions}, err
}

func (b *bearer) token(ctx context.Context) (_ string, err error) {
	if b.TokenURL == "" {
		return readSecret("token", b.Token, b.TokenFile)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.fetched.Valid() || b.fetched.Expiry.IsZero() {
		if b.fetched, err = b.fetch(ctx); err != nil {
			return "", fmt.Errorf("fetching a token from sasl.token_url: %w", err)
		}
	}
	return b.fetched.AccessToken, nil
}

func (b *bearer) fetch(ctx context.Context) (*oauth2.Token, error) {
	secret, err := readSecret("client_secret", b.ClientSecret, b.ClientSecretFile)
	if err != nil {
		return nil, err
	}
	config, err := sinks.TLS{CAFile: b.TokenCAFile}.Load("")
	if err != nil {
		return nil, err
	}
	client := &http.Client{
		Transport: &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		// A redirect could carry the secret to another host, or out of TLS.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	grant := clientcredentials.Config{TokenURL: b.TokenURL, ClientID: b.ClientID, ClientSecret: secret, Scopes: strings.Fields(b.Scope)}
	token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // whose text has the answer, which may echo the secret
		return nil, errors.New(strings.TrimSpace(fmt.Sprintf("it answers %s %.40s", refusal.Response.Status, refusal.ErrorCode)))
	}
	return token, err
}
