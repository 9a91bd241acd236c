package sinks

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/avro"
)

// AvroOptions says how the avro format reaches its schema registry.
type AvroOptions struct {
	// RegistryURL is one address, or several of one registry with commas between.
	RegistryURL string `yaml:"registry_url"`
	// Username and Password are for basic authentication, Token for bearer.
	Username string `yaml:"username"`
	Password string `yaml:"password"`
	Token    string `yaml:"token"`
	// CAFile replaces the system's authorities. CertFile and KeyFile are the
	// client's certificate. All three are PEM.
	CAFile   string `yaml:"ca_file"`
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
	// AutoRegister is on by default. Without it, schemas are only looked up.
	AutoRegister bool `yaml:"auto_register"`
}

func defaultAvro() AvroOptions { return AvroOptions{AutoRegister: true} }

func (e *Encoding) validateAvro() error {
	if fold(e.Format) != "avro" {
		return nil
	}
	_, err := e.Avro.registryOptions()
	return err
}

func (e *Encoding) newAvro(env Env) change.Encoder {
	options, err := e.Avro.registryOptions()
	if err != nil {
		return invalidEncoder{err}
	}
	options.Log, options.Stopping = cmp.Or(env.Log, slog.Default()), env.Stopping
	registry, err := avro.NewRegistry(options)
	if err != nil {
		return invalidEncoder{err}
	}
	return e.newDebezium(env, avro.Converter(registry, env.topicOf))
}

// registryOptions reports all faults at once. None repeats an address, which may hold a password.
func (o *AvroOptions) registryOptions() (avro.RegistryOptions, error) {
	options := avro.RegistryOptions{
		URLs:     strings.Fields(strings.ReplaceAll(o.RegistryURL, ",", " ")),
		Username: strings.TrimSpace(o.Username), Password: o.Password, Token: strings.TrimSpace(o.Token), AutoRegister: o.AutoRegister,
	}
	var faults []error
	require := func(key string, holds bool, fault string) {
		if !holds {
			faults = append(faults, &KeyError{"avro." + key, errors.New(fault)})
		}
	}
	require("registry_url", len(options.URLs) > 0, "the avro format needs a schema registry, such as http://localhost:8081")
	for i, text := range options.URLs {
		address, err := url.Parse(text)
		if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" || strings.ContainsAny(text, "@?#") {
			require("registry_url", false, "write http://HOST:PORT or https://HOST:PORT, and put any secret in username and password, or in token")
			break
		}
		require("registry_url", address.Scheme == "https" || o.CAFile+o.CertFile == "", "certificates are of no use with http://: write https://")
		options.URLs[i] = address.String()
	}
	require("password", o.Password == "" || options.Username != "", "it needs a username")
	require("token", options.Token == "" || options.Username == "", "give a token or a username, not both")
	require("token", !strings.ContainsAny(options.Token, "\r\n"), "it has more than one line")

	var err error
	options.TLS, err = o.tlsConfig()
	return options, errors.Join(append(faults, err)...)
}

func (o *AvroOptions) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	var faults []error
	if o.CAFile != "" {
		config.RootCAs = x509.NewCertPool()
		text, err := os.ReadFile(o.CAFile)
		if err == nil && !config.RootCAs.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
			err = fmt.Errorf("%s holds no PEM certificate", o.CAFile)
		}
		if err != nil {
			faults = append(faults, &KeyError{"avro.ca_file", err})
		}
	}
	if (o.CertFile == "") != (o.KeyFile == "") {
		faults = append(faults, &KeyError{"avro.cert_file", errors.New("a client's certificate needs both cert_file and key_file")})
	} else if o.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if config.Certificates = []tls.Certificate{certificate}; err != nil {
			faults = append(faults, &KeyError{"avro.cert_file", err})
		}
	}
	return config, errors.Join(faults...)
}
