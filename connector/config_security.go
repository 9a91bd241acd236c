package connector

import (
	"crypto/tls"
	"fmt"
	"net"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/sinks"
)

func (s SourceConfig) validateSecurity(faults *faultList) {
	faults.add("source.tls", s.TLS.Validate())
	_, err := sinks.ReadSecret("", s.PasswordFile)
	faults.add("source.password_file", err)
	for _, url := range append([]string{s.URL}, s.URLs...) {
		address, _ := source.ParseURL(url) // whose faults are reported under its own key
		if address.Password != "" && s.PasswordFile != "" {
			faults.addf("source.password_file", "the URL has a password too: give only one of them")
			return
		}
	}
}

// sourceSecurity is the source.Security of a SourceConfig.
type sourceSecurity struct {
	sinks.TLS
	passwordFile string
}

func (s SourceConfig) security() source.Security { return sourceSecurity{s.TLS, s.PasswordFile} }

func (s sourceSecurity) Credentials(address source.Address) (password string, config *tls.Config, err error) {
	if password, err = sinks.ReadSecret(address.Password, s.passwordFile); err != nil {
		return "", nil, fmt.Errorf("source.password_file: %w", err)
	}
	host, _, _ := net.SplitHostPort(address.Host)
	if config, err = s.Load(host); err != nil {
		return "", nil, fmt.Errorf("source.tls: %w", err)
	}
	return password, config, nil
}
