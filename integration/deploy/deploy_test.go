// Package deploy_test tests the deployment files against the program that they run.
package deploy_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/millrace-cdc/millrace/connector"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	return must(path, os.WriteFile(path, []byte(text), 0o600))(t)
}

// validator returns a function that validates a configuration against the JSON Schema, using an
// independent library.
func validator(t *testing.T) func(config string) error {
	compiler := jsonschema.NewCompiler()
	document := must(jsonschema.UnmarshalJSON(bytes.NewReader(must(json.Marshal(connector.ConfigSchema()))(t))))(t)
	if err := compiler.AddResource("millrace.schema.json", document); err != nil {
		t.Fatal(err)
	}
	schema := must(compiler.Compile("millrace.schema.json"))(t)
	return func(config string) error {
		var value any
		if err := yaml.Unmarshal([]byte(config), &value); err != nil {
			return err
		}
		return schema.Validate(value)
	}
}

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

type container struct {
	Args  []string
	Ports []struct {
		Name string
		Port int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

// readManifest returns the files of its ConfigMap, and its container.
func readManifest(t *testing.T, path string) (files map[string]string, found container) {
	for decoder := yaml.NewDecoder(bytes.NewReader(must(os.ReadFile(path))(t))); ; {
		var object struct {
			Data map[string]string
			Spec struct {
				Template struct {
					Spec struct{ Containers []container }
				}
			}
		}
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return files, found
		} else if err != nil {
			t.Fatal(err)
		}
		if object.Data != nil {
			files = object.Data
		}
		if containers := object.Spec.Template.Spec.Containers; containers != nil {
			found = containers[0]
		}
	}
}

func TestKubernetesManifests(t *testing.T) {
	validate := validator(t)
	for _, name := range []string{"statefulset.yaml", "cluster.yaml"} {
		t.Run(name, func(t *testing.T) {
			files, c := readManifest(t, filepath.Join("kubernetes", name))
			mounts, port := map[string]string{}, c.Ports[0]
			for _, mount := range c.Mounts {
				mounts[mount.Name] = mount.Path
			}
			dir, secrets := t.TempDir(), t.TempDir()
			write(t, secrets, "mysql-password", "p@ss/word\n") // as kubectl's --from-file leaves it
			for name, text := range files {
				write(t, dir, name, strings.ReplaceAll(text, mounts["secrets"], secrets))
				if err := validate(text); err != nil {
					t.Error(err)
				}
			}
			var streams connector.Streams
			if at := slices.Index(c.Args, "--cluster"); at >= 0 {
				streams.Cluster = c.Args[at+1]
			}
			if err := streams.Load([]string{dir}); err != nil {
				t.Fatal(err)
			}

			if folder := c.Args[slices.Index(c.Args, "-c")+1]; folder != mounts["config"] {
				t.Errorf("nothing is mounted at %s", folder)
			}
			if !slices.Contains(slices.Collect(maps.Values(mounts)), "/tmp") {
				t.Error("the root is read-only, and verify has no /tmp to spill to")
			}
			for _, config := range streams.Configs {
				if config.StateDir != mounts["state"] || config.HTTP != ":"+strconv.Itoa(port.Port) {
					t.Errorf("stream %s has state_dir %s and http %s", config.Name, config.StateDir, config.HTTP)
				}
			}
			for path, probe := range map[string]probe{"/healthz": c.Liveness, "/readyz": c.Readiness} {
				if probe.HTTPGet.Path != path || probe.HTTPGet.Port != port.Name {
					t.Errorf("the probe for %s is %+v", path, probe)
				}
			}
		})
	}
}

func TestSchemaTakesOurExamples(t *testing.T) {
	validate := validator(t)
	if err := validate(string(must(os.ReadFile("millrace.yaml"))(t))); err != nil {
		t.Error(err)
	}
	examples := 0
	pages := append(must(filepath.Glob("../../docs/*.md"))(t), must(filepath.Glob("../../*.md"))(t)...)
	for _, page := range pages {
		for _, block := range regexp.MustCompile("(?ms)^```yaml\n(.*?)^```").FindAllSubmatch(must(os.ReadFile(page))(t), -1) {
			if regexp.MustCompile(`(?m)^(source|sinks):`).Match(block[1]) {
				examples++
				if err := validate(string(block[1])); err != nil {
					t.Errorf("%s: %v", page, err)
				}
			}
		}
	}
	if examples == 0 {
		t.Error("found no example in the docs")
	}
}

// keysOf collects the name of every key in a part of the schema.
func keysOf(schema any, found map[string]bool) {
	switch schema := schema.(type) {
	case []any:
		for _, part := range schema {
			keysOf(part, found)
		}
	case map[string]any:
		properties, _ := schema["properties"].(map[string]any)
		for key := range properties {
			found[key] = true
		}
		for _, part := range schema {
			keysOf(part, found)
		}
	}
}

func TestDocsAndSchemaHaveTheSameKeys(t *testing.T) {
	var schema any
	if err := json.Unmarshal(must(json.Marshal(connector.ConfigSchema()))(t), &schema); err != nil {
		t.Fatal(err)
	}
	keys := map[string]bool{}
	keysOf(schema, keys)
	var manual string
	for _, page := range must(filepath.Glob("../../docs/*.md"))(t) {
		manual += string(must(os.ReadFile(page))(t))
	}
	for key := range keys {
		if !regexp.MustCompile("[`.]" + key + "[`.:]|(?m:^ *" + key + ":)").MatchString(manual) {
			t.Errorf("no page has the key %s", key)
		}
	}
	page := string(must(os.ReadFile("../../docs/configuration.md"))(t))
	tables := regexp.MustCompile(`(?m)^\| Key \|.*\n(\|.*\n)+`).FindAllString(page, -1)
	for _, cell := range regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(strings.Join(tables, ""), -1) {
		for _, key := range regexp.MustCompile(`\w+`).FindAllString(cell, -1) {
			if !keys[key] {
				t.Errorf("configuration.md has the key %s, and the schema has not", key)
			}
		}
	}
	if len(keys) == 0 || len(tables) == 0 {
		t.Errorf("found %d keys and %d tables", len(keys), len(tables))
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	validate := validator(t)
	t.Setenv("NUMBER", "3")
	for text, valid := range map[string]bool{
		`pipeline: {workers: 2, buffer: 32 mb}`:                    true,
		`pipeline: {workers: "${NUMBER}"}`:                         true,
		`pipeline:`:                                                true,
		`sinks: {type: Kafka, brokers: "a, b", compression: ZSTD}`: true,
		`sinks: [{type: kafka, brokers: [a], create_topics: no, topic_config: {a.b: 1}}]`:   true,
		`sinks: [{type: file, dir: d, retention: {max_age: 7 days}}, {type: stdout}]`:       true,
		`sinks: [{type: kafka, brokers: a, fallback: {max_size: 0}, send_timeout: 1m 30s}]`: true,
		`pipline: {}`:                                              false,
		`pipeline: {workers: many}`:                                false,
		`pipeline: [1]`:                                            false,
		`sinks: [{brokers: a}]`:                                    false,
		`sinks: [{type: kafak}]`:                                   false,
		`sinks: [{type: stdout, dir: d}]`:                          false,
		`sinks: [{type: kafka, brokers: a, format: xml}]`:          false,
		`sinks: [{type: kafka, brokers: a, send_timeout: 5}]`:      false,
		`sinks: [{type: kafka, brokers: a, create_topics: maybe}]`: false,
	} {
		config := "source: {url: 'mysql://u@db'}\n" + text
		if _, err := connector.LoadConfig(write(t, t.TempDir(), "c.yaml", config)); (err == nil) != valid {
			t.Errorf("%s: the loader says %v", text, err)
		}
		if err := validate(config); (err == nil) != valid {
			t.Errorf("%s: the schema says %v", text, err)
		}
	}
}

func TestSystemdUnit(t *testing.T) {
	analyze, err := exec.LookPath("systemd-analyze")
	if err != nil {
		t.Skip(err)
	}
	// It wants the program to exist.
	unit := strings.Replace(string(must(os.ReadFile("millrace.service"))(t)), "/usr/local/bin/millrace", analyze, 1)
	complaints, err := exec.Command(analyze, "verify", write(t, t.TempDir(), "millrace.service", unit)).CombinedOutput()
	if err != nil || bytes.Contains(complaints, []byte("millrace.service")) {
		t.Errorf("%v: %s", err, complaints)
	}
}
