package avro

import (
	"cmp"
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

	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	requestTimeout = 30 * time.Second
	firstWait      = 250 * time.Millisecond
	longestWait    = 10 * time.Second
)

// Registry looks up and registers schema ids.
type Registry struct {
	// URLs contain no secrets.
	URLs []string
	// Access is called for each attempt, so that secrets can be rotated.
	Access func() (Access, error)
	// Advice returns the likely fix for a failed connection, or "".
	Advice func(error) string
	// AutoRegister adds the schemas that the registry lacks.
	AutoRegister bool

	Log *slog.Logger
	// Stopping ends the wait for a registry that is unavailable.
	Stopping <-chan struct{}
	// Wait is the Wait of the event that is being encoded.
	Wait func(service string, call change.Call) error
}

// Access holds the credentials for the registry. All fields are optional.
type Access struct {
	Username, Password, Token string
	TLS                       *tls.Config
	// Confluent Cloud requires these with a token.
	LogicalCluster, IdentityPoolID string
}

// id retries until the registry returns the schema's id or rejects the schema. An
// authentication failure counts as an outage, because it can be fixed while the stream
// waits.
func (r *Registry) id(subject, schema string) (id int, err error) {
	err = r.Wait("the schema registry", func(ctx context.Context, failed func(error)) (err error) {
		id, err = r.askUntilAnswered(ctx, subject, schema, failed)
		return err
	})
	return id, err
}

func (r *Registry) askUntilAnswered(ctx context.Context, subject, schema string, failed func(error)) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-r.Stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	waits := backoff.Doubling{First: firstWait, Max: longestWait}
	for attempts := 1; ; attempts++ {
		id, err := r.ask(ctx, subject, sr.Schema{Schema: schema})
		if err == nil {
			if attempts > 1 {
				r.Log.Info("the schema registry is available again", "subject", subject, "attempts", attempts)
			}
			return id, nil
		}
		if ctx.Err() != nil {
			return 0, context.Canceled
		}
		if refusal := r.refusal(subject, err); refusal != nil {
			return 0, refusal
		}
		if advice := r.advice(err); advice != "" {
			err = fmt.Errorf("%w: under avro, %s", err, advice)
		}
		failed(err)
		wait := waits.Next()
		r.Log.Warn("schema registry request failed; retrying until it succeeds", "subject", subject, "attempts", attempts, "error", err, "wait", wait)
		if !backoff.Sleep(ctx, wait) {
			return 0, context.Canceled
		}
	}
}

func (r *Registry) ask(ctx context.Context, subject string, schema sr.Schema) (int, error) {
	access, err := r.Access()
	if err != nil {
		return 0, err
	}
	client, err := access.client(r.URLs)
	if err != nil {
		return 0, err
	}
	// Look the schema up first, which also works if the registry is read-only for this user.
	known, err := client.LookupSchema(ctx, subject, schema)
	if err = access.censor(err); r.AutoRegister && statusOf(err) == http.StatusNotFound {
		const unset = -1
		known.ID, err = client.RegisterSchema(ctx, subject, schema, unset, unset)
		err = access.censor(err)
	}
	if err == nil && known.ID <= 0 {
		err = errors.New("the response has no schema id, so avro.registry_url may not point to a schema registry")
	}
	return known.ID, err
}

// Probe asks once for the list of subjects, which changes nothing.
func (r *Registry) Probe(ctx context.Context) error {
	access, err := r.Access()
	if err != nil {
		return err
	}
	client, err := access.client(r.URLs)
	if err != nil {
		return err
	}
	if _, err := client.Subjects(ctx); err != nil {
		err = access.censor(err)
		return fmt.Errorf("%w: under avro, %s", err, cmp.Or(r.advice(err), "check registry_url"))
	}
	return nil
}

// refusal returns an error for a response that retrying cannot change, or nil.
func (r *Registry) refusal(subject string, err error) error {
	switch status := statusOf(err); {
	case status == http.StatusConflict:
		return fmt.Errorf("the new schema of subject %s is incompatible with earlier versions (%w): "+
			"once consumers can read the new schema, set the subject's compatibility to NONE and restart", subject, err)
	case status == http.StatusNotFound && !r.AutoRegister:
		return fmt.Errorf("this schema is not registered under subject %s (%w): register it, or set avro.auto_register to true", subject, err)
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return fmt.Errorf("no schema registry found for subject %s (%w): check avro.registry_url", subject, err)
	case status == http.StatusUnprocessableEntity || status == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("the schema registry refuses the schema of subject %s (%w): check the registry's mode and limits", subject, err)
	}
	return nil
}

func (r *Registry) advice(err error) string {
	if status := statusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		return "check username and password, or token, and their permissions; " +
			"on Confluent Cloud a token needs logical_cluster and identity_pool_id"
	}
	return r.Advice(err)
}

func (a *Access) client(urls []string) (*sr.Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: a.TLS, DisableKeepAlives: true}
	options := []sr.ClientOpt{
		sr.URLs(urls...), sr.UserAgent("millrace"), sr.BearerToken(a.Token), sr.PreReq(a.addHeaders),
		sr.HTTPClient(&http.Client{Transport: transport, Timeout: requestTimeout}),
	}
	if a.Username != "" {
		options = append(options, sr.BasicAuth(a.Username, a.Password))
	}
	return sr.NewClient(options...)
}

func (a *Access) addHeaders(request *http.Request) error {
	for name, value := range map[string]string{"Target-Sr-Cluster": a.LogicalCluster, "Confluent-Identity-Pool-Id": a.IdentityPoolID} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return nil
}

// answer is an error response from the registry.
type answer struct {
	status int
	text   string
}

func (a *answer) Error() string { return fmt.Sprintf("HTTP %d: %.600s", a.status, a.text) }

// censor removes secrets from a response, because some proxies echo the requests that they reject.
func (a *Access) censor(err error) error {
	response, ok := errors.AsType[*sr.ResponseError](err)
	if !ok {
		return err
	}
	text := response.Error()
	for _, secret := range []string{base64.StdEncoding.EncodeToString([]byte(a.Username + ":" + a.Password)), a.Password, a.Token} {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return &answer{response.StatusCode, text}
}

func statusOf(err error) int {
	if answered, ok := errors.AsType[*answer](err); ok {
		return answered.status
	}
	return 0
}
