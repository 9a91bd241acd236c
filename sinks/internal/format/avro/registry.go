package avro

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
)

const (
	requestTimeout = 30 * time.Second
	firstWait      = 250 * time.Millisecond
	longestWait    = 10 * time.Second
)

// RegistryOptions say how to reach a schema registry. URLs hold no secret.
type RegistryOptions struct {
	URLs                      []string
	Username, Password, Token string
	TLS                       *tls.Config
	// AutoRegister adds the schemas that the registry lacks.
	AutoRegister bool

	Log *slog.Logger
	// Stopping ends the wait for a registry that is away.
	Stopping <-chan struct{}
}

// Registry tells the ids of schemas.
type Registry struct {
	RegistryOptions
	client *sr.Client
	// secrets blanks them in an answer, as some proxies repeat what they refuse.
	secrets *strings.Replacer
}

// NewRegistry makes no request.
func NewRegistry(options RegistryOptions) (*Registry, error) {
	// Requests are rare, and nothing tells an encoder when to close its connections.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: options.TLS, DisableKeepAlives: true}
	settings := []sr.ClientOpt{
		sr.URLs(options.URLs...), sr.UserAgent("millrace"), sr.HTTPClient(&http.Client{Transport: transport, Timeout: requestTimeout}),
	}
	var secrets []string
	if options.Username != "" {
		settings = append(settings, sr.BasicAuth(options.Username, options.Password))
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(options.Username+":"+options.Password)), "***")
	}
	if options.Password != "" {
		secrets = append(secrets, options.Password, "***")
	}
	if options.Token != "" {
		settings = append(settings, sr.BearerToken(options.Token))
		secrets = append(secrets, options.Token, "***")
	}
	client, err := sr.NewClient(settings...)
	return &Registry{options, client, strings.NewReplacer(secrets...)}, err
}

// id asks until the registry gives the schema's id or refuses the schema. Failed
// authentication is an outage, because it is mended at the registry as often as here.
func (r *Registry) id(subject, schema string) (int, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-r.Stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	for attempts, wait := 1, firstWait; ; attempts, wait = attempts+1, min(2*wait, longestWait) {
		id, err := r.ask(ctx, subject, sr.Schema{Schema: schema})
		if err == nil {
			if attempts > 1 {
				r.Log.Info("the schema registry answers again", "subject", subject, "attempts", attempts)
			}
			return id, nil
		}
		if ctx.Err() != nil {
			return 0, context.Canceled
		}
		if refusal := r.refusal(subject, err); refusal != nil {
			return 0, refusal
		}
		r.Log.Warn("the schema registry failed: trying until it succeeds", "subject", subject, "attempts", attempts, "error", r.describe(err), "wait", wait)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return 0, context.Canceled
		}
	}
}

func (r *Registry) ask(ctx context.Context, subject string, schema sr.Schema) (int, error) {
	// Looking first lets a registry serve that is read-only, or this user's to read only.
	known, err := r.client.LookupSchema(ctx, subject, schema)
	if !r.AutoRegister || statusOf(err) != http.StatusNotFound {
		return known.ID, err
	}
	const registrysChoice = -1
	return r.client.RegisterSchema(ctx, subject, schema, registrysChoice, registrysChoice)
}

// refusal returns an error for an answer that no retry would change, or nil.
func (r *Registry) refusal(subject string, err error) error {
	switch status, answer := statusOf(err), r.describe(err); {
	case status == http.StatusConflict:
		return fmt.Errorf("the new schema of subject %s is incompatible with its earlier ones (%s): "+
			"once its consumers can read the new one, set the subject's compatibility to NONE and start again", subject, answer)
	case status == http.StatusNotFound && !r.AutoRegister:
		return fmt.Errorf("subject %s lacks the schema of these rows (%s): register it, or set avro.auto_register to true", subject, answer)
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return fmt.Errorf("no schema registry answers for subject %s (%s): check avro.registry_url", subject, answer)
	case status == http.StatusUnprocessableEntity || status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("the schema registry refuses the schema of subject %s (%s): check the registry's mode and limits", subject, answer)
	}
	return nil
}

func (r *Registry) describe(err error) string {
	text := r.secrets.Replace(err.Error())
	if status := statusOf(err); status != 0 {
		return fmt.Sprintf("HTTP %d: %.600s", status, text)
	}
	return text
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		return answer.StatusCode
	}
	return 0
}
