package connector

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

func loadConfigText(t *testing.T, text string, overrides ...func(*Config)) (Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("m.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadConfig("m.yaml", overrides...)
}

func TestLoadConfigOverDefaults(t *testing.T) {
	got, err := loadConfigText(t, `
name: shop
source:
  url: mysql://u@db
  tables: shop.*, /a\.b{1,2}/
pipeline: {buffer: 64mb}
sinks:
  - type: Kafka
    brokers: k1:9092,k2:9092
    DDL: Inline
    send_timeout: 7 s
    max_try_times: 0
    fallback: {dir: ./fallback}
  - {type: file, dir: ./dump, format: Canal-JSON, retention: {max_age: 7d}}
`)
	if err != nil {
		t.Fatal(err)
	}
	broker, dump, want := kafka.NewConfig(), filedump.NewConfig(), DefaultConfig()
	broker.Brokers, broker.DDL, broker.SendTimeout = []string{"k1:9092", "k2:9092"}, "inline", 7*time.Second
	broker.MaxTryTimes, broker.Fallback.Dir = 0, "./fallback"
	dump.Dir, dump.Format, dump.Retention.MaxAge = "./dump", "canal-json", 168*time.Hour
	want.Name, want.Source.URL, want.Source.Tables = "shop", "mysql://u@db", []string{"shop.*", `/a\.b{1,2}/`}
	want.Pipeline.Buffer, want.Sinks = 64*sinks.MiB, []sinks.Config{broker, dump}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestLoadConfigReportsEachErrorOnce(t *testing.T) {
	_, err := loadConfigText(t, `name: ../shop
source:
  url: mysql://u:hunter2@db:port
  tables:
    - shop.*
    - orders
  exclude_columns: users.password
  start: yesterday
sinks:
  - type: kafka
    borkers: [k:9092]
    fallback:
      max_size: lots
    partitions: -1
  - type: file
    name: Kafka
  - type: s3
pipeline:
  buffer: 32
`)
	want := []string{
		"m.yaml:1: name: must be",
		"m.yaml:3: source.url: the port",
		`m.yaml:6: source.tables[1]: "orders" has no dot`,
		"m.yaml:7: source.exclude_columns[0]: ",
		"m.yaml:8: source.start: ",
		`m.yaml:11: sinks[0]: unknown key "borkers": did you mean brokers?`,
		"m.yaml:13: sinks[0].fallback.max_size: the value is not a size",
		"m.yaml:14: sinks[0].partitions: ",
		"m.yaml:15: sinks[1].dir: ",
		`m.yaml:16: sinks[1].name: sinks[0] is named "Kafka" too`,
		"m.yaml:17: sinks[2].type: must be one of file, kafka",
		"m.yaml:19: pipeline.buffer: must be at least 64KiB",
	}
	if first, ok := errors.AsType[*ConfigError](err); !ok || first.Line != 1 {
		t.Fatalf("got %v, want a ConfigError on line 1", err)
	}
	got := strings.Split(err.Error(), "\n")
	if len(got) != len(want) || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("got:\n%v", err)
	}
	for i := range want {
		if !strings.HasPrefix(got[i], want[i]) {
			t.Errorf("got  %s\nwant %s", got[i], want[i])
		}
	}
}

func TestPasswordFromVariable(t *testing.T) {
	for _, password := range []string{"p@ss/w$rd", "100%", "%41", "a#b?c:d", " a, mysql://b ", `${X}"'\`, "пароль", ""} {
		t.Setenv("PASSWORD", password)
		for _, line := range []string{"url: mysql://u:${PASSWORD}@db:3307", "urls: mysql://u:${PASSWORD}@db:3307, mysql://u@other"} {
			config, err := loadConfigText(t, "source:\n  "+line)
			if err != nil {
				t.Fatal(err)
			}
			got, err := mysqlconn.ParseURL(append(config.Source.URLs, config.Source.URL)[0])
			if err != nil || got.Host != "db:3307" || got.User != "u" || got.Password != password {
				t.Errorf("%s with %q gave %#v, %v", line, password, got, err)
			}
		}
	}
}

func TestPasswordFromVariableIsNeverTheHost(t *testing.T) {
	t.Setenv("PASSWORD", "p@localhost")
	for _, line := range []string{"url: mysql://u:${PASSWORD}", "urls: mysql://u@127.0.0.1, mysql://u:${PASSWORD}", "url: mysql://u@127.0.0.1:${PASSWORD}"} {
		if _, err := loadConfigText(t, "source:\n  "+line); err == nil || strings.Contains(err.Error(), "localhost") {
			t.Errorf("%s gave %v", line, err)
		}
	}
}

func TestOverrides(t *testing.T) {
	config, err := loadConfigText(t, "name: shop", func(c *Config) { c.Source.URL = "mysql://u@db" })
	if err != nil || config.Source.URL != "mysql://u@db" {
		t.Errorf("an override that fixes the file gave %+v, %v", config, err)
	}
	_, err = loadConfigText(t, "name: shop\nsource: {url: 'mysql://u@db'}", func(c *Config) { c.Name = "a b" })
	if err == nil || !strings.HasPrefix(err.Error(), "name: must be") {
		t.Errorf("an override's own error is %v, want it without a line", err)
	}
}

func TestValidate(t *testing.T) {
	for key, spoil := range map[string]func(*Config){
		"source.url":       func(c *Config) { c.Source.URL = "" },
		"source.urls":      func(c *Config) { c.Source.URLs = []string{"mysql://u@db"} },
		"source.urls[0]":   func(c *Config) { c.Source.URL, c.Source.URLs = "", []string{"file:///logs"} },
		"source.semi_sync": func(c *Config) { c.Source.URL, c.Source.SemiSync = "file:///logs", true },
		"source.heartbeat": func(c *Config) { c.Source.Heartbeat = 0 },
		"state_dir":        func(c *Config) { c.StateDir = "" },
		"pipeline.workers": func(c *Config) { c.Pipeline.Workers = -1 },
		"pipeline.buffer":  func(c *Config) { c.Pipeline.Buffer = 1024 * sinks.GiB },
		"sinks[0]":         func(c *Config) { c.Sinks = []sinks.Config{nil} },
		"sinks[0].brokers": func(c *Config) { c.Sinks = []sinks.Config{kafka.NewConfig()} },
	} {
		config := DefaultConfig()
		config.Source.URL = "mysql://u@db"
		spoil(&config)
		if configErr, ok := errors.AsType[*ConfigError](config.Validate()); !ok || configErr.Key != key {
			t.Errorf("got %v, want an error for %s", config.Validate(), key)
		}
	}
}

func TestSinksOfOneStreamShareNothing(t *testing.T) {
	for key, list := range map[string]string{
		"sinks[1].dir":              "{type: file, dir: d}, {type: file, name: b, dir: ./d/}",
		"sinks[1].fallback.dir":     "{type: file, dir: d}, {type: kafka, brokers: k, fallback: {dir: d/shop}}",
		"sinks[1].state_topic":      "{type: kafka, brokers: k, state_topic: s}, {type: kafka, name: b, brokers: k, state_topic: s}",
		"sinks[1].transactional_id": "{type: kafka, brokers: k, transactional_id: s}, {type: kafka, name: b, brokers: k, transactional_id: s}",
		"":                          "{type: kafka, brokers: k, state_topic: s}, {type: kafka, name: b, brokers: other, state_topic: s}",
	} {
		_, err := loadConfigText(t, "source: {url: 'mysql://u@db'}\nsinks: ["+list+"]")
		if configErr, ok := errors.AsType[*ConfigError](err); ok != (key != "") || ok && (configErr.Key != key || configErr.Line != 2) {
			t.Errorf("%s: got %v, want an error for %q", list, err, key)
		}
	}
}
