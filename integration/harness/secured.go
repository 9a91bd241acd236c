package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Certificates are PEM files from a new authority. The server's is for 127.0.0.1,
// and the client's is that of CN=millrace.
type Certificates struct {
	CA string
	// Server and Client each hold a key and its certificate.
	Server, Client string
}

// NewCertificates makes an authority that nothing else trusts.
func NewCertificates(t testing.TB) Certificates {
	t.Helper()
	dir, err := scratchDir("certificates") // Containers see this one, unlike t.TempDir.
	must(t, err)
	var authority *x509.Certificate
	var authorityKey *ecdsa.PrivateKey
	issue := func(name string, template *x509.Certificate) string {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		template.Subject = pkix.Name{CommonName: name}
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		if authority == nil {
			authority, authorityKey = template, key
		}
		certificate, err := x509.CreateCertificate(rand.Reader, template, authority, key.Public(), authorityKey)
		must(t, err)
		text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
		if !template.IsCA {
			private, err := x509.MarshalPKCS8PrivateKey(key)
			must(t, err)
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
		}
		path := filepath.Join(dir, name+".pem")
		must(t, os.WriteFile(path, text, 0o600))
		return path
	}
	return Certificates{
		CA:     issue(Name("authority"), &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}),
		Server: issue("server", &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}),
		Client: issue("millrace", &x509.Certificate{}),
	}
}

// MySQLFlags make a server speak TLS.
func (c Certificates) MySQLFlags() []string {
	return []string{"--ssl-ca=" + c.CA, "--ssl-cert=" + c.Server, "--ssl-key=" + c.Server}
}

// A SecuredKafka is a broker that enforces ACLs. Its plain listener, in Addrs,
// allows everything.
type SecuredKafka struct {
	*Kafka
	// TLS demands a client certificate. SASL speaks TLS, and takes SCRAM, and
	// PLAIN for the user "plain" with PlainPassword.
	TLS, SASL string
}

// PlainPassword is the one password that a SecuredKafka starts with.
const PlainPassword = "plain-s3cret"

// StartSecuredKafka starts an empty broker, which is removed when the test ends.
func StartSecuredKafka(t testing.TB, certificates Certificates) *SecuredKafka {
	t.Helper()
	tlsPort, err := reservePort()
	must(t, err)
	saslPort, err := reservePort()
	must(t, err)
	k := &SecuredKafka{TLS: loopback(tlsPort), SASL: loopback(saslPort)}
	// Kafka 2.8 takes a key without a password only from a property.
	identity, err := os.ReadFile(certificates.Server)
	must(t, err)
	inline := strings.ReplaceAll(string(identity), "\n", `\n`)
	authorizer := "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	if KafkaVersion() == Kafka28 {
		authorizer = "kafka.security.authorizer.AclAuthorizer"
	}
	const login = "sasl.jaas.config=org.apache.kafka.common.security."
	k.Kafka = StartKafka(t, KafkaOptions{
		listeners: []listener{{"TLS", "SSL", tlsPort, k.TLS}, {"SASL", "SASL_SSL", saslPort, k.SASL}},
		Properties: []string{
			"ssl.keystore.type=PEM", "ssl.keystore.key=" + inline, "ssl.keystore.certificate.chain=" + inline,
			"ssl.truststore.type=PEM", "ssl.truststore.location=" + certificates.CA,
			"listener.name.tls.ssl.client.auth=required",
			"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			"listener.name.sasl.plain." + login + `plain.PlainLoginModule required user_plain="` + PlainPassword + `";`,
			"listener.name.sasl.scram-sha-256." + login + "scram.ScramLoginModule required;",
			"listener.name.sasl.scram-sha-512." + login + "scram.ScramLoginModule required;",
			"authorizer.class.name=" + authorizer,
			"super.users=User:ANONYMOUS",
		},
	}).Kafka
	return k
}
