package sinks

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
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

func (e *Encoding) validateAvro() error { return nil }

func (e *Encoding) newAvro(Env) change.Encoder { return invalidEncoder{errors.ErrUnsupported} }
