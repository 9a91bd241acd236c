package sinks

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/url"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/avro"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
	"github.com/millrace-cdc/millrace/sinks/internal/format/debezium"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// AvroOptions says how the avro format reaches its schema registry. Files are
// read again for each attempt.
type AvroOptions struct {
	// RegistryURL is one address, or several comma-separated addresses of the same registry.
	RegistryURL string `yaml:"registry_url"`
	// These are for basic authentication.
	Username     string `yaml:"username"`
	Password     string `yaml:"password"`
	PasswordFile string `yaml:"password_file"`
	// These are for bearer authentication.
	Token     string `yaml:"token"`
	TokenFile string `yaml:"token_file"`
	// These tell Confluent Cloud which registry a token is for, and which identity pool it belongs to.
	LogicalCluster string `yaml:"logical_cluster"`
	IdentityPoolID string `yaml:"identity_pool_id"`
	// TLS tunes an https:// address, which is verified by default.
	TLS TLS `yaml:"tls"`
	// AutoRegister is on by default. Without it, schemas are only looked up.
	AutoRegister bool `yaml:"auto_register"`
	// FieldNames is Debezium's field.name.adjustment.mode. The default, avro, replaces each
	// character that Avro forbids with _. With avro_unicode, different names never collide.
	FieldNames string `yaml:"field_names" enum:"avro,avro_unicode"`
}

func defaultAvro() AvroOptions { return AvroOptions{AutoRegister: true, FieldNames: "avro"} }

func (o *AvroOptions) fieldName() func(column string) string {
	if setting.Fold(o.FieldNames) == "avro_unicode" {
		return avro.UnicodeName
	}
	return nil
}

func (e *Encoding) avroOptionsIn(env Env) debezium.Options {
	options := e.debeziumOptionsIn(env)
	options.FieldName = e.Avro.fieldName()
	return options
}

// validateAvro never quotes a value in an error, not even an address, which may contain a password.
func (e *Encoding) validateAvro(problems *setting.Problems) {
	if setting.Fold(e.Format) != "avro" {
		return
	}
	o := &e.Avro
	o.readAccess(problems)
	problems.OneOf("avro.field_names", cmp.Or(setting.Fold(o.FieldNames), "avro"), "avro", "avro_unicode")
	problems.Require("avro.registry_url", len(o.urls()) > 0, "the avro format needs a schema registry, such as http://localhost:8081")
	for _, text := range o.urls() {
		address, err := url.Parse(text)
		if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" || strings.ContainsAny(text, "@?#") {
			problems.Check("avro.registry_url", errors.New("write http://HOST:PORT or https://HOST:PORT, "+
				"and put credentials in username and password, or in token"))
			break
		}
		problems.Require("avro.tls", o.TLS == TLS{} || o.TLS.Enabled() == (address.Scheme == "https"), "it conflicts with registry_url: "+
			"TLS is on if and only if the URL begins with https://")
	}
	problems.Require("avro.username", o.Username != "" || o.Password+o.PasswordFile == "", "it is required when a password is set")
	problems.Require("avro.token", o.Username == "" || o.Token+o.TokenFile == "", "give a token or a username, not both")
}

func (e *Encoding) newAvro(env Env) change.Encoder { return e.newAvroWith(env, debezium.NewEncoder) }

func (e *Encoding) newAvroWith(env Env, newEncoder func(debezium.Options, connect.Converter) change.Encoder) change.Encoder {
	registry := e.Avro.registry()
	registry.Log, registry.Stopping = cmp.Or(env.Log, slog.Default()), env.Stopping
	rows := newEncoder(e.avroOptionsIn(env), e.withJSONKeys(avro.Converter(registry, env.topicOf)))
	encoder := &avroEncoder{Speller: rows.(format.Speller), rows: rows}
	registry.Wait = func(service string, call change.Call) error { return encoder.event.Wait(service, call) }
	return encoder
}

// withJSONKeys keeps keys out of the registry if KeyFormat is set.
func (e *Encoding) withJSONKeys(values connect.Converter) connect.Converter {
	return func(table change.TableName, part connect.Part, schema *connect.Schema) (connect.Writer, error) {
		if part == connect.KeyPart && setting.Fold(e.KeyFormat) != "" {
			return connect.JSON(e.Debezium.KeySchema, false)(table, part, schema)
		}
		return values(table, part, schema)
	}
}

// avroEncoder passes the current event's Wait to the registry client, because a
// converter does not see the event.
type avroEncoder struct {
	format.Speller
	rows  change.Encoder
	event *change.Event
}

func (a *avroEncoder) Encode(e *change.Event, out *change.Buffer) error {
	a.event = e
	return a.rows.Encode(e, out)
}

// CheckEncoding tests the schema registry, if the format has one.
func (f *Findings) CheckEncoding(ctx context.Context, e *Encoding) {
	if setting.Fold(e.Format) != "avro" {
		return
	}
	if err := e.Avro.registry().Probe(ctx); err != nil {
		f.Fail("schema registry", err.Error())
	} else {
		f.Pass("schema registry", "it answers")
	}
}

// CheckSchema reports a table that the format cannot describe. The stream would stop at its first row.
func (f *Findings) CheckSchema(e *Encoding, table *change.Table) {
	table, err := e.columns().Table(table)
	if err != nil {
		f.Fail("columns", err.Error())
	}
	if err != nil || setting.Fold(e.Format) != "avro" {
		return
	}
	if err := debezium.CheckTable(e.avroOptionsIn(Env{}), e.withJSONKeys(avro.Vet), table); err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n") // the errors for the key and the value are the same
		f.Fail("schemas", first)
	}
}

func (o *AvroOptions) registry() *avro.Registry {
	return &avro.Registry{URLs: o.urls(), Access: o.access, Advice: o.TLS.Advice, AutoRegister: o.AutoRegister}
}

func (o *AvroOptions) urls() []string {
	return strings.Fields(strings.ReplaceAll(o.RegistryURL, ",", " "))
}

// access reads the secrets and certificates.
func (o *AvroOptions) access() (avro.Access, error) {
	problems := setting.NewProblems[KeyError]()
	access := o.readAccess(problems)
	return access, problems.Err()
}

func (o *AvroOptions) readAccess(problems *setting.Problems) avro.Access {
	password, err := ReadSecret(o.Password, o.PasswordFile)
	problems.Check("avro.password_file", err)
	token, err := ReadSecret(o.Token, o.TokenFile)
	problems.Check("avro.token_file", err)
	token = strings.TrimSpace(token)
	problems.Require("avro.token", !strings.ContainsAny(token, "\r\n"), "it must be a single line")
	config, err := o.TLS.Load("")
	problems.Check("avro.tls", err)
	id := func(key, value string) string {
		value = strings.TrimSpace(value)
		problems.Require("avro."+key, !strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }), "it must be a single word")
		return value
	}
	return avro.Access{
		Username: strings.TrimSpace(o.Username), Password: password, Token: token, TLS: config,
		LogicalCluster: id("logical_cluster", o.LogicalCluster), IdentityPoolID: id("identity_pool_id", o.IdentityPoolID),
	}
}
