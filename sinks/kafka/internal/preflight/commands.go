package preflight

import (
	"crypto/x509"
	"encoding/pem"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/internal/shell"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// TopicCommands returns the shell commands that create the sink's topics, except those
// named by outbox events.
func (s *Sink) TopicCommands(tables func() ([]change.TableName, error)) ([]string, error) {
	var names []change.TableName
	if slices.ContainsFunc(s.Topics.Layout.Templates(), func(t *routing.Template) bool { return t.Fixed() == "" }) {
		var err error
		if names, err = tables(); err != nil {
			return nil, err
		}
	}
	commands := []string{s.createCommand(s.State.Spec())}
	for _, topic := range s.Topics.Layout.TopicsOf(names) {
		commands = append(commands, s.createCommand(s.Topics.Spec(topic)))
	}
	return commands, nil
}

// ACLCommands returns the shell commands that grant the sink its permissions, or on MSK
// with IAM the lines of a policy.
func (s *Sink) ACLCommands(tables func() ([]change.TableName, error)) (commands []string, err error) {
	permissions, err := s.permissions(tables)
	if err != nil {
		return nil, err
	}
	if s.Brokers.SASL.Mechanism == broker.AWS {
		return iamPolicy(permissions), nil
	}
	for _, p := range permissions {
		commands = append(commands, s.aclCommand(p))
	}
	return commands, nil
}

// The kinds of resource, as both kafka-acls.sh and IAM name them.
const (
	topicResource       = "topic"
	transactionResource = "transactional-id"
)

// permission is a permission that the sink needs.
type permission struct {
	kind, name string
	prefixed   bool
	operations []kmsg.ACLOperation
}

// permissions lists what the sink needs. If the topics share a prefix, it also covers future tables.
func (s *Sink) permissions(tables func() ([]change.TableName, error)) ([]permission, error) {
	needed := []permission{{kind: topicResource, name: s.State.Name, operations: s.operations(s.State.Name)}}
	if s.TransactionalID != "" {
		needed = append(needed, permission{kind: transactionResource, name: s.TransactionalID, operations: []kmsg.ACLOperation{kmsg.ACLOperationWrite}})
	}
	var prefixes []string
	var names []change.TableName
	for _, template := range s.Topics.Layout.Templates() {
		var err error
		switch prefix := layout.PrefixOf(template); {
		case template.Fixed() != "":
		case prefix != "" && !s.Rewrites:
			prefixes = append(prefixes, prefix)
		case names == nil:
			if names, err = tables(); err != nil {
				return nil, err
			}
		}
	}
	slices.Sort(prefixes)
	for _, prefix := range slices.Compact(prefixes) {
		needed = append(needed, permission{kind: topicResource, name: prefix, prefixed: true, operations: s.operations("")})
	}
	for _, topic := range s.Topics.Layout.TopicsOf(names) {
		if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(topic, prefix) }) {
			needed = append(needed, permission{kind: topicResource, name: topic, operations: s.operations(topic)})
		}
	}
	return needed, nil
}

// operations lists what the sink does to a topic. Write implies Describe.
func (s *Sink) operations(topic string) []kmsg.ACLOperation {
	operations := []kmsg.ACLOperation{kmsg.ACLOperationWrite, kmsg.ACLOperationDescribeConfigs}
	if topic == s.State.Name || s.ReadsBack {
		operations = append(operations, kmsg.ACLOperationRead)
	}
	if s.Topics.Create {
		operations = append(operations, kmsg.ACLOperationCreate)
	}
	return operations
}

var aclNames = map[kmsg.ACLOperation]string{
	kmsg.ACLOperationRead: "Read", kmsg.ACLOperationWrite: "Write", kmsg.ACLOperationCreate: "Create", kmsg.ACLOperationDescribeConfigs: "DescribeConfigs",
}

// allow returns the fix for a missing permission.
func (s *Sink) allow(kind, name string, operations ...kmsg.ACLOperation) string {
	p := permission{kind: kind, name: name, operations: operations}
	if s.Brokers.SASL.Mechanism == broker.AWS {
		return "in the IAM policy: " + p.iamStatement()
	}
	return s.aclCommand(p)
}

func (s *Sink) aclCommand(p permission) string {
	words := []string{"--add", "--allow-principal", "User:" + s.principal()}
	for _, operation := range p.operations {
		words = append(words, "--operation", aclNames[operation])
	}
	words = append(words, "--"+p.kind, p.name)
	if p.prefixed {
		words = append(words, "--resource-pattern-type", "prefixed")
	}
	return s.command("kafka-acls.sh", words...)
}

// principal is the name that brokers give the sink, unless they map it to another.
func (s *Sink) principal() string {
	switch {
	case s.Brokers.SASL.Username != "":
		return s.Brokers.SASL.Username
	case s.Brokers.SASL.ClientID != "":
		return s.Brokers.SASL.ClientID
	case s.Brokers.SASL.Mechanism != "":
		return "PRINCIPAL"
	}
	text, _ := os.ReadFile(s.Brokers.TLS.CertFile) // with none, the sink is anonymous
	if block, _ := pem.Decode(text); block != nil {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			return certificate.Subject.String()
		}
	}
	return "ANONYMOUS"
}

// createCommand cannot ask the cluster which settings it accepts, because that needs
// permission to create topics. So it uses settings that a managed cluster allows.
func (s *Sink) createCommand(spec broker.TopicSpec) string {
	first, last := s.createWith(spec), s.createWith(spec.LastChoices())
	if first == last {
		return first
	}
	return first + " || " + last
}

func (s *Sink) createWith(spec broker.TopicSpec) string {
	words := []string{"--create", "--if-not-exists", "--topic", spec.Name}
	if spec.Partitions > 0 {
		words = append(words, "--partitions", strconv.Itoa(spec.Partitions))
	}
	if spec.Replicas > 0 {
		words = append(words, "--replication-factor", strconv.Itoa(spec.Replicas))
	}
	config := spec.Settings()
	for _, name := range slices.Sorted(maps.Keys(config)) {
		words = append(words, "--config", name+"="+config[name])
	}
	return s.command("kafka-topics.sh", words...)
}

func (s *Sink) alterCommand(topic, setting string) string {
	return s.command("kafka-configs.sh", "--alter", "--topic", topic, "--add-config", setting)
}

// command formats a command line for one of Kafka's tools, for an administrator to run.
func (s *Sink) command(tool string, arguments ...string) string {
	words := []string{tool, "--bootstrap-server", s.Brokers.Seeds[0]}
	if s.Brokers.TLS.Enabled() || s.Brokers.SASL.Mechanism != "" {
		words = append(words, "--command-config", "admin.properties")
	}
	words = append(words, arguments...)
	for i, word := range words {
		words[i] = shell.Quote(word)
	}
	return strings.Join(words, " ")
}
