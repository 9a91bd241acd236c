package mysqlconn

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/sinks/awslogin"
)

// Security is consulted for each connection, so that secrets can be rotated.
type Security interface {
	// Credentials returns the password, and the TLS configuration to require, if any.
	Credentials(context.Context, Address) (password string, config *tls.Config, err error)
	// Advice says how to fix a failed TLS handshake, or returns "" for any other error.
	Advice(err error) string
	// DenialAdvice says what to check when the server rejects the credentials.
	DenialAdvice() string
}

const erSecureTransportRequired = 3159

// credentialsTimeout allows for the AWS SDK's own retries.
const credentialsTimeout = 30 * time.Second

var errClearPassword = errors.New("the server asks for the password in clear text, " +
	"and Millrace sends that only over TLS: set source.tls.mode: verify")

// PasswordAdvice is the DenialAdvice for a password.
const PasswordAdvice = "check the password, and whether the account requires TLS or a client certificate (source.tls)"

func (d Dialer) credentials(ctx context.Context) (password string, config *tls.Config, err error) {
	if d.Security == nil {
		return d.Address.Password, nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, max(d.Timeout, credentialsTimeout))
	defer cancel()
	password, config, err = d.Security.Credentials(ctx, d.Address)
	if err != nil && !errors.Is(err, awslogin.ErrNoRegion) {
		err = &lostError{err} // files that were valid at the start are being replaced, or AWS is unreachable
	}
	return password, config, err
}

func (d Dialer) denialAdvice() string {
	if d.Security == nil {
		return PasswordAdvice
	}
	return d.Security.DenialAdvice()
}

// explain separates permanent login failures from outages. Some permanent ones look like network errors.
func (d Dialer) explain(err error, encrypted bool) error {
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
		err = refusal // drops go-mysql's function names from the message
	}
	switch {
	case errors.Is(err, errClearPassword) || strings.Contains(err.Error(), errClearPassword.Error()):
		return errClearPassword
	case HasCode(err, erSecureTransportRequired):
		return fmt.Errorf("%w Set source.tls.mode: verify", err)
	case HasCode(err, mysql.ER_ACCESS_DENIED_ERROR):
		return fmt.Errorf("%w; %s", err, d.denialAdvice())
	case errors.Is(err, mysql.ErrBadConn) && strings.HasPrefix(err.Error(), "readInitialHandshake"): // go-mysql has no type for it
		return &lostError{fmt.Errorf("%s accepts connections but sends no MySQL greeting; check the port in source.url", d.Address)}
	case !encrypted:
	case strings.Contains(err.Error(), "does not support TLS"):
		return errors.New("the server has no TLS: start it with ssl_cert and ssl_key, or set source.tls.mode: off")
	case d.Security.Advice(err) != "":
		cause := err.Error()
		cause = cause[max(strings.Index(cause, "tls: "), 0):]
		return fmt.Errorf("the TLS handshake failed (%s); %s", cause, d.Security.Advice(err))
	}
	return Classify(err)
}

// clearPasswordGuard intercepts a server's request for the password in clear text, which go-mysql
// would obey. It is used for logins without TLS.
type clearPasswordGuard struct {
	net.Conn
	armed bool
	// tail is the end of the previous read, in case the request is split across reads.
	tail []byte
}

func (g *clearPasswordGuard) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	if !g.armed {
		return n, err
	}
	const request = "\xfe" + mysql.AUTH_CLEAR_PASSWORD
	seen := append(g.tail, p[:n]...) //nolint:gocritic // tail is cut from it below
	if bytes.Contains(seen, []byte(request)) {
		return 0, errClearPassword
	}
	g.tail = seen[max(len(seen)-len(request), 0):]
	return n, err
}
