package sinks

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/textfile"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// TLS says how a connection is encrypted. Sources and sinks take the same keys.
// The zero value means no TLS.
type TLS struct {
	// Mode is "verify" for the certificate's chain and name, "verify-ca" for the
	// chain alone, "no-verify" or "off". Any other key makes "verify" the default.
	Mode string `yaml:"mode" enum:"off,verify,verify-ca,no-verify"`
	// CAFile replaces the system's certificate authorities. CertFile and KeyFile are the
	// client's certificate. All three are PEM.
	CAFile   string `yaml:"ca_file"`
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
	// ServerName is expected in the certificate in place of the host's name.
	ServerName string `yaml:"server_name"`
}

const (
	tlsOff      = "off"
	tlsVerify   = "verify"
	tlsVerifyCA = "verify-ca"
	tlsNoVerify = "no-verify"
)

// Enabled reports whether connections are encrypted.
func (t TLS) Enabled() bool { return t != TLS{} && t.Mode != tlsOff }

// Verifies reports whether the server's certificate is verified.
func (t TLS) Verifies() bool { return t.Enabled() && t.Mode != tlsNoVerify }

// Validate returns all errors, including those in the files. Each is a *KeyError.
func (t TLS) Validate() error {
	_, err := t.Load("")
	return err
}

// Load returns the settings for one connection to host, or nil if TLS is off. It reads
// the files each time, so that a reconnect picks up renewed certificates.
func (t TLS) Load(host string) (*tls.Config, error) {
	if !t.Enabled() {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: cmp.Or(t.ServerName, host)}
	problems := setting.NewProblems[KeyError]()
	switch {
	case !slices.Contains([]string{"", tlsVerify, tlsVerifyCA, tlsNoVerify}, t.Mode):
		problems.Check("mode", fmt.Errorf("%.40q is not one of off, verify, verify-ca, no-verify", t.Mode))
	case t.Mode == tlsVerifyCA && t.CAFile == "":
		problems.Check("ca_file", errors.New("verify-ca requires it, because anyone can get a certificate from the system's certificate authorities"))
	case t.Mode == tlsNoVerify && t.CAFile != "":
		problems.Check("ca_file", errors.New("no-verify would ignore it: "+
			"use verify, or verify-ca if the certificate does not have the host name"))
	case t.CAFile != "":
		var err error
		config.RootCAs, err = readAuthorities(t.CAFile)
		problems.Check("ca_file", err)
	}
	if t.CertFile != "" || t.KeyFile != "" {
		certificate, err := readKeyPair(t.CertFile, t.KeyFile)
		problems.Check("cert_file", err)
		// Send the certificate whichever CAs the server lists, so that the server can say what
		// is wrong with it.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	}
	config.InsecureSkipVerify = t.Mode == tlsVerifyCA || t.Mode == tlsNoVerify
	if t.Mode == tlsVerifyCA {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return config, nil
}

// Advice returns the likely fix for a failed handshake, or "" if err is not one.
// Retrying does not fix the errors that it recognizes.
func (t TLS) Advice(err error) string {
	if _, wrongName := errors.AsType[x509.HostnameError](err); wrongName {
		return "connect by a name that the certificate has, set tls.server_name to one, or use tls.mode: verify-ca"
	}
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return "set tls.ca_file to the certificate of the CA that signed the server's certificate"
	}
	if _, invalid := errors.AsType[*tls.CertificateVerificationError](err); invalid {
		return "renew the server's certificate, and check this machine's clock"
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return "the port does not speak TLS: use one that does, or set tls.mode: off"
	}
	switch alert := remoteAlert(err); {
	case alert == "" || strings.Contains(alert, "internal error"):
		return ""
	case strings.Contains(alert, "certificate"):
		return "set tls.cert_file and tls.key_file to a valid certificate from a CA that the server trusts"
	}
	return "the server must allow TLS 1.2 or later with an ECDHE cipher, " +
		"and may require a client certificate in tls.cert_file and tls.key_file"
}

// remoteAlert returns the text of the alert with which a server aborted the handshake.
// crypto/tls exports no type for it.
func remoteAlert(err error) string {
	if err == nil {
		return ""
	}
	_, alert, _ := strings.Cut(err.Error(), "remote error: tls: ")
	return alert
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] { // crypto/tls refuses an empty chain
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func readAuthorities(path string) (*x509.CertPool, error) {
	text, err := readSmallFile(path)
	pool := x509.NewCertPool()
	if err == nil && !pool.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s contains no PEM certificate; convert a Java trust store with keytool -exportcert -rfc", path)
	}
	return pool, err
}

func readKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	if certFile == "" || keyFile == "" {
		return tls.Certificate{}, errors.New("a client certificate needs both cert_file and key_file")
	}
	certificate, certErr := readSmallFile(certFile)
	key, keyErr := readSmallFile(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	if bytes.Contains(key, []byte(" ENCRYPTED ")) || bytes.Contains(key, []byte(",ENCRYPTED")) {
		return tls.Certificate{}, fmt.Errorf("%s has a passphrase: remove it with openssl pkey", keyFile)
	}
	return tls.X509KeyPair(certificate, key)
}

// ReadSecret returns the secret in a file, without the trailing newline, or value if no
// file is named. Call it for each connection, so that a secret can be rotated.
func ReadSecret(value, file string) (string, error) {
	if file == "" {
		return value, nil
	}
	if value != "" {
		return "", errors.New("set the secret or its file, not both")
	}
	text, err := readSmallFile(file)
	secret := strings.TrimRight(string(text), "\r\n")
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty", file)
	}
	return secret, err
}

// readSmallFile returns a file as text. Its errors quote the path only if the file
// exists, because people paste the secret itself in place of the path.
func readSmallFile(path string) ([]byte, error) {
	const limit = 4 * MiB
	file, err := os.Open(path)
	if errors.Is(err, os.ErrPermission) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("cannot open the file: %w", errors.Unwrap(err))
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(text) > int(limit) {
		return nil, fmt.Errorf("%s is larger than %v", path, limit)
	}
	return []byte(textfile.Decode(text)), err
}
