package migrate

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	strimziKind = regexp.MustCompile(`(?m)^kind: *["']?KafkaConnector\b`)
	yamlLine    = regexp.MustCompile(`: line \d+`)
)

// parseStrimzi finds the one KafkaConnector among Kubernetes resources. It walks nodes, because
// decoding into maps takes quadratic time.
func parseStrimzi(text string) (settings, error) {
	var found []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil { // The library's message may quote a secret.
			return nil, fmt.Errorf("it is not valid YAML%s", yamlLine.FindString(err.Error()))
		} else if len(document.Content) == 1 && member(document.Content[0], "kind").Value == "KafkaConnector" {
			found = append(found, document.Content[0])
		}
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("it has %d KafkaConnectors: give one", len(found))
	}
	spec := member(found[0], "spec")
	values := settings{"name": member(member(found[0], "metadata"), "name").Value, "connector.class": member(spec, "class").Value}
	config := member(spec, "config")
	for i := 0; config.Kind == yaml.MappingNode && i < len(config.Content); i += 2 {
		key, value := config.Content[i], config.Content[i+1]
		if value.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d is not a plain value: write out lists and aliases", key.Line)
		} else if value.Tag != "!!null" {
			values[key.Value] = strings.TrimSpace(value.Value)
		}
	}
	return values, nil
}

// member returns an empty node for one that is missing.
func member(mapping *yaml.Node, name string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	return &yaml.Node{}
}
