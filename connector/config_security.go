package connector

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/awslogin"
)

// The values of SourceConfig.Auth.
const (
	authPassword = "password"
	authRDSIAM   = "aws-rds-iam"
)

func (s SourceConfig) validateSecurity(problems *problem.List) {
	problems.Add("source.tls", s.TLS.Validate())
	_, err := sinks.ReadSecret("", s.PasswordFile)
	problems.Add("source.password_file", err)
	inURL := slices.ContainsFunc(append([]string{s.URL}, s.URLs...), func(url string) bool {
		address, _ := mysqlconn.ParseURL(url) // its errors are reported under the URL's own key
		return address.Password != ""
	})
	if inURL && s.PasswordFile != "" {
		problems.Addf("source.password_file", "the URL has a password too: set only one of them")
	}
	switch {
	case s.Auth == "" || s.Auth == authPassword:
	case s.Auth != authRDSIAM:
		problems.Addf("source.auth", "is not one of %s, %s", authPassword, authRDSIAM)
	case inURL || s.PasswordFile != "":
		problems.Addf("source.auth", "%s takes no password: remove it from the URL, or remove password_file", authRDSIAM)
	case !s.TLS.Enabled():
		problems.Addf("source.auth", "%s sends its token only over TLS: set source.tls.ca_file to Amazon's bundle of RDS certificates", authRDSIAM)
	}
}

// sourceSecurity is the mysqlconn.Security of a SourceConfig.
type sourceSecurity struct {
	sinks.TLS
	passwordFile string
	rdsIAM       bool
}

func (s SourceConfig) security() mysqlconn.Security {
	return sourceSecurity{TLS: s.TLS, passwordFile: s.PasswordFile, rdsIAM: s.Auth == authRDSIAM}
}

func (s sourceSecurity) Credentials(ctx context.Context, address mysqlconn.Address) (password string, config *tls.Config, err error) {
	if s.rdsIAM {
		if password, err = awslogin.RDSToken(ctx, address.Host, address.User); err != nil {
			return "", nil, fmt.Errorf("source.auth: %w", err)
		}
	} else if password, err = sinks.ReadSecret(address.Password, s.passwordFile); err != nil {
		return "", nil, fmt.Errorf("source.password_file: %w", err)
	}
	host, _, _ := net.SplitHostPort(address.Host)
	if config, err = s.Load(host); err != nil {
		return "", nil, fmt.Errorf("source.tls: %w", err)
	}
	return password, config, nil
}

func (s sourceSecurity) DenialAdvice() string {
	if s.rdsIAM {
		return "the account must be IDENTIFIED WITH AWSAuthenticationPlugin AS 'RDS', the AWS identity needs rds-db:connect on it, " +
			"and source.url must name the endpoint itself, not an alias"
	}
	return mysqlconn.PasswordAdvice
}
